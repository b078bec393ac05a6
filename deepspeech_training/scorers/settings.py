"""What a scorer is built from, and how."""

import re
from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.settings import ANY, FRACTION, POSITIVE, REQUIRED, Settings, setting
from deepspeech_training.runtime.decoding.kenlm_layout import MAX_ORDER
from deepspeech_training.runtime.decoding.settings import DEFAULT_ALPHA, DEFAULT_BETA, WEIGHTS
from deepspeech_training.text.number_languages import require_number_words
from deepspeech_training.text.replacements import Replacements, read_replacements

_MOST_MIXED = 16
_FROM_LM = "From a language model"


def _parse_counts(text: str) -> Tuple[int, ...]:
    try:
        return tuple(map(int, re.findall(r"[^,|\s]+", text)))
    except ValueError:
        raise UserError(f"--prune is {text!r}; give whole numbers, as in 0,0,1.") from None


@dataclass(frozen=True)
class ScorerSettings(Settings):
    """Give `text` to estimate a model, `lm` to package one, or both to add to it. `characters` is bytes mode."""

    GROUP = "The scorer"

    output: str = setting(REQUIRED, "the scorer to write", shown="")
    text: Tuple[str, ...] = setting(
        (), "manifests, running prose, or text with a sentence to a line (.gz too)", repeats=True, group="From text"
    )
    order: int = setting(3, f"words in the longest n-gram, 2 to {MAX_ORDER}", ANY, group="From text")
    top_k: Optional[int] = setting(
        None, "keep only this many of the commonest words", POSITIVE, shown=0, group="From text"
    )
    prune: Tuple[int, ...] = setting(
        (0,),
        "order by order, drop n-grams seen this often or less, as in 0,0,1",
        shown=(),
        parse=_parse_counts,
        group="From text",
    )
    lm: str = setting(
        "", "an ARPA model (.gz too), a KenLM binary or a scorer; --text and --words add to it", group=_FROM_LM
    )
    vocab: str = setting("", "the words that may be output, if not all of the model's", group=_FROM_LM)
    added_share: Optional[float] = setting(
        None, "the weight of what is added; by default, by its length", (1e-9, FRACTION[1]), shown=0.0, group=_FROM_LM
    )
    characters: bool = False
    alpha: Optional[float] = setting(
        None, "stored weight, if not a scorer's own", WEIGHTS, "default_alpha", DEFAULT_ALPHA
    )
    beta: Optional[float] = setting(None, "stored word bonus, likewise", WEIGHTS, "default_beta", DEFAULT_BETA)
    drop_unknown_characters: bool = setting(False, "remove characters that the alphabet lacks, as in training")
    open_vocabulary: bool = setting(False, "let the built-in decoder output words that the scorer lacks")
    words: Tuple[str, ...] = setting(
        (), "lists of more words, one to a line, with or without counts", repeats=True, group="From text"
    )
    dev_files: Tuple[str, ...] = setting(
        (), "manifests or text on which to weigh each --text and count unknown words", repeats=True
    )
    language: str = setting("", "write numbers out in this language, as in en or pt-BR", group="From text")
    replacements: Replacements = setting(
        Replacements(),
        "a table of abbreviations and symbols, and what is said for each",
        flag="replace",
        shown="",
        parse=read_replacements,
        group="From text",
    )
    letters: Optional[str] = setting(
        None, "marks that are letters in this language, if not those of the corpus", shown="", group="From text"
    )
    text_layout: str = setting(
        "auto",
        "whether a text is prose, or has a sentence to a line",
        choices=("auto", "prose", "lines"),
        group="From text",
    )

    @property
    def adds_to_lm(self) -> bool:
        return bool(self.lm and (self.text or self.words))

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number_words(self.language)
        if self.lm and not (self.dev_files or self.adds_to_lm) and (self.language or self.replacements):
            raise UserError("--language and --replace change text, and cannot change the words of --lm.")
        if self.words and not (self.text or self.lm):
            raise UserError(
                "--words widens the vocabulary of --text. If a plain list is all you have, give it as that."
            )
        if self.dev_files and len(self.text) + len(self.words) > _MOST_MIXED:
            raise UserError(f"With --dev_files each file gets a weight, and {_MOST_MIXED} may. Join those of a kind.")
        if not (self.text or self.lm):
            raise UserError("Give either --text, to estimate a language model, or --lm, to package one.")
        if self.added_share and not self.adds_to_lm:
            raise UserError("--added_share is the weight of --text and --words that are added to an --lm.")
        if self.vocab and not self.lm:
            raise UserError("--vocab goes with --lm. To limit the words taken from a text, use --top_k.")
        if not 2 <= self.order <= MAX_ORDER:
            raise UserError(f"--order is {self.order}; the clients read orders 2 to {MAX_ORDER}.")
        if self.prune[:1] != (0,) or list(self.prune) != sorted(self.prune) or len(self.prune) > self.order:
            raise UserError(
                f"--prune takes up to {self.order} counts, one for each order, that start at 0 and never fall, "
                "as in 0,0,1. To drop rare words, use --top_k."
            )
