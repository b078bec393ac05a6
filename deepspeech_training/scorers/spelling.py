"""A scorer's sentences and words, spelt as the transcripts that the model is trained on."""

import logging
import os
import re
from dataclasses import replace
from itertools import chain, islice
from typing import Dict, Iterator, List, Match, Optional

from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.scorers.reading import SentenceReader, is_manifest
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.letters import SAMPLED_TEXTS, remembered_letters
from deepspeech_training.text.markup import UNKNOWN_SPEECH
from deepspeech_training.text.number_words import ANY_DIGIT
from deepspeech_training.text.words import UNSPACED

log = logging.getLogger(__name__)

_SHOWN_CHARACTERS = 20
_SHOWN_NUMBERS = 5
_IN_WORD = rf"[^\s{UNSPACED}]"
_WORD_WITH_DIGIT = re.compile(rf"(?<!{_IN_WORD})(?={_IN_WORD}*?{ANY_DIGIT.pattern}){_IN_WORD}+|{ANY_DIGIT.pattern}+")
_SENTENCE_MARK = re.compile("</?[sS]>")  # KenLM's own words
_UNKNOWN_WORD = re.compile("<unk>|<UNK>")


def without_sentence_marks(text: str) -> str:
    return _SENTENCE_MARK.sub("", text)


def corpus_letters(settings: ScorerSettings) -> Optional[str]:
    """Those that the user gave, or that the folder of one of the files remembers."""
    if settings.letters is not None:
        return settings.letters
    folders = dict.fromkeys(map(os.path.dirname, (*settings.text, *settings.dev_files)))
    return next((letters for letters in map(remembered_letters, folders) if letters is not None), None)


class ScorerSpelling:
    """A transcript that training accepts gets the spelling that training gives it. Other text goes to the cleaner."""

    def __init__(self, settings: ScorerSettings, alphabet: Alphabet) -> None:
        self.alphabet, self._drops = alphabet, settings.drop_unknown_characters
        self.reader = SentenceReader.of(settings)
        letters = corpus_letters(settings)
        text = TextSettings(language=settings.language, replacements=settings.replacements, letters=letters)
        self._text = replace(text, alphabet=alphabet) if letters is None else text.for_model(alphabet)
        self._cleaner = Cleaner(self._text.for_corpus("", []))
        self._dropped: Dict[str, None] = {}  # characters, in the order in which they were met
        self._doubtful: List[str] = []

    def sentences(self, path: str) -> Iterator[List[str]]:
        """The `parts` of each sentence of a file. Reports what it did."""
        written = self.reader.written(path)
        head = list(islice(written, SAMPLED_TEXTS))  # The file may be a pipe, which is read once.
        self._cleaner = Cleaner(self._text.for_corpus("", head))
        self._doubtful.clear()
        is_transcript = is_manifest(path)
        for sentence in chain(head, written):
            yield self.parts(sentence, is_transcript)
        self.reader.report(path)
        if self._doubtful:
            shown = ", ".join(repr(number[:40]) for number in self._doubtful[:_SHOWN_NUMBERS])
            amount = f"{len(self._doubtful):,}"
            log.warning("%s: skipped numbers whose reading is doubtful (%s), such as %s.", path, amount, shown)
        if self._cleaner.taken_from_words():
            advice = "To keep one, train with an alphabet that has it."
            advice += " If training had --drop_unknown_characters, give it here too."
            log.log(self._cleaner.log_level, "%s: %s\n%s", path, self._cleaner.taken_from_words(), advice)

    def parts(self, sentence: str, is_transcript: bool = False) -> List[str]:
        """The words of a sentence, in the parts that lie between those that are unknown."""
        sentence = self._cleaner.written_out(sentence) if is_transcript else self._cleaner.spoken(sentence)
        if self._text.language and ANY_DIGIT.search(sentence):
            sentence = _WORD_WITH_DIGIT.sub(self._unknown_if_number, sentence)
        if not is_transcript:
            sentence = UNKNOWN_SPEECH.sub("<unk>", sentence)
        parts = _UNKNOWN_WORD.split(without_sentence_marks(sentence)) if "<" in sentence else [sentence]
        return [self.words(part, is_transcript) for part in parts]

    def words(self, text: str, is_transcript: bool = False) -> str:
        is_for_training = is_transcript or self._text.letters is None  # and not for a corpus that was cleaned
        if (self._drops and is_for_training) or (is_transcript and self._is_accepted(text)):
            return self.as_trained(text)
        if self._cleaner.follows_own_rule:
            text = self._cleaner.words(self._cleaner.without_lookalikes(text))
        return self.as_trained(text)

    def as_trained(self, text: str) -> str:
        """Also for a word of a language model, which is never split."""
        text = self.alphabet.normalize(text)
        unknown = self.alphabet.unknown_characters(text) if self._drops else ""
        self._dropped.update(dict.fromkeys(unknown))
        return self.alphabet.drop_unknown(text) if unknown else text

    def report(self) -> None:
        if self._dropped:
            shown = list(self._dropped)[:_SHOWN_CHARACTERS]
            listed = " ".join(map(repr, shown)) + " ..." * (len(self._dropped) > len(shown))
            log.info("Characters dropped from the text, as they are outside the alphabet: %s", listed)

    def _is_accepted(self, text: str) -> bool:
        return not self.alphabet.unknown_characters(self.alphabet.normalize(text))

    def _unknown_if_number(self, word: Match[str]) -> str:
        if not self._cleaner.has_number(word[0]):
            return word[0]
        self._doubtful.append(word[0])
        return " <unk> "
