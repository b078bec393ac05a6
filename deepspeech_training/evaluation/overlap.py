"""What a test set has in common with the sets that made the model, which flatters its figures."""

import logging
from typing import Iterable, Iterator, NamedTuple, Sequence, Set, Tuple

from deepspeech_training.corpus.check import find_shared_clips
from deepspeech_training.corpus.clips import ClipSet

log = logging.getLogger(__name__)

_LONG_IN_WORDS = 6  # A shorter sentence turns up inside others by chance.
_CHANCE_SHARE = 0.05  # of a set's text; a few short sentences recur in any corpus


class Overlap(NamedTuple):
    """Counts of a test set's clips."""

    in_training: int = 0
    in_dev: int = 0
    known_sentences: int = 0  # other recordings of a training transcript; 0 if so few may be chance

    def notes(self, total: int) -> Iterator[str]:
        if self.in_training:
            yield f"The model was trained on {self.in_training} of these {total} clips, so the figures flatter it."
        if self.in_dev:
            yield f"The dev set has {self.in_dev} of these {total} clips too, so the figures flatter the model."
        if self.known_sentences:
            yield (
                f"The training set has the sentences of {self.known_sentences} of these {total} clips. "
                "Expect more errors on new sentences."
            )


def _runs(text: str) -> Set[Tuple[str, ...]]:
    words = text.split()
    return set(zip(*(words[start:] for start in range(_LONG_IN_WORDS))))


def _inside(texts: Set[str], others: Iterable[str]) -> Set[str]:
    """The long texts that are part of one of the `others`, as they are of a clip that was cut in other places."""
    runs = {text: _runs(text) for text in texts}
    unseen = {run for of_text in runs.values() for run in of_text}
    for other in others if unseen else ():
        unseen -= _runs(other)
    return {text for text, of_text in runs.items() if of_text and unseen.isdisjoint(of_text)}


def find_overlap(test: ClipSet, train: ClipSet, dev: Sequence[ClipSet]) -> Overlap:
    """Warns of known sentences. They stay in a scorer's text, since a set of commands has no others."""
    in_training = {finding.line for finding in find_shared_clips(train, test)}
    in_dev = {finding.line for clips in dev for finding in find_shared_clips(clips, test)}
    sentences = set(filter(None, train.transcripts))
    rows = zip(test.columns["line"].tolist(), test.transcripts)
    sentences |= _inside(set(test.transcripts), sentences)
    known = [text for line, text in rows if text in sentences and line not in in_training]
    if sum(map(len, known)) <= _CHANCE_SHARE * sum(map(len, test.transcripts)):
        return Overlap(len(in_training), len(in_dev))
    log.warning(
        "%s shares the sentences of %d of its %d clips with %s. The model learns them, as does a scorer of those "
        "transcripts, so it is no independent measure of new sentences.",
        *(test.name, len(known), len(test), train.name),
    )
    return Overlap(len(in_training), len(in_dev), len(known))
