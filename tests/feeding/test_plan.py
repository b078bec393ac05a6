import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.errors import UserError
from deepspeech_training.feeding.plan import heaviest_step, plan_epoch
from deepspeech_training.feeding.settings import PlanSettings

DURATIONS = np.random.RandomState(0).lognormal(1.3, 0.5, 5000)
PINNED = [[1224, 538, 137], [121, 1584, 4368]]
any_durations = st.lists(st.floats(0.02, 30), max_size=60).map(np.array)
any_settings = st.builds(
    PlanSettings,
    batch_size=st.integers(1, 9),
    batch_seconds=st.sampled_from([0, 0, 0.5, 20, 75, 1e30]),
    order=st.sampled_from(["auto", "sorted"]),
    reverse=st.booleans(),
    seed=st.integers(-5, 2**40),
)


def merged(plan):
    return [np.concatenate(step).tolist() for step in plan]


def padded_seconds(durations, share):
    return len(share) * durations[share].max(initial=0)


@given(any_durations, any_settings, st.integers(0, 3), st.integers(1, 4))
def test_every_clip_is_used_once_and_only_the_last_step_has_empty_shares(durations, settings, epoch, shares):
    plan = plan_epoch(durations, settings, epoch, shares)
    assert sorted(sum(merged(plan), [])) == list(range(len(durations)))
    assert all(len(step) == shares and len(step[0]) for step in plan)
    assert all(len(share) for step in plan[:-1] for share in step)


@given(any_durations, any_settings, st.integers(0, 3), st.integers(1, 4))
def test_no_share_exceeds_its_limit_or_the_heaviest_step(durations, settings, epoch, shares):
    heaviest = heaviest_step(durations, settings, shares)
    assert len(heaviest) == shares
    for step in [*plan_epoch(durations, settings, epoch, shares), heaviest]:
        for share, trial in zip(step, heaviest):
            assert padded_seconds(durations, share) <= padded_seconds(durations, trial)
            if settings.batch_seconds:
                assert len(share) == 1 or padded_seconds(durations, share) <= settings.batch_seconds
            else:
                assert len(share) <= settings.batch_size


@given(any_durations, st.integers(1, 5), st.integers(1, 4), st.integers(0, 2))
def test_shares_hold_the_clips_of_one_large_batch(durations, size, shares, epoch):
    apart = plan_epoch(durations, PlanSettings(size), epoch, shares)
    assert merged(apart) == merged(plan_epoch(durations, PlanSettings(size * shares), epoch))


@pytest.mark.parametrize(
    "settings, epoch, expected",
    [
        (PlanSettings(2), 0, [[1, 3], [2, 0], [4]]),
        (PlanSettings(2, order="sorted"), 7, [[1, 3], [2, 0], [4]]),
        (PlanSettings(2, shuffle_start=8), 7, [[1, 3], [2, 0], [4]]),
        (PlanSettings(2, reverse=True), 0, [[4, 0], [2, 1], [3]]),
        (PlanSettings(batch_seconds=6), 0, [[1, 3, 2], [0], [4]]),
    ],
)
def test_unshuffled_epochs_go_by_length(settings, epoch, expected):
    assert merged(plan_epoch(np.array([3.0, 1, 2, 1, 9]), settings, epoch)) == expected


@pytest.mark.parametrize("settings", [PlanSettings(16), PlanSettings(batch_seconds=64)])
@pytest.mark.parametrize("durations", [DURATIONS, np.full(5000, 4.0)])
def test_shuffling_mixes_batches_and_pads_little(settings, durations):
    first, second = (merged(plan_epoch(durations, settings, epoch)) for epoch in (1, 2))
    batch_of = {clip: number for number, batch in enumerate(first) for clip in batch}
    assert np.mean([batch_of[a] == batch_of[b] for batch in second for a, b in zip(batch, batch[1:])]) < 0.15
    assert sum(padded_seconds(durations, batch) for batch in second) < 1.06 * durations.sum()


def test_shuffled_steps_come_in_no_order_of_length():
    longest = [DURATIONS[batch].max() for batch in merged(plan_epoch(DURATIONS, PlanSettings(16), 1))]
    assert abs(np.corrcoef(longest, np.arange(len(longest)))[0, 1]) < 0.2


@pytest.mark.parametrize("shares", [1, 4])
@pytest.mark.parametrize("count", [4992, 4993])
@pytest.mark.parametrize("settings", [PlanSettings(16), PlanSettings(batch_seconds=64)])
def test_a_shuffled_epoch_ends_on_clips_of_any_length(settings, count, shares):
    durations = DURATIONS[:count]
    plans = [plan_epoch(durations, settings, epoch, shares) for epoch in range(1, 31)]
    ranks = [np.mean(durations < durations[plan[-1][0]].mean()) for plan in plans]
    assert min(ranks) < 0.25 and max(ranks) > 0.75
    assert sum(durations.argmax() in np.concatenate(plan[-1]) for plan in plans) < 4


def test_a_seed_gives_one_plan_on_every_numpy():
    assert merged(plan_epoch(DURATIONS, PlanSettings(3), 2))[:2] == PINNED
    assert merged(plan_epoch(DURATIONS, PlanSettings(3, seed=1), 2))[:2] != PINNED


@pytest.mark.parametrize("bad", [{"batch_size": 0}, {"batch_seconds": -1}, {"batch_seconds": np.nan}, {"order": "x"}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(UserError):
        PlanSettings(**bad)
