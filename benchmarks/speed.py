"""Our speed beside Coqui STT 1.4 and PyTorch, in audio-seconds per second. Any Python 3.7 or newer can start it.

    python3 -m benchmarks.speed DATA --checkpoint DIR [--rows large small-tf2 ...] [--rounds 3] [--gpu]

DATA has train.csv and test.csv. Every trainer gets the same batches, spread over an epoch in order of length, and is
timed from the end of its first step by the lines that it prints; it is killed before it saves. A test is timed whole.
The sides of a work run in turn, forwards and backwards in alternate rounds, and a ratio is taken within each round.
Figures are medians, with the least and the most of the ratios. Coqui needs the system's libopus.

--gpu times the same works on the first card, with cuDNN, BlockLSTM and float16. It has not been run on a GPU.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple, Union

from benchmarks.environments import NAMES, add_python_options, find_pythons
from benchmarks.races import Failure, print_table, spread, timed
from benchmarks.sides import Measurement, Side, Testing, Training

# Units, batch size and timed steps. Coqui's large steps take a quarter of a minute each on two cores.
TRAININGS = {"large": (2048, 16, 6), "small": (256, 16, 16), "single": (2048, 1, 6)}
GPU_LENGTH = 20


class Row(NamedTuple):
    name: str  # begins with that of its work
    ours: Side
    peer: Side
    target: Optional[float] = None

    @property
    def work(self) -> str:
        return self.name.split("-")[0]


TF1, TF2, COQUI = Side("tf1"), Side("tf2"), Side("coqui")
CPU_ROWS = [
    Row("large-tf1", TF1, COQUI, 5),
    Row("large-tf2", TF2, COQUI, 7),
    Row("large-bfloat16", Side("tf2", "bfloat16"), COQUI, 9),
    Row("large-torch", TF2, Side("torch"), 1.2),
    Row("large-torch-bfloat16", Side("tf2", "bfloat16"), Side("torch", "bfloat16"), 1.2),
    *(
        Row(f"{work}-{ours.environment}", ours, COQUI, target)
        for work, target in (("small", 2), ("single", 2), ("test", 3))
        for ours in (TF1, TF2)
    ),
]
GPU_ROWS = [
    Row(f"{work}-{stack}-{name}", Side(stack, precision, kernel), Side(peer, precision, "cudnn"))
    for work in TRAININGS
    for stack, peer in (("tf1", "coqui"), ("tf2", "torch"))
    for name, precision, kernel in (
        ("cudnn", "float32", "cudnn"),
        ("block", "float32", "block"),
        ("float16", "float16", "cudnn"),
    )
] + [Row(f"test-{stack}", Side(stack, kernel="cudnn"), Side("coqui", kernel="block")) for stack in ("tf1", "tf2")]

Work = Union[Training, Testing]
Results = Dict[Tuple[str, Side], List[Measurement]]


def select_rows(rows: Sequence[Row], wanted: Sequence[str]) -> List[Row]:
    """Each word is a row's name, a work, or an environment."""

    def words(row: Row) -> Tuple[str, ...]:
        return row.name, row.work, row.ours.environment, row.peer.environment

    for word in wanted:
        if not any(word in words(row) for row in rows):
            sys.exit(f"There is no row {word}. The rows are: {' '.join(row.name for row in rows)}")
    return [row for row in rows if not wanted or set(wanted) & set(words(row))]


def _without(rows: Sequence[Row], unwanted: Sequence[Row], reason: str) -> List[Row]:
    if unwanted:
        print(f"Left out, as {reason}: {' '.join(row.name for row in unwanted)}", file=sys.stderr)
    return [row for row in rows if row not in unwanted]


def _tensorflow_1_drives_the_card(options: argparse.Namespace) -> bool:
    """Coqui would spend many minutes on a card that CUDA 10 cannot drive, so ours is asked for both."""
    try:
        code = "from deepspeech_training.devices.hardware import find_hardware; find_hardware(True, True)"
        timed(lambda scratch: [find_pythons(options, ["tf1"])["tf1"], "-c", code])
    except SystemExit:
        return False
    return True


def possible_rows(rows: List[Row], options: argparse.Namespace) -> List[Row]:
    if not options.checkpoint:
        rows = _without(rows, [row for row in rows if row.work == "test"], "there is no --checkpoint")
    if "bf16" not in Path("/proc/cpuinfo").read_text():
        rows = _without(rows, [row for row in rows if row.ours.precision == "bfloat16"], "this CPU has no bfloat16")
    beside_coqui = [row for row in rows if row.peer.environment == "coqui"]
    if options.gpu and beside_coqui and not _tensorflow_1_drives_the_card(options):
        rows = _without(rows, beside_coqui, "TensorFlow 1.15 cannot use a GPU here (see `deepspeech-training doctor`)")
    return rows or sys.exit("No row is left to time.")


def prepare_work(name: str, python: str, folder: Path, options: argparse.Namespace) -> Work:
    if name == "test":
        return Testing(python, options.data.resolve(), folder, options.checkpoint.resolve())
    n_hidden, batch_size, steps = TRAININGS[name]
    steps *= options.length or (GPU_LENGTH if options.gpu else 1)
    return Training(python, options.data.resolve(), folder, options.n_hidden or n_hidden, batch_size, steps)


def run_rounds(rows: Sequence[Row], works: Mapping[str, Work], pythons: Mapping[str, str], rounds: int) -> Results:
    """Rows share the runs that they have in common. A side that fails loses its own rows, and no others."""
    turns = list(dict.fromkeys((row.work, side) for row in rows for side in (row.ours, row.peer)))
    results: Results = defaultdict(list)
    for number in range(1, rounds + 1):
        for work, side in list(turns):
            try:
                result = works[work].measure(side, pythons)
            except Failure as failure:
                print(failure, file=sys.stderr)
                turns.remove((work, side))
                results.pop((work, side), None)
                continue
            results[work, side].append(result)
            print(f"Round {number}: {works[work].title}: {side}: {result.rate:.2f} audio-s/s", file=sys.stderr)
        turns.reverse()
    return results


def _figures(runs: Sequence[Measurement]) -> List[str]:
    if not runs:
        return ["failed", ""]
    return [f"{statistics.median(run.rate for run in runs):.2f}", f"{max(run.peak_bytes for run in runs) / 1e9:.2f}"]


def report(rows: Sequence[Row], works: Mapping[str, Work], results: Results) -> None:
    table = [["Work", "Side", "Audio-s/s", "Peak GB", "Beside", "Audio-s/s", "Peak GB", "Ratio", "Target"]]
    notes = []
    for row in rows:
        ours, peer = results[row.work, row.ours], results[row.work, row.peer]
        ratios = [own.rate / other.rate for own, other in zip(ours, peer)]
        verdict = ""
        if ratios and row.target:
            verdict = f"{row.target:g}, {'met' if statistics.median(ratios) >= row.target else 'missed'}"
        sides = [str(row.ours), *_figures(ours), str(row.peer), *_figures(peer)]
        table.append([works[row.work].title, *sides, spread(ratios) if ratios else "", verdict])
        if ratios and ours[0].transcripts and peer[0].transcripts:
            same = len(ours[0].transcripts.items() & peer[0].transcripts.items())
            notes.append(f"{row.ours}: {same} of {len(peer[0].transcripts)} transcripts equal those of {row.peer}.")
    print_table(table)
    print(*notes, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--checkpoint", type=Path, metavar="DIR", help="for the test rows: one that Coqui can load")
    names = " ".join(row.name for row in CPU_ROWS)
    parser.add_argument("--rows", nargs="+", default=[], help=f"by name, work or environment. On a CPU: {names}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--length", type=int, help=f"time this many times the steps (1; {GPU_LENGTH} on a GPU)")
    parser.add_argument("--n_hidden", type=int, help="another width for the training rows, which drops the targets")
    parser.add_argument("--gpu", action="store_true", help="peak memory is then the host's, not the card's")
    add_python_options(parser)
    options = parser.parse_args()
    if any(count is not None and count < 1 for count in (options.rounds, options.length, options.n_hidden)):
        parser.error("--rounds, --length and --n_hidden must be 1 or more")
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] * options.gpu
    rows = possible_rows(select_rows(GPU_ROWS if options.gpu else CPU_ROWS, options.rows), options)
    if options.n_hidden:
        rows = [row if row.work == "test" else row._replace(target=None) for row in rows]
    used = {side.environment for row in rows for side in (row.ours, row.peer)}
    pythons = find_pythons(options, [name for name in NAMES if name in used], options.gpu)
    with tempfile.TemporaryDirectory() as scratch:
        python = pythons[rows[0].ours.environment]
        chosen = dict.fromkeys(row.work for row in rows)
        works = {name: prepare_work(name, python, Path(scratch, name), options) for name in chosen}
        results = run_rounds(rows, works, pythons, options.rounds)
    report(rows, works, results)
    sys.exit(not all(results.values()))


if __name__ == "__main__":
    main()
