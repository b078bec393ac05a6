"""How a corpus's time grows with its size: `python -m benchmarks.corpus_scale`.

Recordings of noise are imported, imported again after an edit, and given to the part of `build` that chooses its
sets. A large corpus is then made without audio, and opened. Times are CPU seconds.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path
from typing import Callable, Dict

import numpy as np

from deepspeech_training.corpus.delivery import Delivery, deliver
from deepspeech_training.corpus.folder import Corpus
from deepspeech_training.corpus.spans import Span
from deepspeech_training.corpus.splits import Shares
from deepspeech_training.corpus.supervisions import Supervision
from deepspeech_training.flags.building import BUILDING, build_from_flags
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.importers.folder import import_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.jobs.building.record import Record
from deepspeech_training.jobs.building.sets import choose_sets
from deepspeech_training.runtime.audio.reading import write_wav

CUES = "".join(f"00:00:0{second},000 --> 00:00:0{second + 1},000\nsome words\n\n" for second in range(4))


def seconds_for(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def correct_a_row(manifest: Path) -> None:
    manifest.write_text(manifest.read_text().replace("some words", "other words", 1))


def time_commands(folder: Path, recordings: int) -> Dict[str, float]:
    source, corpus, chance = folder / "rec", folder / "corpus", np.random.RandomState(0)
    for number in range(recordings):
        path = source / f"speaker{number % 20}" / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_wav(str(path), chance.normal(0, 0.05, 4 * 16000), 16000)
        path.with_suffix(".srt").write_text(CUES)

    def run_import() -> None:
        import_folder(str(source), str(corpus), ImportSettings())

    def choose() -> None:
        build = build_from_flags(str(corpus), str(folder / "result"), parse_flags([], BUILDING.table))
        choose_sets(build, Record(build.output.record, build.output.folder))

    times = {"import": seconds_for(run_import)}
    correct_a_row(corpus / "rec.csv")
    return {**times, "import again": seconds_for(run_import), "choose the sets": seconds_for(choose)}


def time_opening(folder: Path, clips: int) -> Dict[str, float]:
    rows = []
    for number in range(clips):
        recording, cue = divmod(number, 100)
        cells = {"wav_filesize": "128044", "transcript": "some words", "speaker": f"speaker{recording % 200}"}
        span = Span(f"{recording:016x}", 5.0 * cue, 5.0 * cue + 4)
        rows.append(Supervision(f"rec-wav/{recording}-{cue}.wav", span, cells, f"/rec/{recording}.wav"))
    times = {"write": seconds_for(lambda: deliver(folder, Delivery("rec", "/rec", rows, shares=Shares(0.1, 0.1))))}
    times["open"] = seconds_for(lambda: Corpus(folder).manifests())
    correct_a_row(folder / "rec-train.csv")
    return {**times, "open after an edit": seconds_for(lambda: Corpus(folder).manifests())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=60, help="and then ten times as many, each of four clips")
    parser.add_argument("--clips", type=int, default=100_000, help="of the corpus to open")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        counts = 20, options.recordings, 10 * options.recordings  # The first only loads what is loaded late.
        _, few, many = (time_commands(Path(folder, str(number)), count) for number, count in enumerate(counts))
        for name in few:
            print(f"{name}: {few[name]:.2f} s, then {many[name]:.2f} s, which is {many[name] / few[name]:.1f} times")
        for name, seconds in time_opening(Path(folder, "large"), options.clips).items():
            print(f"{options.clips} clips, {name}: {seconds:.1f} s")


if __name__ == "__main__":
    main()
