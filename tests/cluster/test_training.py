import re
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from tests.cluster import hooks
from tests.cluster.launch import free_addresses, run_workers
from tests.trainer import assert_same_variables, command, saved, train_flags

pytestmark = pytest.mark.slow


def flags_of(tones, folder, count, *more, batch=None):
    """For a global batch of 8. The 11 clips leave 3 for an epoch's last step, so some shares are empty."""
    common = (
        *("--train_batch_size", batch or 8 // count, "--dev_files", tones / "dev.csv", "--dropout_rate", 0),
        *("--epochs", 9, "--epsilon", 0.1, "--learning_rate", 0.01, "--clip_gradient_norm", 50, "--resume"),
        *("--normalize_features", "--average_weights", 1, "--best_by", "wer", "--early_stop", "--es_epochs", 3),
        *("--reduce_lr_on_plateau", "--plateau_epochs", 2, "--noskip_batch_test"),
    )
    return [
        train_flags(tones, folder / f"run{rank}", *common, "--summary_dir", folder / f"curves{rank}", *more)
        for rank in range(count)
    ]


def assert_statuses(ended, *statuses):
    assert [worker.status for worker in ended] == list(statuses), "\n\n".join(worker.output for worker in ended)
    assert not any("Traceback" in worker.output for worker in ended)


def assert_same_run(folder, other):
    assert_same_variables(folder / "run0", other / "run0", 1e-5)
    for which in ("best", "last"):
        found, expected = (saved(path / "run0", which).state for path in (folder, other))
        assert found.best_loss == pytest.approx(expected.best_loss, rel=1e-4)
        assert replace(found, run_id=expected.run_id, best_loss=expected.best_loss) == expected


def figures(output):
    return np.array(re.findall(r"(?:loss|WER|CER): ([\d.]+)", output.split("FINISHED")[0]), float)


@pytest.fixture(scope="module")
def alone(tones, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    ended = run_workers(folder, flags_of(tones, folder, 1), [[hooks.eventful]])
    assert_statuses(ended, 0)
    for event in ("trains alone", "A step is skipped", "Loading best validating", "Early stop triggered after epoch 4"):
        assert event in ended[0].output
    return folder, ended[0].output


@pytest.mark.parametrize(
    "count, batch, more",
    [(4, 2, ("--inter_op_parallelism_threads", 1)), (2, 1, ("--towers", 2, "--gradient_accumulation", 2))],
)
def test_workers_give_the_run_of_one_machine(tones, tmp_path, alone, count, batch, more):
    flags, addresses = flags_of(tones, tmp_path, count, *more, batch=batch), free_addresses(count)
    for rank, own in enumerate(flags):
        own += ["--export_dir", tmp_path / f"export{rank}"]
    ended = run_workers(tmp_path, flags, [[hooks.eventful, hooks.print_listening]] * count, addresses)
    assert_statuses(ended, *[0] * count)
    assert_same_run(tmp_path, alone[0])
    assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"run0", "curves0", "export0"}
    for worker, address in zip(ended, addresses):
        np.testing.assert_allclose(figures(worker.output), figures(alone[1]), rtol=1e-4)
        assert re.search(r"non-finite gradient or loss: \S*train5.wav$", worker.output, re.MULTILINE)
        assert set(re.findall("listening at _end_epoch: (.*)", worker.output)) == {address}
    assert "listening at export:\n" in ended[0].output
    reads = [re.findall("^read (.*)", worker.output, re.MULTILINE) for worker in ended]
    assert all(reads) and sorted(sum(reads, [])) == sorted(f"train{number}.wav" for number in range(11))


@pytest.mark.parametrize(
    "count, victim, number, statuses, message, count_after",
    [
        (4, 2, signal.SIGKILL, (1, 1, -9, 1), r"E Lost worker 2 \S+: it was killed", 2),
        (2, 0, signal.SIGKILL, (-9, 1), r"E Lost worker 0 \S+: it was killed", 1),
        (2, 1, signal.SIGSTOP, (1, -9), r"E Lost worker 1 \S+: nothing has come from it for 3 s", 1),
        (2, 1, signal.SIGTERM, (143, 143), "SIGTERM came to worker 1", 4),
    ],
)
def test_the_others_stop_and_any_number_resume(
    tones, tmp_path, alone, count, victim, number, statuses, message, count_after
):
    # A chief that lives saves as it leaves. One that is killed has only its periodic saves.
    more = ("--worker_timeout", 3, "--checkpoint_secs", 600 if victim else 1e-6)
    doings = [[hooks.eventful] for _ in range(count)]
    doings[victim].append(partial(hooks.signal_itself, number))
    frozen = victim if number == signal.SIGSTOP else None
    ended = run_workers(tmp_path, flags_of(tones, tmp_path, count, *more), doings, frozen=frozen)
    assert_statuses(ended, *statuses)
    assert all(re.search(message, worker.output) for rank, worker in enumerate(ended) if rank != victim)
    state = saved(tmp_path / "run0").state
    assert state.epoch == 1 and (state.position >= 1 or not victim)

    ended = run_workers(tmp_path, flags_of(tones, tmp_path, count_after), [[hooks.eventful]] * count_after)
    assert_statuses(ended, *[0] * count_after)
    assert "starts again" not in ended[0].output
    assert_same_run(tmp_path, alone[0])


def test_a_slow_chief_is_not_taken_for_dead_and_a_finished_run_stays_finished(tones, tmp_path):
    flags = [train_flags(tones, tmp_path / "run", "--worker_timeout", 2, "--resume")] * 2
    assert_statuses(run_workers(tmp_path, flags, [[partial(hooks.dawdle, 3)], []]), 0, 0)
    ended = run_workers(tmp_path, flags)
    assert_statuses(ended, 0, 0)
    assert all("nothing left to train" in worker.output for worker in ended)


@pytest.mark.parametrize(
    "odd, message",
    [
        (("--random_seed", 5), "--random_seed: 4568 on worker 0, but 5 on worker 1"),
        (("--towers", 2), r"towers \(--towers\): 1 on worker 0, but 2 on worker 1"),
        (("--train_files", "{}/dev.csv"), r"training set: 11 clips .* on worker 0, but 3 clips .* on worker 1"),
        (("--train_files", "{}/train0.wav"), "E .*train0.wav"),
    ],
)
def test_one_odd_worker_is_named_to_all(tones, tmp_path, odd, message):
    flags = train_flags(tones, tmp_path / "run")
    ended = run_workers(tmp_path, [flags, [*flags, odd[0], str(odd[1]).format(tones)]])
    assert_statuses(ended, 1, 1)
    assert all(re.search(message, worker.output) for worker in ended)


def test_a_worker_that_never_starts(tones, tmp_path):
    flags, addresses = train_flags(tones, tmp_path / "run"), free_addresses(3)
    ended = run_workers(tmp_path, [[*flags, "--worker_start_timeout", 2], flags], addresses=addresses)
    assert_statuses(ended, 1, 1)
    assert all(f"Not here yet: worker 2 ({addresses[2]}).\nE Gave up after 2 s" in worker.output for worker in ended)


def test_only_training_reads_tf_config(tones, tmp_path, alone, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{")
    assert "TF_CONFIG is not JSON" in command("train", *train_flags(tones, tmp_path), status=1)
    testing = ("--test_files", tones / "dev.csv", "--checkpoint_dir", alone[0] / "run0", "--beam_width", 1)
    assert "Test on" in command("train", *testing)


def test_workers_measure_a_source_that_only_the_chief_reads(tones, tmp_path, alone):
    more = (
        "--load_checkpoint_dir",
        alone[0] / "run0",
        "--drop_source_layers",
        1,
        "--epochs",
        1,
        "--dev_augment",
        "volume",
    )
    assert_statuses(run_workers(tmp_path, flags_of(tones, tmp_path / "two", 2, *more)), 0, 0)
    command("train", *flags_of(tones, tmp_path / "one", 1, *more)[0])
    assert_same_variables(tmp_path / "two/run0", tmp_path / "one/run0", 1e-5)
    two, one = (saved(tmp_path / name / "run0").state for name in ("two", "one"))
    assert two.before == pytest.approx(one.before, rel=1e-4) and two.after == pytest.approx(one.after, rel=1e-4)


def test_workers_share_a_weighted_epoch_as_towers_do(tones, tmp_path):
    weighted = "--train_files", f"{tones}/train.csv,{tones}/dev.csv", "--train_weights", "0.5,3", "--epochs", 2
    weighted += "--augment", "add[stddev=1]"
    command("train", *flags_of(tones, tmp_path / "alone", 1, *weighted)[0])
    assert_statuses(run_workers(tmp_path, flags_of(tones, tmp_path, 2, *weighted)), 0, 0)
    assert_same_variables(tmp_path / "run0", tmp_path / "alone/run0", 1e-5)
