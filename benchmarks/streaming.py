"""Streaming on one core, in 100 ms chunks: a packaged model beside the `deepspeech` 0.9.3 client.

    python -m benchmarks.streaming --lstm CHECKPOINT SCORER TEST.csv --recipe CHECKPOINT SCORER TEST.csv

The LSTM is run at its own width, and widened to 2048 units in a way that keeps its outputs, so that the search has the
same work. The recipe's model has an open scorer, which the stock client cannot use, so it runs alone: clip by clip,
and with all the clips as one stream. DEEPSPEECH_CLIENT_PYTHON names a Python that has the stock client. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, Dict, Iterator, List, NamedTuple, Sequence

import numpy as np

from benchmarks.races import Failure, print_table, spread
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.settings import PACKAGE, ExportSettings
from deepspeech_training.network import DEEPSPEECH, Hidden, Lstm
from deepspeech_training.runtime.package import packaged
from deepspeech_training.spec import ModelRequest, TrainedModel

WIDE = 2048
BEAM_WIDTHS = (500, 16)
_NAME = "benchmarked"
_PROGRAM = Path(__file__).with_name("streaming_client.py")


class Side(NamedTuple):
    """A recogniser with the stock client's interface, and what to open with it."""

    python: str
    module: str
    path: str = ""  # where the module is installed
    model: Sequence[str] = ()
    scorer: str = ""


class Audio(NamedTuple):
    """Clips of 16-bit samples in a .npz."""

    path: str
    seconds: float


def widened(model: TrainedModel, width: int) -> TrainedModel:
    """The same function with each unit repeated. The copies share the weights that lead out of their original."""
    geometry = model.spec.geometry
    copies = width // geometry.n_hidden
    if geometry.network != DEEPSPEECH or width % geometry.n_hidden:
        raise Failure(f"--lstm needs DeepSpeech's network, with a width that divides {width}.")
    weights = {}
    for layer in geometry.layers:
        for name in layer.shapes:
            value = model.weights[name]
            if value.ndim == 2 and layer.number > 1:
                value = np.repeat(value, copies, axis=0) / np.float32(copies)
            weights[name] = np.repeat(value, copies, axis=-1) if isinstance(layer, (Hidden, Lstm)) else value
    return TrainedModel(replace(model.spec, geometry=replace(geometry, n_hidden=width)), weights)


def installed(model: TrainedModel, scorer: str, folder: Path, python: str, other_formats: Sequence[str] = ()) -> Side:
    """The model's wheel, with the scorer in it. What the folder already holds is used again."""
    from deepspeech_training.export.exporter import export  # which imports TensorFlow

    site = folder / "site"
    if not site.exists():
        card = ModelCard(model_name=_NAME)
        export(model, ExportSettings(str(folder), formats=(PACKAGE, *other_formats), scorer_path=scorer, card=card))
        install = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--target", str(site)]
        subprocess.run([python, *install, *map(str, folder.glob("*.whl"))], check=True)
    return Side(python, _NAME, str(site))


def first_clips(manifest: str, sample_rate: int, seconds: float) -> List[np.ndarray]:
    clip_set = read_clips([manifest], labelled=True)
    clips: List[np.ndarray] = []
    while len(clips) < len(clip_set) and sum(map(len, clips)) < seconds * sample_rate:
        clips.append(np.clip(clip_set[len(clips)].read(sample_rate) * 32768, -32768, 32767).astype(np.int16))
    return clips


def saved(clips: Sequence[np.ndarray], sample_rate: int, path: Path) -> Audio:
    np.savez(path, *clips)
    return Audio(str(path), sum(map(len, clips)) / sample_rate)


def run(side: Side, audio: Audio, beam_width: int, partials: bool, cpu_time: bool) -> Dict[str, Any]:
    core = {max(os.sched_getaffinity(0))}
    job = {"audio": audio.path, "beam_width": beam_width, "partials": partials, "cpu_time": cpu_time}
    done = subprocess.run(
        [side.python, str(_PROGRAM), json.dumps({**job, **side._asdict(), "started": time.time()})],
        env={**os.environ, "PYTHONPATH": side.path},
        preexec_fn=lambda: os.sched_setaffinity(0, core),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Failure(f"{side.module} failed in {side.python}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout)


def summary(runs: Sequence[Dict[str, Any]], audio: Audio) -> List[str]:
    """The median speed and start, and the slowest chunk.

    A virtual machine stalls now and then, whatever it runs. A chunk has the same work in every round, so its own time
    is its least. The slowest of any round follows in brackets.
    """
    times = np.array([each["times"] for each in runs])
    speed = audio.seconds / np.median(times.sum(axis=1))
    ready = np.median([each["ready"] for each in runs])
    return [f"{speed:.1f}", f"{ready:.2f} s", f"{1000 * times.min(axis=0).max():.0f} ms ({1000 * times.max():.0f})"]


def race(sides: Sequence[Side], audio: Audio, options: argparse.Namespace) -> Iterator[List[str]]:
    for beam_width in BEAM_WIDTHS:
        for partials in (False, True):
            rounds = [
                [run(side, audio, beam_width, partials, options.cpu_time) for side in sides]
                for _ in range(options.rounds)
            ]
            ours, stock = zip(*rounds)
            ratios = [sum(theirs["times"]) / sum(mine["times"]) for mine, theirs in rounds]
            same = [mine.split() == theirs.split() for mine, theirs in zip(ours[0]["texts"], stock[0]["texts"])]
            figures = map(" / ".join, zip(summary(ours, audio), summary(stock, audio)))
            yield [
                str(beam_width),
                "yes" if partials else "no",
                spread(ratios),
                *figures,
                f"{sum(same)} of {len(same)}",
            ]


def first_run(side: Side, folder: Path, options: argparse.Namespace) -> None:
    """The one that compiles, if the folder is new."""
    silence = saved([np.zeros(1600, np.int16)], 16000, folder / "silence.npz")
    ready = run(side, silence, BEAM_WIDTHS[0], True, options.cpu_time)["ready"]
    print(f"{folder.name}: the first run was ready in {ready:.1f} s", file=sys.stderr)


def measure_lstm(checkpoint: str, scorer: str, manifest: str, work: Path, options: argparse.Namespace) -> None:
    model = load_model(checkpoint, "auto", ModelRequest())
    rate = model.spec.features.sample_rate
    rows = [["Units", "Beam", "Partial results", "Ratio", "Speed", "Start to ready", "Slowest chunk", "Same text"]]
    for width, seconds in (model.spec.geometry.n_hidden, options.seconds), (WIDE, options.wide_seconds):
        if seconds:
            folder = work / f"lstm-{width}"
            ours = installed(widened(model, width), scorer, folder, options.python, ["pbmm"])
            first_run(ours, folder, options)
            # Given a path, a package ends a stream as the stock client does.
            ours = ours._replace(model=[os.path.join(ours.path, _NAME, packaged.DATA, packaged.MODEL)], scorer=scorer)
            stock = Side(options.client_python, "deepspeech", model=[str(folder / "output_graph.pbmm")], scorer=scorer)
            audio = saved(first_clips(manifest, rate, seconds), rate, folder / "audio.npz")
            rows += [[str(width), *row] for row in race([ours, stock], audio, options)]
    print("Each pair is ours / the stock client's. Speeds are in audio-seconds per second.")
    print_table(rows)


def measure_recipe(checkpoint: str, scorer: str, manifest: str, work: Path, options: argparse.Namespace) -> None:
    model = load_model(checkpoint, "auto", ModelRequest())
    rate, folder = model.spec.features.sample_rate, work / "recipe"
    side = installed(model, scorer, folder, options.python)
    first_run(side, folder, options)
    clips = first_clips(manifest, rate, options.seconds)
    rows = [["The recipe's model, with partial results", "Speed", "Start to ready", "Slowest chunk"]]
    for name, parts in ("clip by clip", clips), ("as one stream", [np.concatenate(clips)]):
        audio = saved(parts, rate, folder / "audio.npz")
        runs = [run(side, audio, BEAM_WIDTHS[0], True, options.cpu_time) for _ in range(options.rounds)]
        rows.append([f"{audio.seconds:.0f} s {name}", *summary(runs, audio)])
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    files = ("CHECKPOINT", "SCORER", "TEST.csv")
    parser.add_argument("--lstm", nargs=3, metavar=files, type=os.path.abspath, help="with a closed scorer")
    parser.add_argument("--recipe", nargs=3, metavar=files, type=os.path.abspath)
    parser.add_argument("--seconds", type=float, default=600, help="the most audio in a run")
    parser.add_argument("--wide_seconds", type=float, default=30, help=f"the same at {WIDE} units")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", default=sys.executable, help="one that has the wheel's requirements")
    stock_python = os.environ.get("DEEPSPEECH_CLIENT_PYTHON", sys.executable)
    parser.add_argument("--client_python", default=stock_python, help="one that has the stock client")
    parser.add_argument("--cpu_time", action="store_true", help="in place of the clock's, on a busy machine")
    parser.add_argument("--work", type=os.path.abspath, help="a folder in which to keep the exports for another run")
    options = parser.parse_args()
    if not (options.lstm or options.recipe):
        parser.error("give --lstm, --recipe or both")
    with tempfile.TemporaryDirectory() as scratch:
        for measure, case in (measure_lstm, options.lstm), (measure_recipe, options.recipe):
            if case:
                checkpoint, scorer, manifest = case
                measure(checkpoint, scorer, manifest, Path(options.work or scratch), options)


if __name__ == "__main__":
    main()
