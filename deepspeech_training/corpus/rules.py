"""Which supervisions are listed, where several cover the same speech."""

from typing import Dict, Sequence, Tuple

from deepspeech_training.corpus.spans import EDGE_SECONDS, Span, SpanIndex
from deepspeech_training.corpus.supervisions import HELD_OUT, LISTED, REMOVED, Supervision

IS_HELD_OUT = "dev or test speech"
WAS_REMOVED = "speech that you removed"
IS_REPLACED = "speech that has a transcript as good or better"


def _precedence(supervision: Supervision) -> Tuple[object, ...]:
    """Among equals the latest text wins, except in dev and test, which do not change."""
    is_held_out = supervision.set in HELD_OUT
    return is_held_out, supervision.rank, -supervision.run if is_held_out else supervision.priority


class Resolution:
    """The supervisions that their sets do not list, in `left_out`, each with its reason.

    1. Nothing that overlaps a span which is or has been in dev or test is trained on.
    2. A removal stands against any text that is no better than the one removed.
    3. A person's text beats an aligned one, and that beats a model's. An edited row beats an untouched one.
    """

    def __init__(self, supervisions: Sequence[Supervision]) -> None:
        self.held_out = SpanIndex((each.span, each.run) for each in supervisions if each.set in HELD_OUT)
        removed = (each for each in supervisions if each.state == REMOVED)
        self._removed = SpanIndex((each.span, (each.run, each.origin)) for each in removed)
        self._listed = SpanIndex()
        self.left_out: Dict[Supervision, str] = {}
        in_sets = (each for each in supervisions if each.state == LISTED and each.set)
        for each in sorted(in_sets, key=_precedence, reverse=True):
            if each.set not in HELD_OUT and self.held_out.find(each.span, EDGE_SECONDS) - {each.run}:
                self.left_out[each] = IS_HELD_OUT
            elif not each.is_edited and self._was_removed(each.span, each.origin, each.run):
                self.left_out[each] = WAS_REMOVED
            elif any(run != each.run for run, _ in self._listed.find(each.span)):
                self.left_out[each] = IS_REPLACED
            else:
                self._listed.add(each.span, (each.run, each.rank))

    def _was_removed(self, span: Span, origin: int, run: object = None) -> bool:
        return any(other != run and removed >= origin for other, removed in self._removed.find(span))

    def why_settled(self, span: Span, origin: int) -> str:
        """Why a new text for this span would be left out; empty if it would be listed."""
        if self.held_out.find(span, EDGE_SECONDS):
            return IS_HELD_OUT
        if self._was_removed(span, origin):
            return WAS_REMOVED
        return IS_REPLACED * any(rank > (origin, False) for _, rank in self._listed.find(span))
