"""Testing phrases: which commands were missed, wrong or falsely accepted, and the threshold that does best."""

import logging
from collections import Counter
from typing import Iterable, List, Optional, Sequence

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.decoding.decoder import Decoder
from deepspeech_training.runtime.decoding.grammar import spoken_text

log = logging.getLogger(__name__)

RIGHT, MISSED, WRONG = "right", "missed", "wrong"  # of a clip that holds a command
REJECTED, ACCEPTED = "rejected", "falsely accepted"  # of any other
_FALSE_ACTION_WEIGHT = 2  # To do the wrong thing is worse than to do nothing.


def _meaning(text: str, decoder: Decoder) -> Optional[tuple]:
    """Its command's name and slots, or its words if that has no name. None if it is no phrase."""
    alphabet = decoder.alphabet
    plain = spoken_text(text, alphabet)
    if alphabet.unknown_characters(plain):
        return None
    path = [each for label in alphabet.encode(plain) for each in (label, alphabet.size)]
    (found,) = decoder.decode(np.equal.outer(path, range(alphabet.size + 1)))  # as a perfect model would hear it
    if not found.command or found.text.replace(" ", "") != plain.replace(" ", ""):
        return None
    return (found.command.name, found.command.slots) if found.command.name else (plain.replace(" ", ""),)


def outcome(reference: str, hypothesis: str, decoder: Decoder) -> str:
    said = _meaning(reference, decoder)
    if not hypothesis:
        return MISSED if said else REJECTED
    if not said:
        return ACCEPTED
    return RIGHT if _meaning(hypothesis, decoder) == said else WRONG


def describe_outcomes(outcomes: Iterable[str]) -> str:
    counts = Counter(outcomes)
    commands, others = counts[RIGHT] + counts[MISSED] + counts[WRONG], counts[REJECTED] + counts[ACCEPTED]

    def share(kind: str, total: int) -> str:
        return f"{counts[kind]} {kind} ({counts[kind] / max(total, 1):.1%})"

    of_commands = f"Of {commands} commands: {share(MISSED, commands)}, {share(WRONG, commands)}."
    return f"{of_commands} Of {others} other clips: {share(ACCEPTED, others)}."


def tune_threshold(decoder: Decoder, probabilities: Sequence[np.ndarray], references: Sequence[str]) -> float:
    """The one with the least sum of the three rates. Of several, the middle one, which leaves a margin each way."""
    found = [best for (best,) in decoder.with_threshold(0).transcribe_batch(probabilities)]
    confidences = [each.command.confidence if each.command else 0.0 for each in found]
    if_accepted = [outcome(reference, each.text, decoder) for reference, each in zip(references, found)]
    is_command = [each in (RIGHT, MISSED, WRONG) for each in if_accepted]
    commands, others = is_command.count(True), is_command.count(False)
    if not (commands and others):
        raise UserError(
            f"A threshold is tuned on commands and on other speech, and the clips have {commands} and {others}. "
            "A clip is a command if its transcript is one of the phrases. Add some of each."
        )

    def outcomes(threshold: float) -> List[str]:
        clips = zip(if_accepted, confidences, is_command)
        return [kind if sure >= threshold else MISSED if said else REJECTED for kind, sure, said in clips]

    def loss(threshold: float) -> float:
        counts = Counter(outcomes(threshold))
        return counts[MISSED] / commands + _FALSE_ACTION_WEIGHT * (counts[WRONG] / commands + counts[ACCEPTED] / others)

    losses = {percent / 100: round(loss(percent / 100), 9) for percent in range(1, 100)}
    tied = [threshold for threshold in losses if losses[threshold] == min(losses.values())]
    best = tied[len(tied) // 2]
    for threshold in sorted({0.3, 0.4, 0.5, 0.6, 0.7, 0.8, decoder.settings.phrase_threshold, best}):
        log.info("Threshold %.2f. %s", threshold, describe_outcomes(outcomes(threshold)))
    return best
