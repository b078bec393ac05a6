"""The share of this machine's matrix-product rate that a training step reaches on the CPU, and where the rest goes.

    PYTHON -m benchmarks.step_profile DATA [--n_hidden 2048] [--train_batch_size 16] [--steps 6] [TRAINER FLAGS]

It traces the real command on the batches that benchmarks.speed times. Ops that run at once share that time equally.
"""

import argparse
import contextlib
import os
import re
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Sequence, Tuple
from unittest import mock

import numpy as np

from benchmarks.races import print_table
from benchmarks.workloads import training_batches
from deepspeech_training.cli.main import main as run_command
from deepspeech_training.cli.trainer_commands import keep_freed_memory
from deepspeech_training.devices.tensorflow_import import import_tensorflow
from deepspeech_training.io.progress import Progress
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.runtime.alphabet import read_alphabet

_SIDE = 3072  # of the square matrices whose product gives the machine's rate
_LEAST_SHOWN = 0.005


class Op(NamedTuple):
    name: str
    type: str
    start: float
    stop: float

    @property
    def kind(self) -> str:
        if "PyFunc" in self.type:  # compiled functions all have one type, so their names tell them apart
            return f"{_unnumbered(self.name).split('/')[-1]} (compiled)"
        return "MatMul" if "MatMul" in self.type else self.type

    @property
    def scope(self) -> str:
        parts = [part for part in _unnumbered(self.name).split("/") if part not in ("tower", "IdentityN_grad")]
        return "/".join(parts[:2])


def _unnumbered(name: str) -> str:
    return re.sub(r"_\d+(?=/|_grad|$)", "", name)


def seconds_by(key: Callable[[Op], str], ops: Sequence[Op]) -> Dict[str, float]:
    """Shares out the time during which any op runs."""
    edges = np.unique([moment for op in ops for moment in (op.start, op.stop)])
    spans = np.searchsorted(edges, [(op.start, op.stop) for op in ops])
    running = np.zeros(len(edges))
    np.add.at(running, spans, [1, -1])
    shared_clock = np.append(0, np.cumsum(np.diff(edges) / np.maximum(running.cumsum()[:-1], 1)))
    seconds: Dict[str, float] = defaultdict(float)
    for op, (first, last) in zip(ops, spans):
        seconds[key(op)] += shared_clock[last] - shared_clock[first]
    return seconds


def frame_flops(n_hidden: int, classes: int) -> int:
    """A multiply and an add for each weight going forward, and two going back, or one in the first layer."""
    return 4 * INPUT_WIDTH * n_hidden + 6 * n_hidden * ((2 + 8 + 1) * n_hidden + classes)


def product_rates(mixed: bool) -> Dict[str, float]:
    """The best of a few large products, in FLOP/s."""
    from deepspeech_training.tf_compat import HAS_CPU_BFLOAT16, tf

    matrix = np.random.RandomState(0).rand(_SIDE, _SIDE).astype(np.float32)
    products: Dict[str, Callable[[], Any]] = {}
    with tf.Graph().as_default(), tf.Session() as session:
        for dtype in [tf.float32, tf.bfloat16] if mixed and HAS_CPU_BFLOAT16 else [tf.float32]:
            variable = tf.Variable(tf.cast(tf.random.uniform(matrix.shape), dtype))
            session.run(variable.initializer)
            products[f"TensorFlow, {dtype.name}"] = session.make_callable(tf.matmul(variable, variable)[0, 0])
        products["NumPy, float32"] = lambda: matrix @ matrix  # last, since its threads spin on afterwards
        return {name: 2 * _SIDE**3 / min(timeit.repeat(run, number=1, repeat=5)) for name, run in products.items()}


class _Enough(Exception):
    """Ends the command before it saves."""


def _ops_of(trace: Any) -> Iterator[Op]:
    for device in trace.step_stats.dev_stats:
        for node in device.node_stats:
            found = re.search(r" = (\w+)\(", node.timeline_label)
            if found:
                start = node.all_start_micros / 1e6
                yield Op(node.node_name, found[1], start, start + node.all_end_rel_micros / 1e6)


def trace_training(flags: Sequence[object], steps: int) -> Tuple[float, List[Op]]:
    """The seconds that `steps` steps take after the first, and their ops."""
    import_tensorflow()
    from deepspeech_training.tf_compat import tf

    ends: List[float] = []
    traces, run = [], tf.Session.run

    def traced_run(session: Any, fetches: Any, feed_dict: Any = None, **keywords: Any) -> Any:
        if ends:
            traces.append(tf.RunMetadata())
            keywords.update(options=tf.RunOptions(trace_level=tf.RunOptions.SOFTWARE_TRACE), run_metadata=traces[-1])
        return run(session, fetches, feed_dict, **keywords)

    def end_step(*arguments: object) -> None:
        ends.append(time.perf_counter())
        if len(ends) > steps:
            raise _Enough

    with mock.patch.object(tf.Session, "run", traced_run), mock.patch.object(Progress, "step", end_step):  # noqa: SIM117
        with contextlib.suppress(_Enough):
            sys.exit(run_command(["train", *map(str, flags)]))
    return ends[-1] - ends[0], [op for trace in traces for op in _ops_of(trace)]


def print_shares(heading: str, seconds: Dict[str, float], total: float, steps: int) -> None:
    shown = sorted(((part, name) for name, part in seconds.items() if part >= _LEAST_SHOWN * total), reverse=True)
    in_ops = sum(seconds.values())
    shown += [(in_ops - sum(part for part, _ in shown), "all other ops"), (total - in_ops, "between ops")]
    print()
    rows = [[name, f"{1000 * part / steps:.1f}", f"{part / total:.1%}"] for part, name in shown]
    print_table([[heading, "ms in a step", "Share"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder with train.csv")
    parser.add_argument("--n_hidden", type=int, default=2048)
    parser.add_argument("--train_batch_size", type=int, default=16)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--automatic_mixed_precision", action="store_true")
    options, flags = parser.parse_known_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    keep_freed_memory()  # as the command does, before any thread has a heap of its own
    with tempfile.TemporaryDirectory() as scratch:
        batches = training_batches(
            str(options.data / "train.csv"), Path(scratch), options.train_batch_size, options.steps
        )
        classes = read_alphabet(f"{scratch}/alphabet.txt").size + 1
        flags += ["--train_files", f"{scratch}/clips.csv", "--alphabet_config_path", f"{scratch}/alphabet.txt"]
        flags += ["--checkpoint_dir", f"{scratch}/run", "--summary_dir", scratch, "--epochs=1", "--skip_batch_test"]
        flags += [f"--{name}={value}" for name, value in vars(options).items() if name not in ("data", "steps")]
        seconds, ops = trace_training(flags, options.steps)
    frames = sum(batch.lengths.sum() for batch in batches[1 : 1 + options.steps])
    rate = frames * frame_flops(options.n_hidden, classes) / seconds
    print(
        f"\nA step of {frames / options.steps:.0f} frames: {seconds / options.steps:.3f} s, {rate / 1e9:.0f} GFLOP/s\n"
    )
    limits = product_rates(options.automatic_mixed_precision)
    rows = [[name, f"{limit / 1e9:.0f}", f"{rate / limit:.0%}"] for name, limit in limits.items()]
    print_table([["A large product in", "GFLOP/s", "The step's share"], *rows])
    print_shares("Kind of op", seconds_by(lambda op: op.kind, ops), seconds, options.steps)
    print_shares("Name scope", seconds_by(lambda op: op.scope, ops), seconds, options.steps)


if __name__ == "__main__":
    main()
