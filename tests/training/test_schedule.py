import math
from dataclasses import replace

import pytest

from deepspeech_training.checkpoints.sidecar import DevFigures, RunState
from deepspeech_training.tf_compat import tf
from deepspeech_training.training import schedule
from deepspeech_training.training.settings import ScheduleSettings
from tests.trainer import saved, train

pytestmark = pytest.mark.slow


def verdicts(losses, **settings):
    state, found = RunState("run", 1.0), []
    for loss in losses:
        found.append(schedule.after_epoch(state, DevFigures(loss), ScheduleSettings(**settings)))
        state = found[-1].state
    return found


def test_a_small_gain_is_a_new_best_and_a_stall():
    found = verdicts([10, 9.99, 9.0, 9.5, math.nan])
    assert [verdict.is_best for verdict in found] == [True, True, True, False, False]
    assert [verdict.state.stalled_epochs for verdict in found] == [0, 1, 0, 1, 2]


def test_early_stop_comes_before_a_plateau():
    found = verdicts([5, 6, 6], early_stop=True, es_epochs=2, reduce_lr_on_plateau=True, plateau_epochs=2)
    assert [verdict.state.stopped_early for verdict in found] == [False, False, True]
    assert not found[-1].is_plateau


def test_plateau_reductions_compound():
    found = verdicts([5, 6, 6, 6, 6], reduce_lr_on_plateau=True, plateau_epochs=2, plateau_reduction=0.5)
    assert [verdict.state.learning_rate for verdict in found] == [1, 1, 0.5, 0.5, 0.25]


@pytest.mark.parametrize("steps_so_far, scale", [(1998, 8.0), (1999, 16.0)])
def test_loss_scale_doubles_after_2000_good_steps(steps_so_far, scale):
    state = replace(RunState("run", 1.0), loss_scale=8.0, steps_at_loss_scale=steps_so_far)
    assert schedule.after_update(state, 1.0, 1, scales_loss=True).loss_scale == scale


def judged(scores, **settings):
    """The verdicts on these (loss, WER, CER), with the epochs between validations passed as the loop passes them."""
    rules, state, found = ScheduleSettings(**settings), RunState("run", 1.0), []
    for score in scores:
        while not schedule.validates(state, rules):
            state = schedule.after_epoch(state, None, rules).state
        found.append(schedule.after_epoch(state, DevFigures(*score), rules))
        state = found[-1].state
    return found


def test_the_cer_decides_between_wers_that_are_equal_or_say_little():
    scores = [(9, 0.96, 0.65), (9, 1.02, 0.62), (1, 0.9, 0.63), (9, 0.7, 0.7), (1, 0.72, 0.1), (10, 0.7, 0.6)]
    assert [verdict.is_best for verdict in judged(scores, best_by="wer")] == [True, True, False, True, False, True]
    assert [verdict.is_best for verdict in judged(scores, best_by="cer")] == [True, True, False, False, True, False]


def test_a_run_that_is_catching_up_with_its_source_has_no_best_and_no_stall():
    rules = ScheduleSettings()
    state, _ = schedule.after_measuring(RunState("run", 1.0, source="old"), DevFigures(5), rules, is_source=True)
    found = []
    for loss in (9, 7, 8, 5, 4):
        verdict = schedule.after_epoch(state, DevFigures(loss), rules)
        state = verdict.state
        found.append((verdict.is_best, state.stalled_epochs, state.after.loss))
    assert found == [(False, 0, 9), (False, 0, 7), (False, 1, 7), (False, 0, 5), (True, 0, 4)]


@pytest.mark.parametrize("best_by", ["wer", "cer"])
def test_the_rate_decides_and_the_loss_breaks_its_ties(best_by):
    scores = [(1.0, 50), (1.0, 40), (0.5, 45), (0.6, 10), (0.5, 44.99), (0.0, math.nan), (0.0, 99), (0.1, 1)]
    found = judged([(loss, rate, rate) for rate, loss in scores], best_by=best_by)
    assert [verdict.is_best for verdict in found] == [True, True, True, False, True, False, True, False]
    assert [verdict.state.stalled_epochs for verdict in found] == [0, 0, 0, 1, 2, 3, 0, 1]


def test_patience_is_in_epochs_however_few_are_validated():
    found = judged([(5,)] * 5, epochs=14, validate_every=3, reduce_lr_on_plateau=True, plateau_epochs=5)
    assert [verdict.state.epoch for verdict in found] == [3, 6, 9, 12, 14]
    assert [verdict.state.stalled_epochs for verdict in found] == [0, 3, 6, 9, 11]
    assert [verdict.is_plateau for verdict in found] == [False, False, True, False, True]


@pytest.mark.parametrize("asked, has_fresh_adam, first", [(0, False, 1), (0, True, 1 / 201), (9, True, 1 / 10)])
def test_warmup_steps_takes_the_place_of_a_fresh_adam_s_warm_up(asked, has_fresh_adam, first):
    state = schedule.warming_up(RunState("run", 1.0), ScheduleSettings(warmup_steps=asked), has_fresh_adam)
    assert schedule.step_learning_rate(state) == pytest.approx(first)


def test_each_command_warms_up_and_decays_from_the_stored_peak(tones, tmp_path):
    expected = [0.01 * min(1, (step + 1) / 3) * (1 + math.cos(math.pi * step / 6)) / 2 for step in range(6)]
    flags = ("--epochs", 2, "--learning_rate", 0.01, "--lr_schedule", "cosine", "--warmup_steps", 2)
    for curves in (tmp_path / "first", tmp_path / "second"):
        assert "never reached" not in train(tones, tmp_path / "run", *flags, "--summary_dir", curves)
        (events,) = (curves / "train").iterdir()
        values = [value for event in tf.train.summary_iterator(str(events)) for value in event.summary.value]
        assert [value.simple_value for value in values if value.tag == "learning_rate"] == pytest.approx(expected)
        assert saved(tmp_path / "run").mapped.learning_rate == 0.01
    assert "never reached its peak: 7 of" in train(tones, tmp_path / "run", "--warmup_steps", 10)


@pytest.mark.parametrize("width, rate", [(4, 0.001), (64, 0.004)])
def test_a_rate_for_a_narrower_model_is_lowered_once(tones, tmp_path, width, rate):
    flags = ("--learning_rate", 0.004, "--learning_rate_width", width)
    train(tones, tmp_path, *flags)
    assert "kept from the run's schedule" in train(tones, tmp_path, *flags)
    assert saved(tmp_path).state.learning_rate == rate


def test_a_width_alone_lowers_the_default_rate_and_warns_of_a_checkpoints(tones, tmp_path):
    for _ in range(2):
        assert "no effect" not in train(tones, tmp_path / "new", "--learning_rate_width", 4)
    assert saved(tmp_path / "new").state.learning_rate == 0.00025
    train(tones, tmp_path / "source")
    for run in ("source", "tuned"):
        locations = "--load_checkpoint_dir", tmp_path / "source", "--save_checkpoint_dir", tmp_path / run
        output = train(tones, tmp_path / run, *locations, "--learning_rate_width", 4)
        assert "--learning_rate_width has no effect" in output
        assert saved(tmp_path / run).state.learning_rate == 0.001
