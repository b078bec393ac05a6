"""How a finished build does outside the recording room: a row of WER / CER, and the words that it gives for no speech.

    PYTHON -m benchmarks.conditions BUILD CORPUS [--on dev] [--conditions DIR] [--nonspeech DIR] [--beam_width 100]

CORPUS is a folder that benchmarks.corpora and then benchmarks.condition_sets have written. Sets from another tool will
do as well: --conditions names a folder with telephone.csv, noise.csv, room.csv and quiet.csv, and --nonspeech one with
WAV files. A corpus with no more/new-voice-test.csv (or -dev) gets no such column.

The model is the checkpoint that the build tested, with its tuned scorer. A rate is the set's edits over its length, and
is not capped at 100%. Every file is decoded whole, so no voice detector hides what the model makes of a noise. The
silence is 16 seconds of zeros.
"""

import argparse
import sys
from pathlib import Path
from typing import Dict, Iterable, Iterator

import numpy as np

from benchmarks.condition_sets import CONDITIONS, SOUND_SECONDS
from benchmarks.races import print_table
from deepspeech_training.api import Recognizer, UserError, load_recognizer
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.jobs.building.settings import Output
from deepspeech_training.runtime.audio.reading import read_audio
from deepspeech_training.runtime.segmentation import Piece


def hypotheses(recognizer: Recognizer, clips: Iterable[np.ndarray]) -> Iterator[str]:
    for batch in recognizer.in_batches(clips, len):
        yield from (segment.text for segment in recognizer.recognize([Piece(0, samples) for samples in batch]))


def error_rates(recognizer: Recognizer, clips: ClipSet) -> str:
    texts = hypotheses(recognizer, (clip.read(recognizer.sample_rate) for clip in clips))
    errors = sum(map(count_errors, clips.transcripts, texts), ErrorCounts())
    return f"{100 * errors.wer:.1f} / {100 * errors.cer:.1f}"


def read_sets(corpus: Path, part: str, conditions: Path) -> Dict[str, ClipSet]:
    manifests = {"Clean": corpus / f"{part}.csv", **{name.title(): conditions / f"{name}.csv" for name in CONDITIONS}}
    new_voice = corpus / "more" / f"new-voice-{part}.csv"
    if new_voice.exists():
        manifests["New voice"] = new_voice
    sets = {}
    for title, path in manifests.items():
        sets[title], malformed = read_manifest(str(path))
        if malformed or not len(sets[title]):
            raise UserError(str(malformed[0]) if malformed else f"{path} has no clips.")
    if any(list(sets[name.title()].transcripts) != list(sets["Clean"].transcripts) for name in CONDITIONS):
        raise UserError(f"The sets in {conditions} were not made from {manifests['Clean']}. Check --on.")
    return sets


def print_words_without_speech(recognizer: Recognizer, folder: Path) -> None:
    rate = recognizer.sample_rate
    sounds = {"silence": np.zeros(SOUND_SECONDS * rate, np.float32)}
    sounds.update((path.stem, read_audio(str(path), rate)) for path in sorted(folder.glob("*.wav")))
    if len(sounds) == 1:
        print(f"{folder} has no sounds, so only silence is tried. See --nonspeech.", file=sys.stderr)
    texts = zip(sounds, hypotheses(recognizer, sounds.values()))
    print_table([["No speech", "Words", "Text"], *([name, str(len(text.split())), text] for name, text in texts)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path, metavar="BUILD")
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--on", choices=("dev", "test"), default="test", help="the sets to use (default: test)")
    parser.add_argument("--conditions", type=Path, metavar="DIR", help="default: CORPUS/conditions/test, or dev")
    parser.add_argument("--nonspeech", type=Path, metavar="DIR", help="default: CORPUS/conditions/nonspeech")
    parser.add_argument("--beam_width", type=int, default=100, help="default: 100")
    options = parser.parse_args()
    build, made = Output(str(options.build)), options.corpus / "conditions"
    if not Path(build.scorer).is_file():
        parser.error(f"{options.build} is not a finished build: there is no {build.scorer}")
    try:
        sets = read_sets(options.corpus, options.on, options.conditions or made / options.on)
        with load_recognizer(build.checkpoints, scorer_path=build.scorer, beam_width=options.beam_width) as recognizer:
            row = [Path(build.folder).name, *(error_rates(recognizer, clips) for clips in sets.values())]
            print_table([[f"WER / CER on {options.on}, %", *sets], row])
            print()
            print_words_without_speech(recognizer, options.nonspeech or made / "nonspeech")
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
