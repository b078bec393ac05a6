"""The clips most worth transcribing next: speech that the model is unsure of, from every voice in turn."""

from collections import Counter
from typing import List, Sequence, Tuple

from deepspeech_training.labelling.screening import LOW_CONFIDENCE, Label
from deepspeech_training.voices import speaker_key


def most_worth(labels: Sequence[Label], count: int) -> List[Label]:
    """A clip with another fault is most likely no speech, or none of this language."""
    speech = [label for label in labels if not label.fault or label.fault[0] == LOW_CONFIDENCE]
    taken: Counter = Counter()
    turns: List[Tuple[int, int, Label]] = []
    for label in sorted(speech, key=lambda label: label.hypothesis.confidence):
        voice = speaker_key(label.clip.source.speaker)
        taken[voice] += 1
        turns.append((taken[voice], len(turns), label))
    return [label for _, _, label in sorted(turns)[:count]]
