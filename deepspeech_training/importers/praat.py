"""Praat's TextGrid files, in the long and the short text form."""

import codecs
import io
import re
from itertools import islice
from typing import List, Match, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.importers.tiers import MAX_TIERS, Annotation, Tier

# Praat reads only the strings and the numbers that stand alone. All else, and what follows a !, is comment.
# Some programs do not double the quotes within a string, which then ends with its line.
TOKEN = re.compile(r'!.*|("(?:[^"]|"")*"(?=[ \t]*$)|".*"|(?<![^\s=])[-+]?\.?\d[\d.eE+-]*(?!\S))', re.MULTILINE)


def trigraph_fault(label: str) -> str:
    """Praat shows \\sh as ʃ and \\e' as é, so its users do not see that the file has no such letters."""
    trigraph = re.search(r"\\..", label)
    return f'it has {trigraph[0]} for a letter; in Praat, choose "Convert to Unicode" and save' if trigraph else ""


class TextGrid:
    """A parsed file. Making one raises UserError if it is not one."""

    def __init__(self, content: bytes, path: str) -> None:
        self.text = _decoded(content, path)
        self._tokens = (token for token in TOKEN.finditer(self.text) if token[1])
        self.tiers: List[Tier] = []  # Those of points mark no stretch of speech, and have no annotations.
        self.intervals: List[Tuple[int, int, Annotation]] = []  # empty ones too, after their tier and label's place
        try:
            _, _, start, end, self.tier_count = self._take(5)
            self.span = float(start[0]), float(end[0])
            if int(self.tier_count[0]) > MAX_TIERS:
                raise UserError(f"{path} has {self.tier_count[0]} tiers, over the limit of {MAX_TIERS}.")
            for _ in range(int(self.tier_count[0])):
                self._read_tier()
            if self._take(1):
                raise ValueError("There is more than it states.")
        except ValueError:
            raise UserError(f"{path} is cut short or damaged. See whether Praat opens it, and save it there.") from None
        if self.span[0] < 0:
            raise UserError(f"{path} starts at {start[0]} s. Shift its times in Praat to start with the recording.")

    def _take(self, count: int) -> List[Match[str]]:
        return list(islice(self._tokens, count))

    def _read_tier(self) -> None:
        kind, name, _, _, size = self._take(5)
        tier = Tier(_string(name), [])
        for _ in range(int(size[0])):
            if _string(kind) != "IntervalTier":
                _, _ = self._take(2)
                continue
            start, end, label = self._take(3)
            annotation = Annotation(float(start[0]), float(end[0]), _string(label))
            self.intervals.append((len(self.tiers), label.start(), annotation))
            if annotation.text:
                tier.annotations.append(annotation)
        self.tiers.append(tier)


def _string(token: Match[str]) -> str:
    if token[0][0] != '"':
        raise ValueError("A number stands for a text.")
    return token[0][1:-1].replace('""', '"').strip()


def _decoded(content: bytes, path: str) -> str:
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
