"""What a check found, as text for people and as a table for programs."""

import os
from collections import Counter
from typing import Any, Callable, List, Sequence

import numpy as np

from deepspeech_training.corpus.clips import ClipSet, Finding, UnknownCharacter
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.runtime.alphabet import Alphabet, describe_character
from deepspeech_training.text.characters import APOSTROPHES
from deepspeech_training.text.letters import marks_of, remembered_letters

SHOWN = 20

_BIN_WIDTHS = (0.25, 0.5, 1, 2, 5, 10, 20, 50)
_MAX_BINS = 12
_BAR_WIDTH = 40


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def length_of_audio(seconds: float) -> str:
    return f"{seconds / 3600:.2f} hours" if seconds >= 360 else f"{seconds:.1f} seconds"


def summarize(clips: ClipSet) -> str:
    """One line: how much audio there is, and the spread of its clip lengths."""
    if not len(clips):
        return "no clips"
    amount = length_of_audio(clips.durations.sum())
    shortest, median, high, longest = np.percentile(clips.durations, [0, 50, 95, 100])
    spread = f"lengths {shortest:.1f} to {longest:.1f} s, median {median:.1f} s, 95% within {high:.1f} s"
    return f"{counted(len(clips), 'clip')}, {amount}" + (f"; {spread}" if len(clips) > 1 else "")


def model_labelled_caution(count: int, total: int) -> str:
    """For a dev or test set of `total` clips."""
    return (
        f"{count} of its {counted(total, 'clip')} {'is' if count == 1 else 'are'} model-labelled, so its figures "
        "measure agreement with the model that labelled them, and not accuracy."
    )


def statistics(clips: ClipSet) -> List[str]:
    """Lines on the rates, channels, speakers, speaking rates and lengths of a set that is not empty."""

    def tally(column: str, unit: str) -> str:
        values, counts = np.unique(clips.columns[column], return_counts=True)
        return ", ".join(f"{values[index]}{unit} ({counts[index]})" for index in np.argsort(-counts, kind="stable"))

    low, median, high = np.percentile(clips.characters_per_second, [5, 50, 95])
    speakers = set(clips.columns["speaker"]) - {""}
    model_labelled = int(clips.model_labelled.sum())
    return [
        f"Sample rates: {tally('rate', ' Hz')}",
        f"Channels: {tally('channels', '')}",
        *([f"Speakers: {len(speakers)}"] if speakers else []),
        *([f"Model-labelled: {counted(model_labelled, 'clip')}"] if model_labelled else []),
        f"Characters a second: median {median:.1f}, 90% between {low:.1f} and {high:.1f}",
        "Clip lengths:",
        *_histogram(clips.durations),
    ]


def _histogram(durations: np.ndarray) -> List[str]:
    width = next((width for width in _BIN_WIDTHS if durations.max() < width * _MAX_BINS), _BIN_WIDTHS[-1])
    counts = np.bincount((durations // width).astype(np.int64))
    bars = np.ceil(counts * _BAR_WIDTH / counts.max()).astype(np.int64)
    return [
        f"  {index * width:>4g} to {(index + 1) * width:>4g} s {counts[index]:>8} {'#' * bars[index]}".rstrip()
        for index in range(np.flatnonzero(counts)[0], len(counts))
    ]


def count_by_kind(findings: Sequence[Finding]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in Counter(finding.kind for finding in findings).most_common())


def first_few(items: Sequence[object], most: int = SHOWN, describe: Callable[[Any], str] = str) -> List[str]:
    more = [f"  ... and {len(items) - most} more"] if len(items) > most else []
    return [f"  {describe(item)}" for item in items[:most]] + more


def printable(line: str) -> str:
    """A file's name or a model's text may hold a line break, or what a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def list_unknown_characters(characters: Sequence[UnknownCharacter], dropped: bool) -> List[str]:
    if not characters:
        return []
    entries = [
        f"{describe_character(character)}: {counted(occurrences, 'time')}, first at {place}"
        for character, occurrences, place in characters
    ]
    if dropped:
        return ["Characters dropped from the transcripts, as they are outside the alphabet:", *first_few(entries)]
    return [
        "Characters outside the alphabet:",
        *first_few(entries),
        "Drop them with --drop_unknown_characters, or give --alphabet_config_path an alphabet that has them;",
        "`deepspeech-training check MANIFEST... --write_alphabet FILE` writes one.",
    ]


def list_unspoken_labels(alphabet: Alphabet, manifests: Sequence[str]) -> List[str]:
    """Advice on the labels of a generated alphabet that are not letters, since a model cannot hear them."""
    letters = "".join(remembered_letters(folder) or "" for folder in set(map(os.path.dirname, manifests)))
    others = [label for label in marks_of(alphabet) if label not in letters + APOSTROPHES]
    if not others:
        return []
    return [
        f"These labels are not letters: {' '.join(map(repr, others))}",
        "Keep any that stand for sounds or tones. Spell out numbers in the transcripts. Delete the labels that",
        "nobody says from the file, and train with --drop_unknown_characters.",
    ]


def write_findings(path: str, findings: Sequence[Finding]) -> None:
    """Write every finding as a row of a CSV file."""
    rows = ((each.manifest, each.line, each.audio, each.kind, each.reason) for each in findings)
    write_csv(path, rows, ("manifest", "line", "audio", "kind", "reason"), errors="backslashreplace")
