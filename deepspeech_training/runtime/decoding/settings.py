"""How probabilities become text: the search's settings, and the cutoffs that they put on each frame."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Optional, Tuple

import numpy as np

from ..base.errors import UserError
from ..base.settings import DECODE, POSITIVE, Settings, setting

DECODERS = ("auto", "builtin", "ds_ctcdecoder")
VOCABULARIES = ("auto", "open", "closed")
MAX_BEAM_WIDTH = 20_000
LARGEST_WEIGHT = 1_000_000
WEIGHTS = (-LARGEST_WEIGHT, LARGEST_WEIGHT)
# The weights of DeepSpeech's released English scorer, which new scorers start with.
DEFAULT_ALPHA, DEFAULT_BETA = 0.931289039105002, 1.1834137581510284


class OpenWeights(NamedTuple):
    """The weights of the search with an open vocabulary. Its alpha and beta are not those that the clients read."""

    alpha: float  # of ln P(word), by its n-gram or its spelling
    beta: float  # a bonus for each word
    unknown: float  # added to ln P(a word is unknown)
    letters: float  # of ln P(label | the labels before it, across words)
    length: float  # a bonus for each label
    rarity: float  # of how rare each label is, which the network has counted against it already
    endings: float  # of how well a word's ending suits those before it

    def __str__(self) -> str:
        return ",".join(f"{name}={value:g}" for name, value in zip(self._fields, self))


def parse_open_weights(text: str) -> Tuple[Tuple[str, float], ...]:
    """Read what `OpenWeights` prints, or a part of it."""
    pairs = []
    for item in filter(str.strip, text.split(",")):
        name, value = [*re.split("[=:]", item, maxsplit=1), ""][:2]
        try:
            pairs.append((name.strip().lower(), float(value)))
        except ValueError:
            raise UserError(
                f"--open_weights has {item.strip()!r}, not NAME=NUMBER as in 'unknown=-4,beta=1'."
            ) from None
    return tuple(pairs)


def parse_hot_words(text: str) -> Tuple[Tuple[str, float], ...]:
    """Read the clients' form, `phrase:boost,phrase:boost`."""
    pairs = []
    for item in filter(str.strip, text.split(",")):
        phrase, _, boost = item.rpartition(":")
        try:
            pairs.append((phrase.strip(), float(boost)))
        except ValueError:
            phrase = ""
        if not phrase.strip():
            raise UserError(f"The hot word {item.strip()!r} is not PHRASE:BOOST. Write, say, 'lights on:7.5,stop:5'.")
    return tuple(pairs)


@dataclass(frozen=True)
class DecoderSettings(Settings):
    """The beam search and its scorer. `hot_words` pairs a phrase with a boost."""

    GROUP = "Decoding"
    NEEDS = DECODE

    decoder: str = setting("auto", "which beam search", choices=DECODERS)
    beam_width: int = setting(1024, "hypotheses that the search keeps", (1, MAX_BEAM_WIDTH))
    scorer_path: str = setting("", "a .scorer language model to decode with", needs=f"{DECODE}|export_zip", common=True)
    lm_alpha: Optional[float] = setting(
        None, "language model weight; if not given, the scorer's", WEIGHTS, shown=DEFAULT_ALPHA, needs="scorer_path"
    )
    lm_beta: Optional[float] = setting(
        None, "bonus for each word; if not given, the scorer's", WEIGHTS, shown=DEFAULT_BETA, needs="scorer_path"
    )
    cutoff_prob: float = setting(1.0, "in each frame, try the likeliest classes up to this probability", (1e-30, 1))
    cutoff_top_n: int = setting(300, "in each frame, try at most this many classes", POSITIVE)
    hot_words: Tuple[Tuple[str, float], ...] = setting(
        (), "words or phrases to boost, as WORD:BOOST,...", shown="", parse=parse_hot_words
    )
    vocabulary: str = setting(
        "auto", "with an open scorer, whether to output words that it lacks", choices=VOCABULARIES, needs="scorer_path"
    )
    open_weights: Tuple[Tuple[str, float], ...] = setting(
        (),
        "weights in place of an open scorer's, as NAME=X,...",
        shown="",
        parse=parse_open_weights,
        needs="scorer_path",
    )
    phrases: str = setting("", "a file of phrases, one to a line; other speech gives no text", common=True, repr=False)
    phrase_threshold: float = setting(0.5, "the least confidence of a phrase", (0, 1), needs="phrases", repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        for phrase, boost in self.hot_words:
            check_weight(f"The boost of the hot word {phrase!r}", boost)
        for name, weight in self.open_weights:
            if name not in OpenWeights._fields:
                raise UserError(f"--open_weights has {name!r}; the weights are {', '.join(OpenWeights._fields)}.")
            check_weight(f"The open weight {name}", weight)
        if self.vocabulary == "open" and self.decoder == "ds_ctcdecoder":
            raise UserError("ds_ctcdecoder has no open vocabulary. Leave out --decoder.")
        if self.hot_words and not self.scorer_path:
            raise UserError("Hot words change a scorer's scores, so they need --scorer_path.")


def check_weight(name: str, value: float) -> None:
    if not abs(value) <= LARGEST_WEIGHT:
        raise UserError(f"{name} is {value}; it must be a number from {-LARGEST_WEIGHT} to {LARGEST_WEIGHT}.")


def check_shape(probabilities: np.ndarray, classes: int) -> None:
    if np.shape(probabilities)[1:] != (classes,):
        raise UserError(
            f"The decoder got probabilities of shape {np.shape(probabilities)}, but the alphabet needs "
            f"[frames, {classes}]: its labels and the blank. Use the alphabet that the model was trained with."
        )


def prepare_frames(probabilities: np.ndarray, classes: int, settings: DecoderSettings) -> np.ndarray:
    """Softmax outputs as contiguous float32 [frames, classes], with the classes that the cutoffs drop set to 0."""
    check_shape(probabilities, classes)
    frames = np.array(probabilities, dtype=np.float32, order="C")
    if frames.size and not (frames.min() >= 0 and frames.max() <= 1.001):
        if np.isnan(frames).any():
            raise UserError("The model's output holds NaN: training diverged. Go back to an earlier checkpoint.")
        raise UserError("The decoder needs probabilities, but got values outside 0 to 1. Apply a softmax first.")
    if settings.cutoff_prob < 1 or settings.cutoff_top_n < classes:
        order = np.argsort(-frames, axis=1, kind="stable")
        ranked = np.take_along_axis(frames, order, axis=1)
        dropped = np.zeros(frames.shape, dtype=bool)
        dropped[:, settings.cutoff_top_n :] = True
        if settings.cutoff_prob < 1:
            dropped[:, 1:] |= np.cumsum(ranked, axis=1)[:, :-1] >= settings.cutoff_prob
        # Without the blank, a vocabulary could rule out every hypothesis, and ds_ctcdecoder then segfaults.
        dropped &= order != classes - 1
        np.put_along_axis(frames, order, np.where(dropped, 0, ranked), axis=1)
    return frames
