"""Peak memory for an hour of speech beside a minute, and the errors that cutting it at silences adds.

    python benchmarks/transcription.py dev.csv --checkpoint_dir DIR [more flags of transcribe.py]

The recordings are the manifest's clips, end to end and over again. Each is transcribed by a process of its own, and
its errors are set beside those of `evaluate`, which is given the same clips already cut.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import List, Tuple

import soundfile

from deepspeech_training.corpus.clips import Clip, ClipSet
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.evaluation.results import ErrorCounts, count_errors

RATE = 16000
MOST_GROWTH = 1.2


def write_recording(path: Path, clips: ClipSet, seconds: float) -> List[Clip]:
    """The clips that it holds, which go in the manifest's order."""
    used = []
    with soundfile.SoundFile(str(path), "w", RATE, 1, "PCM_16") as file:
        for clip in itertools.cycle(clips.select(clips.columns["line"].argsort())):
            if file.frames >= seconds * RATE:
                break
            file.write(clip.read(RATE))
            used.append(clip)
    return used


def run(*arguments: str) -> Tuple[float, float]:
    """A command's peak resident memory in MB, and its seconds."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "deepspeech_training", *arguments], stdout=subprocess.PIPE)
    output = process.stdout.read().decode() if process.stdout else ""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    return usage.ru_maxrss / 1024, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest")
    parser.add_argument("--minutes", type=float, default=60, help="the length of the long recording")
    options, flags = parser.parse_known_args()
    clips, peaks = read_clips([options.manifest], labelled=True), []
    with tempfile.TemporaryDirectory() as folder:
        results, audio, text = (Path(folder, name) for name in ("results.json", "speech.wav", "speech.txt"))
        # This goes first, so that compiling the decoder is in neither measurement.
        run("evaluate", "--test_files", options.manifest, "--test_output_file", str(results), *flags)
        by_clip = {row["wav_filename"]: row for row in json.loads(results.read_text("utf-8"))}
        for minutes in 1, options.minutes:
            rows = [by_clip[clip.id] for clip in write_recording(audio, clips, 60 * minutes)]
            peak, seconds = run("transcribe", "--src", str(audio), "--dst", str(text), "--force", *flags)
            errors = count_errors(" ".join(row["src"] for row in rows), " ".join(text.read_text("utf-8").split()))
            ready_cut = sum((count_errors(row["src"], row["res"]) for row in rows), ErrorCounts())
            print(
                f"{minutes:g} min: {peak:.0f} MB, {seconds:.1f} s, WER {errors.wer:.1%} ({ready_cut.wer:.1%} ready cut)"
            )
            peaks.append(peak)
    print(f"Memory ratio {peaks[1] / peaks[0]:.3f}; the target is {MOST_GROWTH} at most")
    sys.exit(peaks[1] > MOST_GROWTH * peaks[0])


if __name__ == "__main__":
    main()
