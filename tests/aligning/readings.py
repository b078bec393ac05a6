"""A made-up reader and what a model of any quality would output for it, so that tests know when each word was said."""

import numpy as np

from deepspeech_training.aligning.alignment import align
from deepspeech_training.aligning.forward_pass import Block
from deepspeech_training.aligning.script import Script
from deepspeech_training.aligning.search import Search
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.text.cleaner import TextSettings

ENGLISH = Alphabet.english()
PLAIN = TextSettings()
FRAME = 0.02
_LABEL_FRAMES = 4


def prose(count, seed=0, letters="abcdefghijklmnopqrstuvwxyz", words=(6, 12)):
    """Sentences of random words, in small letters and without punctuation."""
    chance = np.random.RandomState(seed)

    def word():
        # One without a vowel would be taken for an abbreviation.
        return "".join(chance.permutation([letters[0], *chance.choice(list(letters), chance.randint(2, 7))]))

    return [" ".join(word() for _ in range(chance.randint(*words))) for _ in range(count)]


def printed(sentences):
    return " ".join(f"{sentence.capitalize()}." for sentence in sentences)


def with_pauses(sentences, seconds=0.6):
    return [part for sentence in sentences for part in (sentence, seconds)]


class Music(float):
    """Seconds of sound in which a model hears nothing."""


class Reader:
    """Stands in for `ForwardPass`. Text is said, and a number is that many seconds of pause.

    The model mistakes a share `errors` of the labels, and gives each `delay` seconds late.
    """

    def __init__(self, parts, alphabet=ENGLISH, errors=0.0, delay=0.0):
        self.alphabet, self.words = alphabet, []  # each word with its start and its end
        labels, loud = [], []
        for part in (0.5, *parts, 1.0):
            if not isinstance(part, str):
                loud += [isinstance(part, Music)] * round(part / FRAME)
                continue
            for word in part.split():
                start = len(loud)
                for label in alphabet.encode(word):
                    labels.append((len(loud) + 1 + round(delay / FRAME), label))
                    loud += [True] * _LABEL_FRAMES
                self.words.append((word, start * FRAME, len(loud) * FRAME))
        self.levels, self.seconds = np.where(loud, -20.0, -70.0), len(loud) * FRAME
        chance = np.random.RandomState(0)
        chances = np.full((len(loud), alphabet.size + 1), 1e-4, np.float32)
        chances[:, -1] = 1
        for frame, label in labels:
            is_mistaken = chance.rand() < errors
            chances[frame, -1] = 0.01
            chances[frame, label] = 0.1 if is_mistaken else 1
            if is_mistaken:
                chances[frame, chance.choice([labels[chance.randint(len(labels))][1], -1])] = 1
        self._probabilities = chances / chances.sum(axis=1, keepdims=True)

    def blocks(self):
        times = (np.arange(len(self.levels)) + 0.5) * FRAME
        return (Block(times[at : at + 200], self._probabilities[at : at + 200]) for at in range(0, len(times), 200))

    def aligned(self, text, settings=PLAIN, space=" "):
        """The transcripts of the clips, each checked against what was said in it."""
        script = Script(text, settings, self.alphabet)
        self.alignment = align(self, Search(script, self.alphabet), (2, 15))
        transcripts = []
        for clip in self.alignment.clips:
            touched = [word for word in self.words if word[2] > clip.start_time and word[1] < clip.end_time]
            transcripts.append(script.transcript(*self.alignment.numbers(clip)))
            assert transcripts[-1] == space.join(word for word, _, _ in touched)
            assert clip.start_time < touched[0][1] and touched[-1][2] < clip.end_time
            assert 2 <= clip.end_time - clip.start_time <= 15
        return transcripts
