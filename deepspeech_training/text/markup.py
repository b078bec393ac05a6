"""What is written and not said: USFM, verse references, footnote marks, speakers' names and an aligner's labels."""

import re
from collections import Counter
from typing import Iterable, List, Match, Sequence, Set, Tuple

from deepspeech_training.text.characters import RAISED_DIGITS
from deepspeech_training.text.words import letter_pattern

# Speech whose words are not known, as CHAT and forced aligners mark it.
UNKNOWN_SPEECH = re.compile(r"\b(?:[xX]{3,}|spn)\b")
_PAUSE_LABEL = re.compile(r"[<{\[!]?(?:sp|sil)[>}\]]?|<(?:eps|p:)>|{sl}", re.IGNORECASE)
_LONGEST_SIL = 0.7  # seconds, as a word
_SHORT_PAUSE = re.compile(r"(?<!\S)(?:sp|<(?:sp|sil|eps|p:)>)(?!\S)")
_SILENCE = re.compile(r"(?<!\S)sil(?!\S)")

_USFM = re.compile(
    r"\\(f|fe|ef|x|ex|fig|va|vp|ca|rq)\s.{0,2000}?\\\1\*"  # a note, with its text
    r"|\\(?:id|ide|usfm|h\d?|toca?\d|rem|sts|r|mr|sr|cp|sp)[ \t][^\n]*"  # a line about the text
    r"|\\[cv]\s+\d+[a-z]?(?:[-–,]\d+[a-z]?)*"
    r"|(?:\\[a-z\d]+-[se]\s*)?\|[^\\\n]*(?=\\\+?[a-z]*\*)"  # a word's attributes
    r"|\\\+?[a-z\d-]*\*"
    r"|(?<!\w)\\\+?[a-z]+\d*(?:-[se])?(?: |(?=[\s\\])|\Z)",
    re.DOTALL,
)
_VERSE = r"(?P<chapter>\d{1,3}):(?P<verse>\d{1,3})(?:[-–]\d{1,3})?"
_BOOK = r"(?:[1-4] ?)?[^\W\d_][^\s\d]{1,24}"
_REFERENCE = re.compile(rf"^[ \t]*[\[(]?(?:(?P<book>{_BOOK})[ \t])?{_VERSE}[\])]?[ \t]+(?=(?P<next>\S))", re.MULTILINE)
_BOOK_CODE = re.compile("[1-4A-Z][A-Z]{2}")
_CITATION = re.compile(rf" ?[(\[](?P<book>{_BOOK}) {_VERSE}[-–,;:\d ]{{0,40}}[)\]]")
_NUMBERED_LINE = re.compile(r"^[ \t]*(\d{1,3})[.)]?[ \t]+(?=\W{0,3}([^\W\d_]))", re.MULTILINE)
_FEWEST_NUMBERED_LINES = 3
_FOOTNOTE = re.compile(r"\[\^?\d{1,3}\]|(?<=[\w.,;:!?”’])\[[a-z]\](?!\w)|(?<=[\w.,;:!?”’])\*(?![\w*])")
_JOINED_VERSE_NUMBER = re.compile(r"(?:^|(?<=[.!?”] ))\d{1,3}(?=[“„«‘\"']?([^\W\d_]{2}|[AIO] ))", re.MULTILINE)
_RAISED = re.compile(f"[{RAISED_DIGITS}]+")
_NEW_SPEAKER = re.compile(r"(?<!\S)>>+")
_NAME = re.compile(
    r"^[ \t]*(?:(?:>>+|[-–—])[ \t]*)?"
    r"(?P<name>[^\W\d_][\w.'’-]{0,20}(?: [\w.'’#-]{1,20}){0,2})(?: \([^()\n]{1,30}\))?:(?:[ \t]+|$)(?=(?P<next>.*))",
    re.MULTILINE,
)


def without_markup(text: str) -> str:
    """Each line keeps its number."""
    if "\\" in text:
        text = _USFM.sub(lambda marker: "\n" * marker[0].count("\n"), text)
    if ":" in text:
        text = _CITATION.sub(lambda found: found[0] if found["book"].islower() else "", _without_references(text))
    if ">>" in text:
        text = _NEW_SPEAKER.sub("", _NAME.sub(lambda found: "" if _is_announced(found) else found[0], text))
    return _FOOTNOTE.sub("", text) if "[" in text or "*" in text else text


def _without_references(text: str) -> str:
    """A line may also open with a time, as in "At 10:30", which is said."""
    references = list(_REFERENCE.finditer(text))
    verses = {(each["book"], int(each["chapter"]), int(each["verse"])) for each in references}
    books = {book for book, chapter, verse in verses if (book, chapter, verse + 1) in verses}

    def kept(found: Match[str]) -> str:
        is_no_time = len(found["verse"]) != 2 and not found["next"].islower()
        is_reference = found["book"] in books or _BOOK_CODE.fullmatch(found["book"] or "") or is_no_time
        return "" if is_reference else found[0]

    return _REFERENCE.sub(kept, text) if references else text


def without_tags(text: str) -> str:
    """Without the speakers' names and verse numbers that open its lines. `align` lets the sound decide on those."""
    if ":" in text:  # One line may as well open with an acronym, which is said.
        uses = Counter(each["name"] for each in _NAME.finditer(text) if _is_in_capitals(each))
        text = _without_names(text, {name for name in uses if uses[name] > 1})
    numbers = {int(line[1]) for line in _NUMBERED_LINE.finditer(text) if not line[2].islower()}
    if not any(numbers.issuperset(range(first, first + _FEWEST_NUMBERED_LINES)) for first in numbers):
        return text
    return _NUMBERED_LINE.sub(lambda line: "" if {int(line[1]) - 1, int(line[1]) + 1} & numbers else line[0], text)


def _is_announced(found: Match[str]) -> bool:
    return ">>" in found[0] and (found["name"].isupper() or found["name"].istitle())


def _without_names(text: str, names: Set[str]) -> str:
    return _NAME.sub(lambda found: "" if found["name"] in names else found[0], text)


def _is_in_capitals(found: Match[str]) -> bool:
    """One capital and a colon may be a long vowel."""
    return found["name"].isupper() and (len(found["name"]) > 1 or not found["next"][:1].islower())


def speaker_names(lines: Iterable[str]) -> Set[str]:
    """Of a file of subtitles. One "Listen: Come in" is no name, but several lines like "John: Come in" are a habit."""
    found = list(filter(None, map(_NAME.match, lines)))
    titles = [each for each in found if each["name"].istitle() and not each["next"][:1].islower()]
    names = {each["name"] for each in titles if len(titles) > 1}
    return names | {each["name"] for each in found if _is_in_capitals(each)}


def without_speakers(lines: Iterable[str], names: Set[str]) -> List[str]:
    return list(filter(None, (_without_names(line, names) for line in lines)))


def without_numbering(sentence: str, letters: str) -> str:
    """Without the numbers of footnotes and verses that touch a word, unless such digits are among the letters."""

    def kept_if_said(digits: Match[str]) -> str:
        before = sentence[max(digits.start() - 3, 0) : digits.start()]
        is_power = before[-1:].isalnum() and not re.fullmatch(f"{letter_pattern()}{{3}}", before)  # as in km² and 10³
        is_fraction = sentence.startswith(("/", "⁄"), digits.end())
        return digits[0] if is_power or is_fraction or digits[0][0] in letters else ""

    sentence = _RAISED.sub(kept_if_said, sentence)
    return _JOINED_VERSE_NUMBER.sub(lambda n: "" if n[1].istitle() and n[0][0] not in letters else n[0], sentence)


def without_pauses(sentence: str) -> str:
    """`sil` is a word in Czech and Turkish, so it goes only beside `sp`, or from both ends."""
    if not ("sp" in sentence or "sil" in sentence or "<" in sentence):  # which is quicker than the patterns
        return sentence
    plain, pauses = _SHORT_PAUSE.subn("", sentence)
    is_framed = sentence.lstrip().startswith("sil ") and sentence.rstrip().endswith(" sil")
    return _SILENCE.sub("", plain) if pauses or is_framed else plain


def pause_labels(tier: Sequence[Tuple[float, float, str]]) -> List[bool]:
    """Whether each start, end and text of a tier marks a pause. A short `sil` among words may be a word."""
    are_labels = [_PAUSE_LABEL.fullmatch(text.strip()) is not None for _, _, text in tier]
    is_habit = any(
        is_label and (text.strip().lower() != "sil" or end - start > _LONGEST_SIL or at in (0, len(tier) - 1))
        for at, (is_label, (start, end, text)) in enumerate(zip(are_labels, tier))
    )
    return [is_label and is_habit for is_label in are_labels]
