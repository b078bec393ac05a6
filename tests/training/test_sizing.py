"""A run that is sized from its data, and what it says early."""

import logging
import re

import pytest

from deepspeech_training.feeding.settings import DataSettings
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.table import trainer_flags
from deepspeech_training.flags.wiring import job_from_flags
from deepspeech_training.io.progress import Forecast
from deepspeech_training.network import ROBUST, Geometry
from deepspeech_training.training.settings import CheckpointSettings, TrainSettings
from deepspeech_training.training.sizing import epochs_for, sized, width_for
from tests.trainer import ROOT, assert_same_variables, command, saved


def row_for(hours):
    geometry = Geometry(width_for(hours), 40, network=ROBUST)
    settings = sized(TrainSettings(DataSettings("a.csv"), CheckpointSettings("run")), geometry, hours)
    weights = round(geometry.parameter_count / 1e6, 1)
    return (
        geometry.n_hidden,
        weights,
        settings.schedule.epochs,
        settings.data.plan.batch_seconds,
        settings.step.weight_decay,
        settings.step.dropout_rates[0],
    )


def test_the_manual_has_the_sizes_that_are_chosen():
    rows = re.findall(r"^\| (\d+) (minutes|hours?) \|(.*)\|$", (ROOT / "docs/training.md").read_text("utf-8"), re.M)
    assert len(rows) >= 4
    for count, unit, cells in rows:
        hours = int(count) / (60 if unit == "minutes" else 1)
        assert row_for(hours) == tuple(float(cell.strip(" Ms")) for cell in cells.split("|"))


def test_more_speech_never_gets_a_narrower_network_or_more_epochs():
    widths, _, epochs, batches, *_ = zip(*(row_for(2.0**power) for power in range(-12, 14)))
    assert list(widths) == sorted(widths) and list(batches) == sorted(batches)
    assert list(epochs) == sorted(epochs, reverse=True) and min(epochs) >= 20


def run(tones, folder, *flags):
    data = ("--train_files", tones / "train.csv", "--dev_files", tones / "dev.csv", "--checkpoint_dir", folder)
    return command("train", "--recipe", "new-language", *data, *flags)


def test_given_sizes_win_and_the_others_are_chosen(tones, tmp_path):
    output = run(tones, tmp_path / "chosen", "--epochs", 0)
    assert "--n_hidden 96 --epochs 0 --train_batch_seconds 24 " in output
    assert "no effect" not in output
    assert saved(tmp_path / "chosen").geometry.n_hidden == 96
    output = run(
        tones, tmp_path / "given", "--epochs", 0, "--n_hidden", 8, "--train_batch_size", 1, "--weight_decay", 0
    )
    assert "--n_hidden 8 --epochs 0 --train_batch_size 1 --weight_decay 0 " in output


@pytest.mark.parametrize(
    "flags, rates",
    [((), (0.1,) * 4), (("--dropout_rate", "0.05"), (0.05,) * 4), (("--dropout_rate2", "0"), (0.1, 0, 0.1, 0.1))],
)
def test_each_dropout_rate_that_is_not_given_is_chosen(flags, rates):
    flags = parse_flags(["--recipe", "new-language", "--train_files", "a.csv", *flags], trainer_flags())
    assert sized(job_from_flags(flags).train, Geometry(network=ROBUST), hours=3).step.dropout_rates == rates


def test_the_first_look_at_dev_comes_early_and_changes_nothing(tones, tmp_path):
    flags = ("--epochs", 2, "--validate_every", 2, "--n_hidden", 8, "--train_batch_size", 2, "--warmup_steps", 1)
    output = run(tones, tmp_path / "looks", *flags, "--first_dev_step", 1)
    assert re.search(
        r"First look, after 1 steps, on \S*dev.csv - loss: [\d.]+, WER: .*Finished training epoch 0", output, re.S
    )
    assert "First look" not in run(tones, tmp_path / "plain", *flags, "--first_dev_step", 0)
    assert_same_variables(tmp_path / "looks", tmp_path / "plain")
    assert "First look" not in run(tones, tmp_path / "looks", *flags, "--first_dev_step", 1, "--epochs", 3, "--resume")


def test_the_rate_is_lowered_for_the_width_that_is_chosen(tones, tmp_path):
    run(tones, tmp_path, "--epochs", 0, "--learning_rate", 0.002, "--learning_rate_width", 48)
    assert saved(tmp_path).state.learning_rate == pytest.approx(0.001)


@pytest.mark.parametrize("work, expected", [(630, "10 min"), (36_030, "10.0 hours")])
def test_the_forecast_leaves_out_the_slow_start_and_speaks_once(caplog, work, expected):
    caplog.set_level(logging.INFO, "deepspeech_training")
    forecast = Forecast(iter(range(100)).__next__)
    for second in range(100):
        forecast.note(work - max(second, 15))
    (message,) = caplog.messages
    assert f"takes about {expected}, until" in message


def test_a_run_that_the_recipe_began_with_its_earlier_network_keeps_that_and_its_length(tones, tmp_path):
    run(tones, tmp_path, "--epochs", 0, "--network", "convolutional")
    assert "Model: convolutional" in run(tones, tmp_path, "--epochs", 0, "--resume")
    assert [epochs_for(Geometry(width, 40, network="convolutional"), 1) for width in (96, 160, 256)] == [170, 120, 70]
