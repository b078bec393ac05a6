"""What `build` shows, what it keeps in its log, and its help."""

import re
import shutil
import sys
from itertools import count

import pytest

from deepspeech_training.flags.building import BUILDING
from deepspeech_training.flags.command import by_name
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.io.progress import Overview, Progress, brief_progress
from deepspeech_training.jobs.building import job
from tests.cli.test_build_command import write_corpus
from tests.trainer import command, train

pytestmark = pytest.mark.slow


QUICK = ("--epochs", 2, "--beam_width", 4, "--n_trials", 1, "--noopen_vocabulary", "--export_format", "onnx")
QUICK += ("--train_batch_size", 4)


@pytest.fixture(scope="module")
def first_build(tmp_path_factory):
    """With the default recipe, on a CPU without bfloat16."""
    folder = tmp_path_factory.mktemp("console")
    data = write_corpus(folder / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.setattr("deepspeech_training.tf_compat.HAS_CPU_BFLOAT16", False)
        printed = command("build", data, folder / "out", *QUICK, "--n_hidden", 32)
    return data, folder / "out", printed, (folder / "out/build.log").read_text("utf-8")


def test_the_console_has_the_stages_and_the_log_has_everything(first_build):
    data, output, printed, logged = first_build
    assert re.search(r"^Training: 100%, epoch 2 of 2, dev CER [\d.]+%", printed, re.MULTILINE) and "\r" not in printed
    assert printed.endswith(f"\nThe full log is in {output}/build.log\n")
    assert re.search(rf"^Test on {data}/my-test.csv - WER: [\d.]+, CER: [\d.]+, loss: [\d.]+$", printed, re.MULTILINE)
    for detail in (
        "I Writing to",
        "I Finished training epoch 1 ",
        "\nEpoch 1 | Validation |",
        "\nWorst WER",
        "I Tried",
    ):
        assert detail in logged and detail not in printed
    shown = [line for line in printed.splitlines()[:-1] if not line.startswith("Training: ")]
    assert set(shown) <= set(logged.splitlines())
    lines = [line for line in shown if line.startswith("I ")]
    assert len(set(lines)) == len(lines) < 20


def test_no_line_speaks_of_what_the_build_lacks(first_build):
    logged = first_build[3].partition("\n")[2]
    assert "from the recipe" in logged and "new best validating model with CER" in logged
    assert "LSTM" not in logged and "mixed_precision" not in logged and "warmup_steps" not in logged
    advice = [line for line in logged.splitlines() if not line.startswith("  deepspeech")]
    assert set(re.findall(r"--([a-z]\w+)", "\n".join(advice))) <= set(by_name(BUILDING.groups))


@pytest.mark.parametrize("error, status", [(job.UserError("No room."), 1), (KeyboardInterrupt(), 130)])
def test_a_rerun_adds_to_the_log_and_names_it_after_an_error(first_build, tmp_path, monkeypatch, error, status):
    def fail(*_):
        raise error

    data, output, _, logged = first_build
    shutil.copytree(output, tmp_path / "out")
    monkeypatch.setattr(job.checks, "check_clips", fail)
    *_, message, last = command("build", data, tmp_path / "out", *QUICK, status=status).splitlines()
    assert message.startswith("E ") and last == f"The full log is in {tmp_path}/out/build.log"
    now = (tmp_path / "out/build.log").read_text("utf-8")
    assert now.startswith(f"{logged}# ") and now.endswith(f"{message}\n")


def test_a_fine_tuning_ends_with_before_and_after(first_build, tmp_path):
    data, output, *_ = first_build
    flags = ("--load_checkpoint_dir", output / "checkpoints", "--learning_rate", 1e-20, "--log_level", 3)
    opening, _, summary = command("build", data, tmp_path / "out", *QUICK, *flags).partition("Results on")
    before, after = re.search(r"\n  Before: (WER .*)\n  After:  (.*)\nFine-tuning did not help", summary).groups()
    assert before == after and not re.search("^[IW] ", opening, re.MULTILINE)


def test_only_a_flag_that_the_user_gave_gets_a_warning(tones, tmp_path):
    flags = ("--recipe", "small-data", "--network", "convolutional", "--n_hidden", 32, "--epochs", 0)
    assert "\nW " not in "\n" + train(tones, tmp_path / "a", *flags, "--dev_augment=")
    output = train(tones, tmp_path / "b", *flags, "--recurrent_dropout", 0.2, "--dev_batch_size", 16)
    assert "W --recurrent_dropout has no effect" in output and "W --dev_batch_size has no effect" in output
    assert "W --recipe has no effect without --train_files.\nW There is" in command("train", "--recipe", "small-data")


@pytest.mark.parametrize(
    "recipe, flags",
    [("new-language", ()), ("fine-tune", ("--load_checkpoint_dir", "a")), ("small-data", ("--recipe", "small-data"))],
)
def test_the_help_shows_the_defaults_of_the_recipe_in_use(recipe, flags):
    shown = dict(
        re.findall(r"^  --(\w+) .* \[(.*?)\]$", command("build", "a", "b", *flags, "--helpfull"), re.MULTILINE)
    )
    used = parse_flags(["--recipe", recipe], BUILDING.table)
    assert float(shown["learning_rate"]) == used.learning_rate
    for name in "epochs", "dropout_rate":
        assert shown[name] == ("chosen by the hours of speech" if used.size_from_data else str(getattr(used, name)))
    assert shown["best_by"] == "cer" and shown["n_hidden"] != "2048" and shown.get("train_batch_size") != "1"


def overview_lines(capsys, is_main, seconds_a_step):
    clock = count(0, seconds_a_step)
    with brief_progress(), Overview("Work", True, is_main, lambda: next(clock)) as overview:
        for step in range(501, 1001):  # as after a resume
            overview.show(step / 1000, figure="dev CER 5.0%")
    return capsys.readouterr().out.splitlines()


def test_a_file_gets_a_line_soon_and_then_one_for_each_tenth(capsys):
    lines = overview_lines(capsys, True, 1)
    assert lines[:2] == ["Work: 53%, 0:07:49 left, dev CER 5.0%", "Work: 60%, 0:06:40 left, dev CER 5.0%"]
    assert len(lines) == 6 and lines[-1] == "Work: 100%, dev CER 5.0%"
    assert overview_lines(capsys, False, 0.01) == []


def test_a_terminal_gets_one_bar_for_all_the_passes(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    with brief_progress(), Overview("Training", True, is_main=True) as overview:
        for epoch in (1, 2):
            with Progress("Pass", 1, True) as progress:
                progress.step(1)
            overview.show(epoch / 2, f"epoch {epoch} of 2", "dev CER 5.0%")
    printed = capsys.readouterr().out
    assert printed.count("\n") == 1 and "Pass" not in printed and printed.endswith("| epoch 2 of 2, dev CER 5.0%\n")
