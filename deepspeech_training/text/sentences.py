"""Finding the sentences of running prose, as it is found: wrapped or not, with headings, dialogue and abbreviations."""

import re
from typing import Collection, Iterator, List, Match, Optional, Sequence, Tuple
from unicodedata import east_asian_width

from deepspeech_training.text.characters import RAISED_DIGITS
from deepspeech_training.text.number_languages import base_language, number_language
from deepspeech_training.text.words import UNSPACED, letter_pattern

Span = Tuple[int, int]

_SPACED_STOPS = ".!?…‼⁇⁈⁉‽\u037e؟۔։።፧᙮"
_FULL_STOPS = "。！？｡।॥။។།"  # which need no space after them, and end no abbreviation
_CLOSERS = "\"'”“’‘»«›‹)\\]）」』》】*_"
_FOOTNOTES = rf"(?:\[\d{{1,3}}\]|[{RAISED_DIGITS}]){{0,4}}"
_STOPS = _SPACED_STOPS + _FULL_STOPS
_STOP = re.compile(
    rf"[{_STOPS}](?<![{_STOPS}]{{2}})[{_STOPS}]*"  # a row of dots is tried from its start alone, for linear time
    rf"(?:(?<=[{_FULL_STOPS}])[”’»)）」』》】]{{0,4}}|[{_CLOSERS}]{{0,4}}(?:[ \u00a0\u202f]»(?!\w))?{_FOOTNOTES}(?!\S))"
)
_ENDS_IN_STOP = re.compile(rf"[{_STOPS}][ {_CLOSERS}]{{0,4}}{_FOOTNOTES}\Z")
_FIRST_CHARACTER = re.compile(r"[\W_]{0,12}([^\W_])")
_LAST_WORD = re.compile(r"(?:[^\W_]|(?<=\w)['’.\u0300-\u036f])*\Z")
_LONGEST_ABBREVIATION = 16
_LINE = re.compile(r"[^\n\r\f\u2028\u2029]+")
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")
# No word is without a vowel, though in Czech and its neighbours r or l may stand for one between consonants.
_NO_VOWEL = re.compile(
    r"[b-df-hj-np-tv-xzčřšžбвгджзклмнпрстфхцчшщ][b-df-hjkmnpqstvwxzčřšžбвгджзклмнпрстфхцчшщ]{0,2}[rl]?"
)
# Those that stand before a name or a number, so that the capital after them starts no sentence. None is a
# common word, since a text of unknown language gets them all.
_TITLES = "mrs prof ing mag rev sra srta mme mlle cf"
_ABBREVIATIONS = {
    "cs": "např doc judr mudr phdr rndr mvdr gen plk kpt pí ul resp popř zejm mj odst obr",
    "de": "bzw ca hr inkl sog vgl evtl geb abs str",
    "en": "capt col gen gov hon lieut maj messrs pres ave approx viz",
    "es": "av avda dra dña lic ud uds pág",
    "fr": "av mgr ste env",
    "it": "avv dott geom sigg pag",
    "nl": "drs dhr mevr mej bijv blz ca resp",
    "pl": "ul al gen inż św ks płk hab",
    "pt": "av dra eng exmo exma pág",
    "ru": "ул проф акад доц ген тов пер пос оз напр англ лат",
    "sk": "napr doc judr mudr phdr rndr gen ul resp",
    "uk": "вул проф акад доц ген тов пров напр англ",
}
_BEFORE_NUMBERS = ("no", "art", "str", "fig", "vol", "рис")
_WIDTHS = range(20, 200)  # at which text is wrapped
_FULL_LINE = 0.8  # of that width, with the next line's first word: type is not all equally wide
_MOST_LINES_TO_A_SENTENCE = 12  # on average
_CHAPTER = 2000  # characters, which a line of one sentence does not reach
_CHANCE_COMPOUNDS = 2  # so many may fall at a line's end in any text
_SOFT_HYPHEN = re.compile(r"\u00ad(?:[ \t]*\n\s*)?")
_UNSPACED_BREAK = re.compile(rf"(?<=[{UNSPACED}、，])[ \t]*\n\s*(?=[{UNSPACED}])")


def _width(text: str) -> int:
    return len(text) if max(text, default="") < "\u1100" else sum(1 + (east_asian_width(each) in "WF") for each in text)


def _is_full(line: str, next_line: str, width: int) -> bool:
    """Whether the line ends because the next word did not fit."""
    return _width(line) + 1 + min(len(next_line.split(None, 1)[0]), width // 3) > _FULL_LINE * width


def _is_open(line: str) -> bool:
    """Whether the line has words, and no stop after them."""
    return bool(line) and not _ENDS_IN_STOP.search(line[-6:])


def _starts_small(text: str, position: int = 0) -> bool:
    first = _FIRST_CHARACTER.match(text, position)
    return first is not None and first[1].islower()


class SentenceFinder:
    """Finds sentences by their stops, and by where lines end. `abbreviations` are more that end no sentence."""

    def __init__(self, language: str = "", abbreviations: Collection[str] = ()) -> None:
        known = number_language(language)
        self._ordinal_digits = 2 if known is None else 3 if known.ordinal_dot else 0
        own = _ABBREVIATIONS.get(base_language(language), "") if language else " ".join(_ABBREVIATIONS.values())
        given = (written.split()[-1].rstrip(".").lower() for written in abbreviations)
        self._abbreviations = {*_TITLES.split(), *own.split(), *given}

    def spans(self, text: str) -> List[Span]:
        return [span for start, end in self._paragraphs(text) for span in self._within(text, start, end)]

    def is_prose(self, text: str) -> bool:
        """Whether the text is wrapped, or has most of its length in lines of several sentences."""
        if not _STOP.search(text):
            return False
        lines = text.split("\n")
        in_paragraphs = sum(len(line) for line in lines if self._inner_ends(line))
        return 2 * in_paragraphs > len(text) or self._wrap_width(lines) is not None

    def is_chapter(self, line: str) -> bool:
        """Whether one line is prose, whatever those around it are."""
        return len(line) > _CHAPTER and self._inner_ends(line) > 0

    def _inner_ends(self, line: str) -> int:
        return sum(1 for _ in self._ends(line, 0, len(line)))

    def _wrap_width(self, lines: Sequence[str]) -> Optional[int]:
        """The width at which these lines were wrapped. None if their ends mean something."""
        lines = [line.rstrip() for line in lines]
        filled = list(filter(None, lines))
        broken = [(line, following) for line, following in zip(lines, lines[1:]) if following and _is_open(line)]
        if not broken or 5 * len(broken) < len(filled):
            return None
        width = sorted(_width(line) for line, _ in broken)[len(broken) * 9 // 10]
        if width not in _WIDTHS or 5 * sum(_FULL_LINE * len(line) > width for line in filled) > len(filled):
            return None
        if sum(_is_full(line, following, width) for line, following in broken) < 0.7 * len(broken):
            return None
        # Commands or headlines may be of one length too, but they hold no sentence's end.
        sentences = sum(map(self._inner_ends, filled))
        if 2 * sum(_starts_small(following) for _, following in broken) > len(broken):
            capitals = sum(line.lstrip()[0].isupper() for line in filled)
            sentences += min(capitals, sum(not _is_open(line) for line in filled))
        return width if _MOST_LINES_TO_A_SENTENCE * sentences >= len(broken) else None

    def _paragraphs(self, text: str) -> Iterator[Span]:
        """The stretches that no sentence runs out of. A heading is one."""
        width = self._wrap_width(text.splitlines())
        start = 0
        last: Optional[Match[str]] = None
        for line in _LINE.finditer(text):
            if line[0].isspace():
                continue
            if last is None:
                start = line.start()
            elif not self._runs_on(text, start, last, line, width):
                yield start, last.end()
                start = line.start()
            last = line
        if last:
            yield start, last.end()

    @staticmethod
    def _runs_on(text: str, start: int, line: Match[str], following: Match[str], width: Optional[int]) -> bool:
        if text[line.end() : following.start()] not in ("\n", "\r\n", "\r"):
            return False
        words = line[0].rstrip()
        if width and _is_full(words, following[0], width):
            return True
        return _is_open(words) and following[0].lstrip()[0].islower() and not _starts_small(text, start)

    def _within(self, text: str, start: int, end: int) -> Iterator[Span]:
        """The sentences of one paragraph, without the spaces around them."""
        cuts = [start, *self._ends(text, start, end), end]
        for first, last in zip(cuts, cuts[1:]):
            sentence = text[first:last]
            yield last - len(sentence.lstrip()), first + len(sentence.rstrip())

    def _ends(self, text: str, start: int, end: int) -> Iterator[int]:
        """Where each sentence of a paragraph ends, but for the last."""
        for stop in _STOP.finditer(text, start, end):
            if self._ends_sentence(stop, start):
                start = stop.end()
                yield start

    def _ends_sentence(self, stop: Match[str], start: int) -> bool:
        text = stop.string
        following = _FIRST_CHARACTER.match(text, stop.end(), stop.endpos)
        if not following:
            return False
        if stop[0][0] in _FULL_STOPS:
            return True
        # A small letter carries the sentence on, unless this text starts its sentences so.
        if following[1].islower() and not _starts_small(text, start):
            return False
        if stop[0] != ".":
            return True
        earliest = max(stop.start() - _LONGEST_ABBREVIATION, start)
        before = text[earliest : stop.start()]
        if earliest == start and not any(map(str.isalpha, before)):
            return False  # the number of an item in a list
        word = _LAST_WORD.findall(before)[0]
        if word.isdecimal():
            return len(word) > self._ordinal_digits
        return not (self._is_abbreviation(word) or (following[1].isdecimal() and word.lower() in _BEFORE_NUMBERS))

    def _is_abbreviation(self, word: str) -> bool:
        if word.lower() in self._abbreviations or _DOTTED.fullmatch(word):
            return True
        if word.isupper():
            return len(word) == 1
        return _NO_VOWEL.fullmatch(word.lower()) is not None


class LineJoiner:
    """Puts the wrapped sentences of one text on one line each, and makes whole the words that a line's end divides."""

    def __init__(self, text: str) -> None:
        letter = letter_pattern()
        self._divided = re.compile(rf"(?<!{letter})({letter}+)[-‐¬][ \t]*\n[ \t]*({letter}+)")
        divided = self._divided.findall(text.lower()) if re.search(r"[-‐¬][ \t]*\n", text) else []
        self._words = set(re.findall(rf"{letter}+(?:-{letter}+)?", text.lower())) if divided else set()
        # Some programs break lines only at hyphens that were there. The rest of the text tells which kind this was.
        halves = [word.split("-") for word in self._words if "-" in word]
        heads = {head for head, _ in halves}
        tails = {tail for _, tail in halves}
        compounds = sum(head in heads or tail in tails for head, tail in divided)
        self._divides_words = compounds <= _CHANCE_COMPOUNDS + sum(head + tail in self._words for head, tail in divided)

    def join(self, sentence: str) -> str:
        sentence = _SOFT_HYPHEN.sub("", sentence)
        if "\n" in sentence:
            sentence = _UNSPACED_BREAK.sub("", self._divided.sub(self._whole_word, sentence))
        return " ".join(sentence.split("\n"))

    def _whole_word(self, divided: Match[str]) -> str:
        head, tail = divided.groups()
        if f"{head}-{tail}".lower() in self._words or tail.istitle():
            return f"{head}-{tail}"
        return head + tail if self._divides_words or (head + tail).lower() in self._words else f"{head}-{tail}"


def sentence_spans(text: str, language: str = "", abbreviations: Collection[str] = ()) -> List[Span]:
    """Where each sentence starts and ends, in order. Together they hold all of the text but the spaces between them."""
    return SentenceFinder(language, abbreviations).spans(text)
