"""What the command lines of all commands have in common."""

import re

import pytest

from deepspeech_training.cli import main as entry
from deepspeech_training.cli.convert_command import CONVERTING
from deepspeech_training.cli.listening_tools import compare_samples, play
from deepspeech_training.cli.reference import COMMANDS, reference_lines
from deepspeech_training.flags.importing import command_of
from deepspeech_training.flags.parser import parse_command_line
from deepspeech_training.flags.table import CHECKING, SCORING, TRAINING
from deepspeech_training.runtime.package.arguments import parse_arguments, settings_from
from deepspeech_training.runtime.serving.settings import ServerSettings
from tests.trainer import ROOT, command

START = {name: [name, "folder"] if name == "import" else [name] for name in entry.COMMANDS}


def listed(*arguments):
    return set(re.findall(r"^  --(\w+)", command(*arguments), re.MULTILINE))


def test_the_reference_has_every_command_and_is_current():
    assert set(COMMANDS) == set(entry.COMMANDS)
    page = (ROOT / "docs/flags.md").read_text("utf-8")
    assert page == "\n".join(reference_lines()) + "\n", (
        "run: python -m deepspeech_training.cli.reference >docs/flags.md"
    )
    assert [name for each in COMMANDS.values() for name in each.table if f"`--{name}`" not in page] == []


@pytest.mark.parametrize("name", START)
def test_every_command_has_both_helps_and_reads_a_flagfile(name, tmp_path, capsys):
    short, full = listed(*START[name], "--help"), listed(*START[name], "--helpfull")
    assert short and short <= full
    (tmp_path / "flags").write_text("# mine\n--from_the_file=1\n")
    status = entry.main([*START[name], "--flagfile", str(tmp_path / "flags")])
    printed = capsys.readouterr()
    assert status == (2 if COMMANDS[name].is_tool else 1)
    assert "E There is no flag --from_the_file." in (printed.err if status == 2 else printed.out)


@pytest.mark.parametrize("tool", [play, compare_samples])
def test_the_help_of_a_script_goes_to_standard_output(tool, capsys):
    assert tool(["--helpfull"]) == 0 and capsys.readouterr().out.startswith("usage: ")
    assert tool([]) == 2 and capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["evaluate", "transcribe", "serve", "tune"])
def test_the_help_of_a_command_that_runs_a_model_is_about_decoding(name):
    short = listed(name, "--help")
    assert {"model", "scorer_path", "beam_width", "hot_words"} <= short
    assert not short & {"train_cudnn", "n_hidden", "epochs"}
    assert "train_cudnn" in listed(name, "--helpfull")


@pytest.mark.parametrize(
    "line, arguments, given",
    [
        ("a --force b", ["a", "b"], {"force": True}),
        ("--force false a --write-clean c b", ["a", "b"], {"force": False, "write_clean": "c"}),
        ("--force --noforce a", ["a"], {"force": False}),
        ("--write_alph x a", ["a"], {"write_alphabet": "x"}),
        ("--utf8 -- --a -b", ["--a", "-b"], {"bytes_output_mode": True}),
        ("--undefok later --later=1 a", ["a"], {}),
    ],
)
def test_flags_and_arguments_in_any_order(line, arguments, given):
    flags = parse_command_line(line.split(), CHECKING)
    assert (flags.arguments, flags.given) == (arguments, given)


def test_a_flagfile_before_the_arguments_leaves_them_alone(tmp_path):
    (tmp_path / "flags").write_text("--tier A B  # both\n--normalize\n")
    flags = parse_command_line(["--flagfile", str(tmp_path / "flags"), "in", "out"], command_of("folder"))
    assert (flags.arguments, flags.given) == (["in", "out"], {"tier": ("A", "B"), "normalize": True})


def test_a_tool_without_arguments_takes_lists():
    flags = parse_command_line(["--text", "a", "b", "--prune", "0", "0", "1", "--output", "o", "--text", "c"], SCORING)
    assert flags.given == {"text": ("a", "b", "c"), "prune": ("0", "0", "1"), "output": "o"}


def test_coquis_name_for_the_seed_and_words_for_a_switch():
    assert parse_command_line(["a", "b", "--random_seed", "-3"], CONVERTING).given == {"seed": -3}
    assert parse_command_line(["--resume", "yes", "--noutf8"], TRAINING).given == {
        "resume": True,
        "bytes_output_mode": False,
    }


@pytest.mark.parametrize(
    "line, message",
    [
        ("check", "takes MANIFEST..., but got none."),
        ("check a --write x", "There is no flag --write."),
        ("check a --channel left", "must be a whole number"),
        ("check a --model --force", "--model needs a value"),
        ("check a --noforce=true", "does not take an argument"),
        ("align a b c", "takes SOURCE TARGET, but got 'a', 'b', 'c'."),
        ("import kaldi a b --tier x", "There is no flag --tier"),
        ("scorer --text a", "Give --output"),
        ("convert a.csv", "Give SRC... DST"),
        ("convert --sources a.csv b.csv --force", "Give SRC... DST"),
        ("doctor now", "belongs to no flag"),
    ],
)
def test_a_tool_ends_a_mistake_of_usage_with_status_2(line, message, capsys):
    assert command(*line.split(), status=2) == "" and message in capsys.readouterr().err


@pytest.mark.parametrize(
    "line, warning",
    [
        ("train --train_files a.csv --read_buffer 2MB", "--read_buffer has no effect without an SDB"),
        ("train --train_files a.csv --shuffle_start 3 --noshuffle_batches", "--shuffle_start has no effect with"),
        ("train --train_files a.csv --train_batch_size 2 --train_batch_seconds 9", "--train_batch_size has no effect"),
        ("train --test_files a.csv --utf8 --alphabet_config_path a", "--alphabet_config_path has no effect with"),
        ("train --train_files a.csv --nologtostderr --v 1", "have no effect: --logtostderr, --v."),
        ("tune --dev_files a.csv --test_files b.csv", "--test_files has no effect beside --dev_files"),
        ("convert a.csv b.csv --bitrate 9000", "--bitrate has no effect without Opus"),
        ("convert a.csv b.csv --clock 1", "--clock has no effect without --augment."),
    ],
)
def test_a_flag_that_another_makes_idle_gets_one_warning(line, warning, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (found,) = (each for each in command(*line.split(), status=1).splitlines() if each.startswith("W "))
    assert warning in found


def test_a_packages_parser_takes_the_servers_flags_only_when_it_serves():
    arguments = parse_arguments(["serve", "--port", "0", "--no_scorer", "--endpoint_pause_ms", "300"], "name", "1")
    assert (settings_from(arguments, ServerSettings).port, arguments.scorer_path, arguments.beam_width) == (0, "", None)
    with pytest.raises(SystemExit, match="^2$"):
        parse_arguments(["clip.wav", "--port", "0"], "name", "1")
