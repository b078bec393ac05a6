"""Praat's TextGrid files, in the long and the short text form."""

import codecs
import io
import re
from typing import List, Match

from deepspeech_training.errors import UserError
from deepspeech_training.importers.tiers import MAX_TIERS, Annotation, Tier

_BLANK_LINES = re.compile(r"\n\s*\n")
# A tier's class, name, start and end, and then its number of entries. Only the long form labels them.
_TIER_SIZE = re.compile(r'"IntervalTier"[^"]{1,99}"[^\n]*\n[^\n]*\n[^\n]*\n[^\n\d]*(\d{1,9})')
_TIER_COUNT = re.compile(r"<exists>\D{0,99}(\d{1,9})")
_LABELLED_TIME = re.compile(r"^[ \t]*(xmin|xmax|number|time)[ \t]*=[ \t]*(\S+)[ \t]*$", re.MULTILINE)


def trigraph_fault(label: str) -> str:
    """Praat shows \\sh as ʃ and \\e' as é, so its users do not see that the file has no such letters."""
    trigraph = re.search(r"\\..", label)
    return f'it has {trigraph[0]} for a letter; in Praat, choose "Convert to Unicode" and save' if trigraph else ""


def read_textgrid(content: bytes, path: str) -> List[Tier]:
    """Its tiers of intervals. A tier of points marks no stretch of speech."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = textgrid_text(content, path)
    try:
        grid = parseTextgridStr(_as_praatio_expects(text), includeEmptyIntervals=True)
        tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
        intervals = [
            [Annotation(float(start), float(end), label) for start, end, label in tier["entries"]] for tier in tiers
        ]
    except (PraatioException, ValueError, IndexError):
        raise UserError(
            f"{path} is cut short or damaged. See whether Praat opens it, and save it from there."
        ) from None
    # praatio stops without a word at the first interval of the short form that it cannot read.
    stated_tiers = _TIER_COUNT.search(text)
    stated_sizes = [int(size) for size in _TIER_SIZE.findall(_BLANK_LINES.sub("\n", text))]
    if list(map(len, intervals)) != stated_sizes or not stated_tiers or int(stated_tiers[1]) != len(grid["tiers"]):
        raise UserError(f"{path} is cut short or damaged: it has not as many tiers or intervals as it states.")
    if grid["xmin"] < 0:  # praatio drops the sign of a time.
        raise UserError(f"{path} starts at {grid['xmin']:g} s. Shift its times in Praat to start with the recording.")
    if len(tiers) > MAX_TIERS:
        raise UserError(f"{path} has {len(tiers)} tiers, over the limit of {MAX_TIERS}.")
    return [Tier(tier["name"], [each for each in found if each.text]) for tier, found in zip(tiers, intervals)]


def textgrid_text(content: bytes, path: str) -> str:
    if content.startswith(b"ooBinaryFile"):
        raise UserError(f'{path} is in Praat\'s binary form. In Praat, choose "Save as text file".')
    is_utf16 = content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))  # as Praat saves what is not ASCII
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-16" if is_utf16 else "utf-8-sig").read().lstrip()
    except UnicodeDecodeError:  # Praat can be set to write Latin-1.
        raise UserError(
            f"{path} is cut short, or is neither UTF-8 nor UTF-16. "
            "Choose UTF-8 in Praat's text writing settings, and save it again."
        ) from None
    if not re.match(r'File type ?= ?"ooTextFile[^\n]*\s+[^\n]*"TextGrid"', text):
        raise UserError(f'{path} is not a TextGrid as Praat\'s "Save as text file" writes one.')
    return text


def _as_praatio_expects(text: str) -> str:
    """Only the third line is blank, the last is ended, and no time has an exponent or the old label `time`."""

    def plain(time: Match[str]) -> str:
        return f"{'number' if time[1] == 'time' else time[1]} = {float(time[2]):.9f}"

    file_type, object_class, body = _BLANK_LINES.sub("\n", text).split("\n", 2)
    return f"{file_type}\n{object_class}\n\n{_LABELLED_TIME.sub(plain, body)}\n"
