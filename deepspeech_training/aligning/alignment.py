"""One recording against one text: the steps in order, what they find, and the file in which that is kept."""

import json
import logging
from pathlib import Path
from typing import Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from deepspeech_training.aligning.cutting import Clip, cut, score, trusted_runs
from deepspeech_training.aligning.forward_pass import ForwardPass
from deepspeech_training.aligning.passages import Passage, find_passages
from deepspeech_training.aligning.script import Script
from deepspeech_training.aligning.search import Search
from deepspeech_training.aligning.timeline import Timeline
from deepspeech_training.io.storage import write_file

log = logging.getLogger(__name__)

_SHORTEST_LISTED_SOUND = 0.4  # seconds; less is a breath


class PlacedWord(NamedTuple):
    """A word of the script, and when it was said."""

    number: int
    start: float
    end: float
    score: float
    is_trusted: bool


class Aside(NamedTuple):
    """Sound that is not in the text, with the greedy hypothesis of it."""

    start: float
    end: float
    hypothesis: str


class Alignment(NamedTuple):
    """What was found in one recording, each kind in order of time."""

    seconds: float
    words: List[PlacedWord]
    clips: List[Clip]
    asides: List[Aside]

    def numbers(self, clip: Clip) -> Tuple[int, int]:
        """Where a clip's words start and end in the script."""
        return self.words[clip.first].number, self.words[clip.end - 1].number + 1


def align(forward: ForwardPass, search: Search, lengths: Tuple[float, float]) -> Alignment:
    """`lengths` are a clip's least and most seconds."""
    frames = search.best_path(forward.blocks())
    if frames is None:
        return Alignment(forward.seconds, [], [], [])
    script, timeline = search.script, Timeline(frames, forward.levels, search.alphabet)
    passages = find_passages(frames, timeline, search)
    words: List[PlacedWord] = []
    clips: List[Clip] = []
    for passage in passages:
        runs = list(trusted_runs(passage, script))
        for run in runs:
            earlier = len(words) + run[0].number - passage[0].number
            cuts = cut(run, script, lengths, forward.seconds)
            clips += [clip._replace(first=earlier + clip.first, end=earlier + clip.end) for clip in cuts]
        words += _placed(passage, runs, script)
    borders = [0.0, *(time for passage in passages for time in (passage[0].start, passage[-1].end)), forward.seconds]
    asides = []
    for start, end in zip(borders[::2], borders[1::2]):
        if timeline.sound_between(start, end) >= _SHORTEST_LISTED_SOUND:
            labels = frames.greedy[slice(*np.searchsorted(frames.times, np.add((start, end), timeline.delay)))]
            hypothesis = search.alphabet.decode(labels[labels != search.alphabet.size])
            asides.append(Aside(start, end, " ".join(hypothesis.split())))
    return Alignment(forward.seconds, words, clips, asides)


def _placed(passage: Passage, runs: List[Passage], script: Script) -> Iterator[PlacedWord]:
    trusted = {word.number for run in runs for word in run}
    for word in passage:
        yield PlacedWord(word.number, word.start, word.end, score([word], script), word.number in trusted)


def save_alignment(path: Path, inputs: str, alignment: Alignment) -> None:
    """`inputs` is a digest of all that it depends on."""
    write_file(str(path), json.dumps({"inputs": inputs, **alignment._asdict()}).encode("ascii"))


def load_alignment(path: Path, inputs: str) -> Optional[Alignment]:
    """None unless it was saved from these very inputs."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["inputs"] != inputs:
            return None
        words = [PlacedWord(*word) for word in stored["words"]]
        clips = [Clip(*clip) for clip in stored["clips"]]
        return Alignment(float(stored["seconds"]), words, clips, [Aside(*aside) for aside in stored["asides"]])
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError):
        log.warning("%s is damaged, so its recording is aligned again.", path)
        return None
