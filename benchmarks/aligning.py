"""How much of a reading `align` keeps, how many of its clips hold exactly their words, and how fast it is.

    python benchmarks/aligning.py clips.csv --model WEAK --judge GOOD --preface other.csv FOLDER [more flags of align]

The manifest's clips, with the text of its `original` column, are joined into chapters in FOLDER/source. Each text
starts with a preface that is not read, and some sentences are missing from the text and as many from the audio.

A clip is exact if its transcript is the words of the audio that it spans. Where it starts or ends within a sentence,
the cut must be in a quiet place, and the judge, best a model trained on these very clips, says which words are before.
"""

import argparse
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np
import pandas as pd

from deepspeech_training.backends.exports import ctc_loss
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.audio.reading import read_audio, write_wav
from deepspeech_training.runtime.model import AcousticModel

RATE = 16000
LEAST_KEPT, LEAST_EXACT, LEAST_SPEED = 0.9, 0.98, 50
_FRAME = RATE // 50
_QUIET_DB = 20  # below a sentence's loudest frames


class Sentence(NamedTuple):
    """One of the manifest's clips, where it lies in a chapter."""

    audio: str
    start: float
    seconds: float
    words: List[str]
    fault: str  # "", "no text", or the slip that its text has


def with_slip(printed: str, other: str, chance: random.Random) -> Tuple[str, str]:
    """The text as if the reader had skipped, added or changed one word, and which of those."""
    words, kind = printed.split(), chance.choice(["skipped", "added", "changed"])
    place = chance.choice([at for at, word in enumerate(words) if any(map(str.isalpha, word))])
    new = chance.choice([word for word in other.split() if word != words[place].lower()] or [other + other])
    words[place : place + (kind != "skipped")] = [new] * (kind != "added")
    return " ".join(words), kind


def with_short_pauses(samples: np.ndarray, seconds: float) -> np.ndarray:
    """Each quiet stretch loses its middle, down to `seconds`. One at an end keeps half of that."""
    levels = _levels(samples)
    is_loud = levels > np.percentile(levels, 95) - _QUIET_DB
    reach = round(seconds * RATE / _FRAME / 2)
    is_kept = np.convolve(is_loud, np.ones(2 * reach + 1), "same") > 0
    return samples[: len(levels) * _FRAME][np.repeat(is_kept, _FRAME)]


def _levels(samples: np.ndarray) -> np.ndarray:
    return 10 * np.log10(samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME).var(axis=1) + 1e-12)


def write_chapters(options: argparse.Namespace, folder: Path) -> Dict[str, List[Sentence]]:
    """By the name of each recording."""
    chance, rows = random.Random(options.seed), list(pd.read_csv(options.manifest).itertuples())
    prefaces = pd.read_csv(options.preface)["original"].tolist()
    order, count = chance.sample(range(len(rows)), len(rows)), round(options.missing * len(rows))
    no_text, no_audio = set(order[:count]), set(order[count : 2 * count])
    slips = set(order[2 * count :][: round(options.slips * len(rows))])
    folder.mkdir(parents=True, exist_ok=True)
    chapters: Dict[str, List[Sentence]] = {}
    for number, members in enumerate(np.array_split(np.arange(len(rows)), options.chapters), 1):
        printed, sounds, sentences, start = [], [], [], 0.0
        for index in members:
            row = rows[index]
            text, fault = row.original, "no text" * (index in no_text)
            if index in slips:
                text, fault = with_slip(text, chance.choice(rows).transcript, chance)
            printed += [text] * (index not in no_text)
            if index not in no_audio:
                audio = os.path.join(os.path.dirname(options.manifest), row.wav_filename)
                sounds.append(read_audio(audio, RATE))
                if options.pause is not None:
                    audio, sounds[-1] = str(folder / f".{index}.wav"), with_short_pauses(sounds[-1], options.pause)
                    write_wav(audio, sounds[-1], RATE)
                sentences.append(Sentence(audio, start, len(sounds[-1]) / RATE, row.transcript.split(), fault))
                start += sentences[-1].seconds
        paragraphs = [chance.sample(prefaces, min(len(prefaces), 20))]
        paragraphs += [printed[first : first + 5] for first in range(0, len(printed), 5)]
        text = "\n\n".join(
            [f"{number}", *(textwrap.fill(" ".join(each), 72, break_on_hyphens=False) for each in paragraphs)]
        )
        (folder / f"chapter{number}.txt").write_text(text + "\n", "utf-8")
        write_wav(str(folder / f"chapter{number}.wav"), np.concatenate(sounds), RATE)
        chapters[f"chapter{number}.wav"] = sentences
    return chapters


def words_before(sentence: Sentence, time: float, judge: AcousticModel) -> Optional[int]:
    """How many of its words are said before a time of its chapter. None if that is in the midst of speech."""
    if not sentence.start + 0.02 < time < sentence.start + sentence.seconds - 0.02:
        return 0 if time < sentence.start + sentence.seconds / 2 else len(sentence.words)
    samples, cut = read_audio(sentence.audio, RATE), round((time - sentence.start) * RATE)
    levels = _levels(samples)
    is_loud = levels > np.percentile(levels, 95) - _QUIET_DB
    before, after = is_loud[: cut // _FRAME], is_loud[cut // _FRAME :]
    if not before.any() or not after.any():
        return len(sentence.words) if before.any() else 0
    if before[-1] and after[0]:
        return None
    halves = judge.run_on_audio(np.split(samples, [cut]))

    def loss(count: int) -> float:
        texts = (" ".join(words) for words in (sentence.words[:count], sentence.words[count:]))
        labels = (np.array(judge.alphabet.encode(judge.alphabet.drop_unknown(text)), int) for text in texts)
        return sum(map(ctc_loss, halves, labels))

    return min(range(len(sentence.words) + 1), key=loss)


def words_said(sentences: Sequence[Sentence], start: float, end: float, judge: AcousticModel) -> Optional[List[str]]:
    said: List[str] = []
    for sentence in sentences:
        first, last = (words_before(sentence, time, judge) for time in (start, end))
        if first is None or last is None:
            return None
        said += sentence.words[first:last]
    return said


def measure(chapters: Dict[str, List[Sentence]], clips: pd.DataFrame, judge: AcousticModel) -> Tuple[float, float]:
    """The share of the seconds with text that is in exact clips, and the share of the clips that is exact."""
    kept_seconds, kept_words, exact = 0.0, 0, 0
    missed: Set[Tuple[str, str]] = set()
    for clip in clips.itertuples():
        overlaps = [
            (each, min(clip.end, each.start + each.seconds) - max(clip.start, each.start))
            for each in chapters[os.path.basename(clip.recording)]
        ]
        overlaps = [(sentence, seconds) for sentence, seconds in overlaps if seconds > 0]
        said = words_said([sentence for sentence, _ in overlaps], clip.start, clip.end, judge)
        if said == clip.transcript.split():
            exact += 1
            kept_words += len(clip.transcript.split())
            kept_seconds += sum(seconds for sentence, seconds in overlaps if sentence.fault != "no text")
        else:
            missed.update((sentence.audio, sentence.fault) for sentence, seconds in overlaps if seconds > 0.5)
            print(
                f"{clip.wav_filename}, score {clip.score}\n  has  {clip.transcript}\n  said", *said or ["(cut short)"]
            )
    with_text = [each for sentences in chapters.values() for each in sentences if each.fault != "no text"]
    kept = kept_seconds / sum(each.seconds for each in with_text)
    word_share = kept_words / sum(len(each.words) for each in with_text)
    print(f"Kept: {kept:.1%} of the seconds that have text, pauses and all, and {word_share:.1%} of their words")
    print(f"Exact: {exact} of {len(clips)} clips, {exact / len(clips):.1%}")
    for kind in sorted({each.fault for each in with_text} - {""}):
        slips = [each for each in with_text if each.fault == kind]
        print(f"A word {kind}: {sum((each.audio, kind) not in missed for each in slips)} of {len(slips)} kept out")
    return kept, exact / len(clips)


def run_on_one_core(*arguments: str) -> Tuple[float, float]:
    """The command's CPU seconds, from the start of Python, and its peak resident memory in MB."""
    core = {max(os.sched_getaffinity(0))}
    command = [sys.executable, "-m", "deepspeech_training", *arguments]
    process = subprocess.Popen(command, preexec_fn=lambda: os.sched_setaffinity(0, core))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True, help="the one that aligns")
    parser.add_argument("--judge", required=True, help="the one that checks cuts within sentences")
    parser.add_argument("--preface", required=True, help="a manifest whose `original` column has other sentences")
    parser.add_argument("--chapters", type=int, default=6)
    parser.add_argument("--missing", type=float, default=0.05, help="the share of sentences missing from each side")
    parser.add_argument("--slips", type=float, default=0, help="the share with one word skipped, added or changed")
    parser.add_argument("--pause", type=float, help="shorten every pause to this many seconds")
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args()
    source, target = options.folder / "source", options.folder / "target"
    chapters = write_chapters(options, source)
    seconds, peak = run_on_one_core("align", "--model", options.model, str(source), str(target), *flags)
    with open_network(ModelSource(options.judge)) as judge:
        kept, exact = measure(chapters, pd.read_csv(target / "aligned.csv"), judge)
    speed = sum(each.seconds for sentences in chapters.values() for each in sentences) / seconds
    print(f"Speed: {speed:.0f} times real time ({seconds:.1f} CPU seconds), in {peak:.0f} MB")
    print(f"The targets are {LEAST_KEPT:.0%} kept, {LEAST_EXACT:.0%} exact and {LEAST_SPEED} times real time")
    sys.exit(kept < LEAST_KEPT or exact < LEAST_EXACT or speed < LEAST_SPEED)


if __name__ == "__main__":
    main()
