"""OpenAI's API for transcription: a form with a file comes in, and its text goes out in one of several formats."""

import asyncio
import contextlib
import json
import math
import os
import tempfile
import zlib
from email.message import Message
from functools import partial
from typing import IO, Any, Dict, Generator, Iterator, List, NamedTuple

import numpy as np
from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from ..audio.faults import TOO_LONG, AudioError
from ..audio.reading import read_blocks, stated_seconds
from ..formats import srt_text, vtt_text
from ..recognizer import Recognizer
from ..segmentation import cut_at_silences
from ..transcripts import Segment, Transcription
from .client import Client
from .session import JOB_SECONDS
from .vosk import command_fields

PREFIX = "/v1/"
TRANSCRIPTIONS, MODELS = "/v1/audio/transcriptions", "/v1/models"
RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")

_FILE = "file"  # the field
_USAGE = f"Send a form with the audio in its field `file`, as in: curl -F file=@clip.wav ADDRESS{TRANSCRIPTIONS}"
_CHUNK_BYTES = 32 << 10
_MOST_FIELDS = 100
_LONGEST_NAME = 256
_MALFORMED = (ValueError, AssertionError, KeyError, HttpProcessingError, web.RequestPayloadError)  # as aiohttp's vary

_Fields = Dict[str, List[str]]


def _field_name(part: BodyPartReader) -> str:
    """aiohttp finds none if the file's name has two semicolons."""
    header = Message()
    header["Content-Type"] = part.headers.get("Content-Disposition", "")
    return str(header.get_param("name", ""))


class _Form(NamedTuple):
    """What a request asks for. The fields that steer OpenAI's own models, such as `prompt`, are ignored."""

    response_format: str
    words: bool
    stream: bool


def _checked_form(fields: _Fields) -> _Form:
    if _FILE not in fields:
        raise web.HTTPBadRequest(text=f"There is no file. {_USAGE}")
    response_format = fields.get("response_format", ["json"])[-1]
    if response_format not in RESPONSE_FORMATS:
        raise web.HTTPBadRequest(text=f"response_format must be one of {', '.join(RESPONSE_FORMATS)}.")
    granularities = set(fields.get("timestamp_granularities", ()))
    if granularities - {"word", "segment"}:
        raise web.HTTPBadRequest(text="timestamp_granularities[] must be word or segment.")
    return _Form(response_format, "word" in granularities, fields.get("stream") == ["true"])


def error_body(status: int, message: str) -> Dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def model_list(name: str) -> Dict[str, Any]:
    return {"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": ""}]}


class Upload:
    """One request. It is cut as `transcribe` cuts a file, and recognised in short jobs, which speakers go before."""

    def __init__(self, client: Client, recognizer: Recognizer) -> None:
        self._client = client
        self._recognizer = recognizer
        self._seconds = 0.0  # decoded so far
        self._warning = ""

    async def answer(self, request: web.Request) -> web.Response:
        with self._client.logging_faults(web.HTTPException), tempfile.TemporaryFile() as file:
            try:
                form = _checked_form(await self._read_form(request, file))
            except asyncio.TimeoutError:
                raise web.HTTPRequestTimeout(text="The upload stalled for longer than --idle_seconds.") from None
            except _MALFORMED:
                raise web.HTTPBadRequest(text=f"The form is malformed or cut short. {_USAGE}") from None
            try:
                with contextlib.closing(self._blocks(file)) as blocks:
                    response = self._response(await self._transcribe(blocks), form)
            except AudioError as error:
                is_a_name = os.fstat(file.fileno()).st_size < _LONGEST_NAME  # as when curl's @ is left out
                raise web.HTTPBadRequest(text=f"{error}. {_USAGE}" if is_a_name else str(error)) from None
        if self._warning:
            response.headers["X-Warning"] = json.dumps(self._warning)
        return response

    async def _read_form(self, request: web.Request, file: IO[bytes]) -> _Fields:
        """`request.post` would read any number of fields, and wait for ever."""
        connection, settings = self._client.connection, self._client.settings
        wait = partial(asyncio.wait_for, timeout=settings.idle_seconds)
        fields: _Fields = {}
        if request.content_type != "multipart/form-data":
            return fields
        self._check_size(request.content_length or 0)
        connection.allow(4 * _CHUNK_BYTES)  # More comes only as content is read, so no flood of headers is parsed.
        parts = await request.multipart()
        for _ in range(_MOST_FIELDS):
            part = await wait(parts.next())
            if part is None:
                return fields
            if not isinstance(part, BodyPartReader):
                break
            name = _field_name(part)
            if name == _FILE and _FILE in fields:
                raise web.HTTPBadRequest(text="The form has several files. Send each in a request of its own.")
            text = b""
            while not part.at_eof():
                chunk = await wait(part.read_chunk(_CHUNK_BYTES))
                if not (chunk or part.at_eof()) and request.content.at_eof():
                    raise ValueError  # aiohttp 3.8 would go round for ever.
                connection.allow(1.1 * len(chunk))  # with the framing of a chunked body
                self._check_size(request.content.total_bytes)
                self._client.check_deadline()
                if name == _FILE:
                    file.write(chunk)
                else:
                    text = (text + chunk)[:100]  # No field that is used is longer.
            fields.setdefault(name.rstrip("[]"), []).append(text.decode("utf-8", "replace").lower())
        raise ValueError

    def _check_size(self, size: int) -> None:
        most = self._client.settings.max_upload_bytes
        if size > most:
            text = f"The upload is over {most:,} bytes. Compress or divide it, or raise --max_upload_bytes."
            raise web.HTTPRequestEntityTooLarge(most, size, text=text)

    def _check_length(self, seconds: float) -> None:
        most = self._client.settings.max_upload_seconds
        if seconds > most:
            raise AudioError(_FILE, TOO_LONG, f"it is over {most:g} s. Divide it, or raise --max_upload_seconds.")

    def _blocks(self, file: IO[bytes]) -> Generator[np.ndarray, None, None]:
        rate = self._recognizer.sample_rate
        self._check_length(stated_seconds(file))
        for block in read_blocks(file, rate, self._note_damage, name=_FILE):
            self._seconds += len(block) / rate
            self._check_length(self._seconds)  # A header may state less.
            self._client.check_deadline()
            yield block

    def _note_damage(self, name: str, reason: str) -> None:
        self._warning = f"The file is damaged: {reason}. What is there was used."

    async def _transcribe(self, blocks: Iterator[np.ndarray]) -> Transcription:
        rate = self._recognizer.sample_rate
        size = int(JOB_SECONDS * rate)
        pieces = cut_at_silences(blocks, rate, self._recognizer.aggressiveness)
        segments: List[Segment] = []
        while True:
            # Not in a worker, since a long silence is decoded in one call.
            piece = await asyncio.get_running_loop().run_in_executor(None, partial(next, pieces, None))
            if piece is None:
                return Transcription(tuple(segment for segment in segments if segment.text))
            stream = self._recognizer.stream()
            for start in range(0, len(piece.samples), size):
                self._client.check_deadline()
                await self._client.compute(partial(stream.feed, piece.samples[start : start + size]), JOB_SECONDS)
            segment = await self._client.compute(stream.finish, JOB_SECONDS)
            segments.append(segment.shifted(piece.start / rate))

    def _response(self, heard: Transcription, form: _Form) -> web.Response:
        if form.stream:
            return web.Response(text=_events(heard.text), content_type="text/event-stream")
        if form.response_format == "text":
            return web.Response(text=heard.text + "\n")
        if form.response_format == "srt":
            return web.Response(text="".join(srt_text(heard.segments)))
        if form.response_format == "vtt":
            return web.Response(text="".join(vtt_text(heard.segments)), content_type="text/vtt")
        body: Dict[str, Any] = {"text": heard.text, **command_fields(heard.segments)}
        if form.response_format == "verbose_json":
            body.update(task="transcribe", language=self._client.settings.language, duration=round(self._seconds, 3))
            body["segments"] = [_segment_fields(number, each) for number, each in enumerate(heard.segments)]
        if form.words:
            body["words"] = [{"word": word.text, **_times(word.start, word.end)} for word in heard.words]
        if self._warning:
            body["warning"] = self._warning
        return web.json_response(body, dumps=partial(json.dumps, ensure_ascii=False))


def _times(start: float, end: float) -> Dict[str, float]:
    return {"start": round(start, 3), "end": round(end, 3)}


def _segment_fields(number: int, segment: Segment) -> Dict[str, Any]:
    """Typed clients require all of Whisper's fields, so those that mean nothing here are zero or empty."""
    text = segment.text.encode()
    return {
        "id": number,
        **_times(segment.start, segment.end),
        "text": segment.text,
        "avg_logprob": round(math.log(max(segment.confidence or 0.0, 1e-9)), 4),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 4),
        **command_fields([segment]),
        **{"seek": 0, "tokens": [], "temperature": 0.0, "no_speech_prob": 0.0},
    }


def _events(text: str) -> str:
    events = {"type": "transcript.text.delta", "delta": text}, {"type": "transcript.text.done", "text": text}
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)
