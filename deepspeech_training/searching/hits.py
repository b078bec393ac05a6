"""The hits of a search as a table, as ELAN files, or as a page to listen on."""

import logging
import os
from dataclasses import replace
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.corpus.drafts import is_untouched, read_record
from deepspeech_training.corpus.manifests import csv_bytes
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation import html_parts
from deepspeech_training.io.storage import remove
from deepspeech_training.runtime.base.files import exists
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.transcription.draft import Draft, relative_path
from deepspeech_training.transcription.elan import eaf_text
from deepspeech_training.transcription.outputs import free_path, record_live_draft, write_draft

log = logging.getLogger(__name__)

_MOST_PLAYERS = 300  # on a page; each holds some 20 kB of audio
_MARGIN_SECONDS = 1.0
_MARK = "search"  # in a file's record, to tell it from a transcript


class Hit(NamedTuple):
    """A place where a word may have been said. Times are in seconds."""

    word: str
    confidence: float
    audio: str
    start: float
    end: float
    context: str  # the model's own letters there


def _destination_of(audio: str, settings: SearchSettings) -> str:
    """An ELAN file is of one recording, so a folder's hits go into a folder of that name."""
    stem, extension = os.path.splitext(settings.destination)
    if extension.lower() != ".eaf" or audio == settings.source:
        return settings.destination
    return os.path.join(stem, os.path.splitext(os.path.relpath(audio, settings.source))[0] + ".eaf")


def _holds_hits(path: str) -> bool:
    return exists(path) and is_untouched(path) and _MARK in read_record(path).marks


def check_replaceable(recordings: Sequence[str], settings: SearchSettings) -> None:
    for path in sorted({_destination_of(audio, settings) for audio in recordings}):
        if exists(path) and not _holds_hits(path):
            raise UserError(
                f"{path} is not as `search` wrote it, and may hold a person's work. Give --dst another name."
            )


def _table(hits: List[Hit], path: str) -> bytes:
    def row(hit: Hit) -> tuple:
        times = f"{hit.start:.2f}", f"{hit.end:.2f}"
        return (hit.word, f"{hit.confidence:.3f}", relative_path(hit.audio, path), *times, hit.context)

    return "\ufeff".encode() + csv_bytes(map(row, hits), Hit._fields)  # Excel needs the mark to take it for UTF-8.


def _annotations(hits: List[Hit]) -> List[Segment]:
    """Those of a tier cannot overlap, so hits that do share one."""
    segments: List[Segment] = []
    for hit in sorted(hits, key=lambda hit: hit.start):
        text = f"{hit.word} ({hit.confidence:.2f})"
        if segments and hit.start < segments[-1].end:
            last = segments[-1]
            segments[-1] = replace(last, end=max(last.end, hit.end), text=f"{last.text}, {text}")
        else:
            segments.append(Segment(hit.start, hit.end, text))
    return segments


def _write_elan(hits: List[Hit], recordings: Sequence[str], model: str, settings: SearchSettings) -> None:
    by_audio: Dict[str, List[Hit]] = {audio: [] for audio in recordings}
    for hit in hits:
        by_audio[hit.audio].append(hit)
    for audio, own in by_audio.items():
        path = _destination_of(audio, settings)
        if own or audio == settings.source:
            draft = Draft(free_path(path, "eaf", force=True), model, audio)
            write_draft(draft.path, "".join(eaf_text(_annotations(own), draft)).encode(), [_MARK])
            log.info("Wrote %s", draft.path)
        elif _holds_hits(path):  # of an earlier search
            remove(path)


def _page(by_word: Dict[str, List[Hit]], channel: Optional[int]) -> Iterator[str]:
    players = max(_MOST_PLAYERS // len(by_word), 1)
    for word, hits in by_word.items():
        shown = f"the best {players} of " if len(hits) > players else ""
        yield f'<h2>{html_parts.text(word)} <small>{shown}{len(hits)} found</small></h2><div class="card">'
        for hit in hits[:players]:
            start = max(hit.start - _MARGIN_SECONDS, 0)
            source = AudioSource(hit.audio, start, hit.end + _MARGIN_SECONDS - start, channel=(channel or 0) - 1)
            place = f"{html_parts.text(hit.audio)} at {int(hit.start // 60)}:{hit.start % 60:05.2f}"
            yield f'<article class="clip"><header><div><b>{hit.confidence:.2f}</b> {html_parts.text(hit.context)}'
            yield f"<br><small>{place}</small></div>{html_parts.player(source, 20)}</header></article>"
        yield "</div>"


def write_hits(by_word: Dict[str, List[Hit]], recordings: Sequence[str], model: str, settings: SearchSettings) -> None:
    hits = sorted((hit for found in by_word.values() for hit in found), key=lambda hit: -hit.confidence)
    kind = settings.destination.lower().rpartition(".")[2]
    if kind == "eaf":
        _write_elan(hits, recordings, model, settings)
        return
    path = free_path(settings.destination, kind, force=True)
    if kind == "csv":
        write_draft(path, _table(hits, path), [_MARK])
    else:
        about = [f"Model: {model}", "Each hit has its confidence, and the letters that the model heard round it."]
        html_parts.write_page(path, "Search", about, _page(by_word, settings.channel))
        record_live_draft(path, kind, [_MARK])
    log.info("Wrote %s", path)
