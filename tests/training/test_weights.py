"""--train_weights, from the plan to a run."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training import api
from deepspeech_training.corpus.clips import Clip
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.plan import heaviest_step, plan_epoch
from deepspeech_training.feeding.settings import DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.network import CONVOLUTIONAL, Geometry
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.data import open_data
from deepspeech_training.training.loop import Loop
from deepspeech_training.training.settings import CheckpointSettings, TrainSettings
from deepspeech_training.training.sizing import sized
from tests.corpus.test_model_labelled import marked
from tests.feeding.test_plan import DURATIONS, any_settings, merged, padded_seconds
from tests.trainer import assert_same_variables, command, saved, train

pytestmark = pytest.mark.slow


any_clips = st.lists(st.tuples(st.floats(0.02, 30), st.sampled_from([0.01, 0.5, 1, 2.25, 3])), min_size=1, max_size=40)


def heard(weights, epoch, seed=0):
    plan = plan_epoch(DURATIONS[: len(weights)], PlanSettings(8, seed=seed), epoch, weights=weights)
    return Counter(index % len(weights) for step in merged(plan) for index in step)


def test_fractions_are_taken_in_turns():
    weights = np.tile([3, 0.25, 1.5], 40)
    epochs = [heard(weights, epoch) for epoch in range(4)]
    assert [sum(times.values()) for times in epochs] == [120 + 10 + 60] * 4
    assert sum(epochs, Counter()) == {index: 4 * weight for index, weight in enumerate(weights)}
    assert epochs[1] == heard(weights, 1) != heard(weights, 1, seed=1)


@given(any_clips, any_settings, st.integers(0, 3), st.integers(1, 3))
def test_each_hearing_has_its_own_index_and_fits_the_heaviest_step(clips, settings, epoch, shares):
    durations, weights = np.array(clips).T
    plan = plan_epoch(durations, settings, epoch, shares, weights)
    indices = sum(merged(plan), [])
    times = np.bincount(np.array(indices) % len(clips), minlength=len(clips))
    assert len(set(indices)) == len(indices) > 0 and (abs(times - weights) < 1).all()
    most = padded_seconds(durations, heaviest_step(durations, settings, shares, weights)[0])
    assert all(padded_seconds(durations, share % len(clips)) <= most for step in plan for share in step)


@pytest.mark.parametrize(
    "files, weights, words",
    [
        ("a,b", "3", "one weight for each training set: a, b"),
        ("a,b", "1,0,5", "decimals with a point"),
        ("a,a", "1,2", "twice"),
        *(("a,b", f"1,{weight}", f"has '{weight}'") for weight in ("0", "-1", "101", "nan", "3x")),
    ],
)
def test_wrong_weights(files, weights, words):
    with pytest.raises(UserError, match=words):
        DataSettings(files, train_weights=weights)


def opened(tones, weights, **more):
    settings = DataSettings([tones / "train.csv", tones / "dev.csv"], train_weights=weights, **more)
    return open_data(ModelRequest().new_model(), settings)


def test_weights_of_one_change_nothing_and_others_make_another_plan(tones):
    identities = []
    for weights in (), (1, 1.0), (1, 2), (2, 1):
        with opened(tones, weights) as data:
            identities.append((data.train.plan_identity(1), str(data.facts)))
    assert identities[0] == identities[1] and all(len(set(column)) == 3 for column in zip(*identities))


@pytest.mark.parametrize("augment", ["add[stddev=1]", "add[stddev=0.1,domain=signal]"])
def test_a_clip_is_read_once_and_each_hearing_is_augmented_anew(tones, tmp_path, monkeypatch, augment):
    reads, read = [], Clip.read
    monkeypatch.setattr(Clip, "read", lambda clip, rate: reads.append(clip.id) or read(clip, rate))
    loader = LoaderSettings((augment,), str(tmp_path), workers=1, memory_bytes=0)
    monkeypatch.setattr("deepspeech_training.feeding.cache.RESERVED_BYTES", 0)
    with opened(tones, (1, 3), loader=loader) as data:
        features = {batch.features.tobytes() for (batch,) in data.train.loader.steps(data.train.plan(0, 1))}
    assert len(features) == 11 + 3 * 3 and len(reads) == 11 + 3


def test_a_longer_epoch_gets_fewer_epochs_and_the_same_other_sizes():
    settings = TrainSettings(DataSettings("a.csv"), CheckpointSettings("run"))
    plain, weighted = (sized(settings, Geometry(160, 40, network=CONVOLUTIONAL), 2, hours) for hours in (2, 5))
    assert (plain.schedule.epochs, weighted.schedule.epochs) == (120, 48)
    assert (plain.data, plain.step) == (weighted.data, weighted.step)


def test_a_weighted_run_says_its_shares_and_resumes_exactly(tones, tmp_path, monkeypatch):
    flags = "--train_files", f"{tones}/train.csv,{tones}/dev.csv", "--train_weights", "0.55,4", "--epochs", 2
    flags += "--resume", "--lr_schedule", "cosine", "--augment", "add[stddev=1]"
    printed = train(tones, tmp_path / "whole", *flags)
    assert saved(tmp_path / "whole").state.step == 2 * 5  # 6 + 12 clips, four at a time
    seconds = [sum(path.stat().st_size - 44 for path in tones.glob(f"{name}*.wav")) for name in ("train", "dev")]
    share = 0.55 * seconds[0] / (0.55 * seconds[0] + 4 * seconds[1])
    assert f"{share:.1%} {tones}/train.csv (weight 0.55; 11 clips" in printed

    def failing_step(loop, *arguments, step=Loop._train_step):
        if loop.state.step == 7:
            raise UserError("Stop.")
        step(loop, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_train_step", failing_step)
        train(tones, tmp_path / "stopped", *flags, status=1)
    assert "1 epochs and 2 steps of the next" in train(tones, tmp_path / "stopped", *flags)
    assert_same_variables(tmp_path / "whole", tmp_path / "stopped")


def test_the_api_takes_numbers(tones):
    with pytest.raises(UserError, match="--train_weights is 3,0.5, and must have one"):
        api.train(train_files=tones / "train.csv", train_weights=[3, 0.5])


def test_build_weighs_the_sets_that_it_finds_and_all_its_figures_warn_of_model_labels(tones, tmp_path):
    data, output = shutil.copytree(tones, tmp_path / "data"), tmp_path / "output"
    shutil.move(marked(data / "dev.csv"), data / "labelled.csv")
    flags = "--epochs", 1, "--n_hidden", 8, "--recipe", "small-data", "--n_trials", 1, "--beam_width", 2
    flags += "--export_format", "pb", "--noopen_vocabulary", "--noshow_progressbar", "--log_level", 1
    printed = command("build", data, output, *flags, "--train_weights", "2,1")
    assert re.search(r"train-1-train.csv \(weight 2; 9 clips.*\n.*labelled.csv \(weight 1.* 3 model-labelled", printed)
    assert "agreement" not in printed

    judged = "--dev_files", "labelled.csv", "--test_files", "labelled.csv"
    printed = command("build", data, tmp_path / "other", *flags, *judged)
    stages = re.split(r"I Next: the (?:training|test without scorer|scorer's weights)\.", printed)
    assert ["3 of its 3 clips are model-labelled" in stage for stage in stages] == [True] * 4
    assert "agreement with a model" in printed.partition("Results on")[2]
    assert "3 of its 3 clips are model-labelled" in (tmp_path / "other/test-with-scorer.html").read_text("utf-8")
