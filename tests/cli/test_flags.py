import csv
import os
import subprocess
import sys

import pytest

from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import trainer_flags
from deepspeech_training.flags.wiring import job_from_flags
from tests.trainer import ROOT, command


def parse(*arguments):
    return parse_flags([str(argument) for argument in arguments], trainer_flags())


@pytest.mark.parametrize(
    "spelling, value",
    [
        ("--early_stop", True),
        ("--early_stop true", True),
        ("--early_stop=True", True),
        ("-early_stop 1", True),
        ("--early_stop False", False),
        ("--early_stop=false", False),
        ("--early_stop --noearly_stop", False),
    ],
)
def test_a_boolean_means_what_it_says(spelling, value):
    assert parse(*spelling.split(), "--dropout_rate2", "-1").given == {"early_stop": value, "dropout_rate2": -1}


def test_lists_in_both_spellings():
    flags = parse(
        "--train_files",
        "x.csv",
        "--train_files",
        "a.csv,b c.csv",
        "d.csv",
        "--augment",
        "a[x=1,y=2]",
        "b",
        "--augment=c",
    )
    assert flags.train_files == ("a.csv", "b c.csv", "d.csv") and flags.augment == ("a[x=1,y=2]", "b", "c")


def test_old_and_coqui_spellings():
    old = "--use_cudnn_rnn true --cudnn_checkpoint DIR --load last --utf8 --shuffle_batches false --train_files a.csv"
    job = job_from_flags(parse(*old.split(), "--load_cudnn", "--data_aug_features_additive", 2))
    assert job.compute.lstm_kernel == "cudnn" and job.model.bytes_output_mode
    assert (job.train.checkpoints.load_dir, job.train.checkpoints.load_train) == ("DIR", "last")
    assert job.train.data.plan.order == "sorted" and job.train.data.loader.augment[0].startswith("add[")


def test_a_flagfile_as_people_save_it(tmp_path):
    text = "\ufeff# a recipe\r\n\r\n --epochs 3 \\\r\n"
    text += '--export_description="two words"\r\n--n_hidden = 5\r\n--layer_norm\r\n'
    (tmp_path / "flags").write_bytes(text.encode("utf-8"))
    flags = parse("--epochs", 9, "--flagfile", tmp_path / "flags", "--n_hidden", 7)
    assert flags.given == {"epochs": 3, "export_description": "two words", "n_hidden": 7, "layer_norm": True}


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--train_file a.csv", "Did you mean --train_files"),
        ("--load_train lastest", "choose one of auto, best, last, init"),
        ("--epochs many", "must be a whole number"),
        ("--epochs", "needs a value"),
        ("--epochs 1 2", "takes one value"),
        ("--early_stop maybe", "true, or false"),
        ("--dropout_rate 1", "below 1"),
        ("--learning_rate nan", "above 0"),
        ("--train_batch_size 0", "1 or more"),
        ("--flagfile /nowhere/flags", "No such file"),
        ("stray", "belongs to no flag"),
        ("--lm_binary_path lm.binary", "--scorer_path"),
        ("--es_steps 9", "--es_epochs"),
        ("--train_files a.csv --train_cudnn --lstm_kernel cpu", "contradicts"),
        ("--train_files a.csv --freeze_layers 99", "list some of"),
        ("--train_files a.csv --freeze_layers 6 --drop_source_layers 9", "random"),
        ("--train_files a.csv", "Cannot read --train_files a.csv"),
    ],
)
def test_mistakes(arguments, message):
    assert message in command("train", *arguments.split(), status=1)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("--dropout_rate4 0.3", "W --dropout_rate4 has no effect: the LSTM has no dropout"),
        ("--load_cudnn", "W --load_cudnn has no effect"),
        ("--epochs 3 --resume", "W --epochs, --resume have no effect without --train_files."),
        ("--train_files a.csv --es_epochs 3", "W --es_epochs has no effect without --early_stop."),
        ("--train_files a.csv --es_epochs 3 --early_stop", "--early_stop have no effect without --dev_files."),
    ],
)
def test_no_flag_is_ignored_in_silence(arguments, message):
    assert message in command("train", *arguments.split(), status=int("a.csv" in arguments))


def test_help_is_short_and_helpfull_is_whole():
    assert len(command("train", "--help").splitlines()) < 60
    full = command("train", "--helpfull")
    assert [name for name in trainer_flags() if f"--{name} " not in full] == []


def test_help_and_a_mistyped_flag_import_nothing_slow():
    check = "import sys; from deepspeech_training.cli.main import main"
    check += "; main(['train', '--help']); main(['train', '--epoch=1'])"
    check += "; assert not {'tensorflow', 'pandas', 'numba', 'librosa', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def test_every_upstream_flag_is_known_with_its_default(reference_data):
    with open(reference_data.parent / "reference/flags.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    for row in rows:
        flags = parse(f"--{row['name']}={row['default']}")
        # Paths that were relative to the checkout, and the model card's prompts, are empty here.
        if not row["default"].startswith(("data/", "<")) and row["name"] != "shuffle_batches":
            assert flags.changed() == [], row["name"]


def test_a_flagfile_line_with_a_comment_a_second_flag_or_a_tilde(tmp_path):
    lines = ["--checkpoint_dir=my\\run   # mine", "--export_dir 'a b' --resume \\", "--summary_dir=~/curves"]
    (tmp_path / "flags").write_text("\n".join([*lines, '--export_model_name="no #1"']))
    flags = parse("--flagfile", tmp_path / "flags")
    assert flags.given == {
        "checkpoint_dir": "my\\run",
        "export_dir": "a b",
        "resume": True,
        "summary_dir": os.path.expanduser("~/curves"),
        "export_model_name": "no #1",
    }
    (tmp_path / "flags").write_text(flags.as_flagfile())
    assert parse("--flagfile", tmp_path / "flags").given == flags.given


def test_the_tools_ignore_an_empty_argument(tones, tmp_path):
    command("", "check", tones / "dev.csv", "", "--force", "")
    command("scorer", "--text", tones / "train.csv", "", "--lm", "", "--output", tmp_path / "a.scorer", "")
    assert "a.scorer" in command("inspect", tmp_path, "")


def test_an_empty_argument_is_ignored_unless_it_is_a_flags_value():
    arguments = [
        "",
        "--export_dir",
        "m",
        "",
        "--scorer",
        "",
        "",
        "--early_stop",
        "",
        "--epochs=3",
        "",
        "--noresume",
        "",
    ]
    flags = parse(*arguments, "--train_files", "a.csv", "", "--test_files", "", "--augment", "volume", "")
    assert flags.given == {
        "export_dir": "m",
        "scorer_path": "",
        "early_stop": True,
        "epochs": 3,
        "resume": False,
        "train_files": ("a.csv",),
        "test_files": (),
        "augment": ("volume",),
    }
    assert "true, or false" in command("train", "--early_stop=", status=1)


@pytest.mark.parametrize("name", ["export_description", "export_license", "export_contact_info", "export_author_id"])
def test_prose_without_quotes_is_taken_whole_with_a_warning(name):
    assert parse(f"--{name}", "A", "small", "model", "--epochs", 3).given == {name: "A small model", "epochs": 3}
    assert f"W --{name} is taken as 'A small model'" in command("train", f"--{name}=A", "small", "model")
    assert "is taken as" not in command("train", f"--{name}", "A small model", "")


@pytest.mark.parametrize(
    "rate, cure",
    [
        (22050, "--feature_win_len 40"),
        (44100, "--feature_win_len 30"),
        (11025, "--feature_win_len 40 --feature_win_step 40"),
        (16001, "--audio_sample_rate 16000"),
    ],
)
def test_a_window_of_no_whole_number_of_samples_gets_a_value_that_works(tones, rate, cure):
    check = ["check", tones / "dev.csv", "--audio_sample_rate", rate]
    assert f"Use {cure}" in command(*check, status=1)
    command(*check, *cure.split())
