"""The hits of a search as a table, as ELAN files, or as a page to listen on."""

import logging
import os
from dataclasses import replace
from typing import Dict, Iterator, List, NamedTuple, Optional

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.corpus.drafts import is_untouched
from deepspeech_training.corpus.manifests import csv_bytes
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation import html_parts
from deepspeech_training.runtime.base.files import exists, is_folder
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.transcription.draft import Draft, relative_path
from deepspeech_training.transcription.elan import eaf_text
from deepspeech_training.transcription.outputs import free_path, record_live_draft, write_draft

log = logging.getLogger(__name__)

_MOST_PLAYERS = 300  # on a page; each holds some 20 kB of audio
_MARGIN_SECONDS = 1.0


class Hit(NamedTuple):
    """A place where a word may have been said. Times are in seconds."""

    word: str
    confidence: float
    audio: str
    start: float
    end: float
    context: str  # the model's own letters there


def check_replaceable(path: str) -> None:
    if exists(path) and not is_untouched(path):
        raise UserError(f"{path} is not as `search` wrote it, and may hold a person's work. Give --dst another name.")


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


def _write_elan(hits: List[Hit], model: str, settings: SearchSettings) -> None:
    """An ELAN file is of one recording, so a folder's hits go into a folder of that name."""
    in_folder = is_folder(settings.source)
    for audio in sorted({hit.audio for hit in hits}) if in_folder else [settings.source]:
        name = os.path.splitext(os.path.relpath(audio, settings.source))[0] + ".eaf"
        path = os.path.join(os.path.splitext(settings.destination)[0], name) if in_folder else settings.destination
        draft = Draft(free_path(path, "eaf", force=True), model, audio)
        write_draft(draft.path, "".join(eaf_text(_annotations([h for h in hits if h.audio == audio]), draft)).encode())
        log.info("Wrote %s", draft.path)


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


def write_hits(by_word: Dict[str, List[Hit]], model: str, settings: SearchSettings) -> None:
    hits = sorted((hit for found in by_word.values() for hit in found), key=lambda hit: -hit.confidence)
    kind = settings.destination.lower().rpartition(".")[2]
    if kind == "eaf":
        _write_elan(hits, model, settings)
        return
    path = free_path(settings.destination, kind, force=True)
    if kind == "csv":
        write_draft(path, _table(hits, path))
    else:
        about = [f"Model: {model}", "Each hit has its confidence, and the letters that the model heard round it."]
        html_parts.write_page(path, "Search", about, _page(by_word, settings.channel))
        record_live_draft(path, kind, marks=())
    log.info("Wrote %s", path)
