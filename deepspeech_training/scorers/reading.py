"""The sentences of a scorer's files. Texts are streamed, and prose is split on the way."""

import gzip
import io
import logging
import re
import zlib
from itertools import chain
from typing import Any, Iterable, Iterator, List, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import HEAD_BYTES, open_file, refuse_other_kind
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.text.cleaner import TextSettings
from deepspeech_training.text.markup import without_markup, without_tags
from deepspeech_training.text.sentences import LineJoiner, SentenceFinder

log = logging.getLogger(__name__)

MAX_LINE_LENGTH = 1 << 20
_BLOCK = 1 << 18  # characters that are judged together to be prose or not, and held at once
_WIDEST_LINE = 200
_MANIFESTS = (".csv", ".tsv", ".json", ".jsonl", ".sdb", ".tar")
_MANIFEST_HEADER = re.compile(r"wav_filename|audio_filepath|client_id", re.IGNORECASE)


def _unpacked(file: Any, path: str) -> io.BufferedReader:
    """The bytes of a text. Its start is only peeked at, since it may come through a pipe."""
    content = io.BufferedReader(file)
    if content.peek(2).startswith(b"\x1f\x8b"):
        content = io.BufferedReader(gzip.GzipFile(fileobj=content))
    refuse_other_kind(content.peek(HEAD_BYTES), path, "UTF-8 text")
    return content


def _read_pieces(path: str) -> Iterator[Tuple[int, str]]:
    """As `read_lines`, but a line over the limit comes in several pieces, which have one number."""
    advice = "Save it as UTF-8."
    try:
        with open_file(path) as raw:
            file = io.TextIOWrapper(_unpacked(raw, path), "utf-8-sig")
            number = 1
            for piece in iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""):
                if "\0" in piece:
                    raise UserError(f"{path}:{number} is not UTF-8 text: it has zero bytes, as UTF-16 does. {advice}")
                yield number, piece
                number += piece.endswith("\n")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, near {error.object[error.start :][:20]!r}. {advice}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _within_limit(sentence: str, path: str, line: int) -> str:
    if len(sentence) > MAX_LINE_LENGTH:
        raise UserError(f"{path}:{line} has over {MAX_LINE_LENGTH:,} characters. Split it into sentences.")
    return sentence


def read_lines(path: str) -> Iterator[Tuple[int, str]]:
    """The numbered lines of a UTF-8 file, which may be gzipped."""
    for number, line in _read_pieces(path):
        yield number, _within_limit(line, path, number)


def _read_blocks(path: str) -> Iterator[Tuple[int, str]]:
    """A text in blocks of whole lines, as far as their length allows, each with the number of its last line."""
    pieces: List[str] = []
    size = 0
    number = 0
    for number, piece in _read_pieces(path):
        if number == 1 and _MANIFEST_HEADER.search(piece):
            raise UserError(f"{path} starts like a manifest. A manifest's name must end in {', '.join(_MANIFESTS)}.")
        if number <= 3 and piece.strip() == "\\data\\":
            raise UserError(f"{path} is an ARPA language model. Give it as --lm, not --text.")
        pieces.append(piece)
        size += len(piece)
        if size >= _BLOCK:
            yield number, "".join(pieces)
            pieces.clear()
            size = 0
    yield number, "".join(pieces)


def _read_transcripts(path: str) -> Iterable[str]:
    from deepspeech_training.corpus.manifests import read_manifest

    clips, malformed = read_manifest(path)
    if malformed:
        log.warning("%s: left out %d malformed rows; `deepspeech-training check` lists them.", path, len(malformed))
    transcripts: Iterable[str] = clips.transcripts
    return transcripts


def is_manifest(path: str) -> bool:
    return path.lower().endswith(_MANIFESTS)


class SentenceReader:
    """Reads manifests and texts as sentences. `layout` is that of `ScorerSettings`."""

    def __init__(self, text: TextSettings, layout: str) -> None:
        self._layout = layout
        self._finder = SentenceFinder(text.language, text.replacements.abbreviations)
        self._found_in_prose = 0  # sentences, in the file that is being read

    @classmethod
    def of(cls, settings: ScorerSettings) -> "SentenceReader":
        return cls(TextSettings(language=settings.language, replacements=settings.replacements), settings.text_layout)

    def report(self, path: str) -> None:
        """On the file that was read last."""
        if self._found_in_prose:
            advice = " If each line is a sentence, add --text_layout lines." * (self._layout == "auto")
            log.info("%s: split running prose into %s sentences.%s", path, f"{self._found_in_prose:,}", advice)

    def written(self, path: str) -> Iterator[str]:
        """The transcripts of a manifest, or the sentences of a text without its markup."""
        self._found_in_prose = 0
        if is_manifest(path):
            yield from _read_transcripts(path)
            return
        is_prose = self._layout == "prose"
        unfinished = ""
        for index, (line, block) in enumerate(_read_blocks(path)):
            is_last = len(block) < _BLOCK
            text = unfinished + without_tags(without_markup(block))
            # The end of a long text is too short to judge alone.
            if self._layout == "auto" and (index == 0 or not is_last):
                is_prose = self._finder.is_prose(text)
            sentences, unfinished = self._split_prose(text, is_last) if is_prose else self._split_lines(text, is_last)
            for sentence in sentences:
                yield _within_limit(sentence, path, line)
            _within_limit(unfinished, path, line)

    def _split_prose(self, text: str, is_last: bool) -> Tuple[Iterable[str], str]:
        """The sentences, and the rest of the text, whose sentence may go on in the next block."""
        spans = self._finder.spans(text)
        rest = ""
        if spans and not is_last:
            start, _ = spans.pop()
            column = start - text.rfind("\n", 0, start) - 1  # kept, since it shows whether the line was full
            rest = " " * min(column, _WIDEST_LINE) + text[start:]
        self._found_in_prose += len(spans)
        joiner = LineJoiner(text)
        return (joiner.join(text[start:end]) for start, end in spans), rest

    def _split_lines(self, text: str, is_last: bool) -> Tuple[Iterable[str], str]:
        lines = text.split("\n")
        rest = "" if is_last and lines[-1] else lines.pop()
        return chain.from_iterable(map(self._sentences_of_line, lines)), rest

    def _sentences_of_line(self, line: str) -> Iterable[str]:
        is_chapter = self._layout == "auto" and self._finder.is_chapter(line)
        return self._split_prose(line, True)[0] if is_chapter else [line]
