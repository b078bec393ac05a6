"""Wyoming, Home Assistant's protocol: the audio of one command comes in, and its text goes out."""

import asyncio
import json
import time
from dataclasses import replace
from typing import Optional

from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from ..audio.piped import SampleFormat
from ..live.endpointing import EndpointSettings
from ..recognizer import Recognizer
from ..transcripts import Transcription
from .client import POLL_SECONDS, STOPPING, BadMessage, Client, Unavailable
from .limits import RateLimit
from .pcm import checked_format
from .session import Session
from .vosk import command_fields

_MOST_JSON_BYTES = 64 << 10
_EVENT_COST = 1 / 1000  # see RateLimit
_JSON_BYTE_COST = 1 / (256 << 10)
_PAUSE_MS = 10_000  # The client says where a command ends, and a speaker may hesitate within it.
_ENCODINGS = {1: "u8", 2: "s16le", 3: "s24le", 4: "s32le"}  # by the bytes in a sample
_NOT_AN_EVENT = "This port speaks Wyoming, and that is not one of its events."


class Reader(asyncio.StreamReader):
    """It checks each event's first line, since the library reads whatever lengths that states."""

    def __init__(self, max_payload_bytes: int) -> None:
        super().__init__(_MOST_JSON_BYTES)
        self._max_payload_bytes = max_payload_bytes
        self.rate_limit = RateLimit()

    async def readline(self) -> bytes:
        try:
            line = await super().readline()
            header = json.loads(line or "{}")
            data_bytes, payload_bytes = (int(header.get(key) or 0) for key in ("data_length", "payload_length"))
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise BadMessage(_NOT_AN_EVENT) from None
        if data_bytes > _MOST_JSON_BYTES or payload_bytes > self._max_payload_bytes:
            raise BadMessage(
                f"An event may have {_MOST_JSON_BYTES >> 10} KiB of data, and --max_message_bytes of audio."
            )
        self.rate_limit.charge(_EVENT_COST + (len(line) + max(data_bytes, 0)) * _JSON_BYTE_COST)
        return line

    async def event(self) -> Event:
        try:
            event = await async_read_event(self)
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except (TypeError, KeyError, AttributeError, RecursionError):
            raise BadMessage(_NOT_AN_EVENT) from None
        if event is None and self.at_eof():
            raise ConnectionResetError
        if event is None or not isinstance(event.data or {}, dict):
            raise BadMessage(_NOT_AN_EVENT)
        return replace(event, data=event.data or {})


async def send_error(writer: asyncio.StreamWriter, text: str) -> None:
    await async_write_event(Error(text).event(), writer)


class Exchange:
    """One client's events. Those that are not named here are passed over, as the protocol asks."""

    def __init__(self, client: Client, recognizer: Recognizer, endpointing: EndpointSettings, name: str) -> None:
        self._client = client
        self._recognizer = recognizer
        self._endpointing = replace(endpointing, pause_ms=_PAUSE_MS)
        self._name = name
        self._session: Optional[Session] = None  # from a command's first audio to its end
        self._format: Optional[SampleFormat] = None

    async def run(self, event: Event, reader: Reader, writer: asyncio.StreamWriter) -> None:
        """From its first event, until an exception ends it."""
        with self._client.logging_faults():
            while True:
                reply = await self._answer(event)
                if reply:
                    await async_write_event(reply, writer)
                await self._client.wait_for(reader.rate_limit)
                event = await self._next_event(reader)

    async def _next_event(self, reader: Reader) -> Event:
        """A command that is cut off gets an error and no text, since half of it may be another command."""
        client, began = self._client, time.monotonic()
        reading = asyncio.ensure_future(reader.event())
        try:
            while not (await asyncio.wait([reading], timeout=POLL_SECONDS))[0]:
                client.check_deadline()
                if client.stopping.has_begun and not self._session:
                    raise Unavailable(STOPPING)
                if time.monotonic() > began + client.settings.idle_seconds:
                    raise Unavailable(f"The connection was idle for {client.settings.idle_seconds:g} s.")
            return reading.result()
        finally:
            reading.cancel()

    async def _answer(self, event: Event) -> Optional[Event]:
        self._client.check_deadline()
        if Describe.is_type(event.type):
            return self._info().event()
        if Ping.is_type(event.type):
            return Pong(event.data.get("text")).event()
        if AudioStop.is_type(event.type):
            return await self._transcript()
        if AudioStart.is_type(event.type):
            self._session = None
        elif AudioChunk.is_type(event.type):
            await self._recognize(_sample_format(event), event.payload or b"")
        return None

    def _info(self) -> Info:
        language = self._client.settings.language
        attribution = Attribution(self._name, "")
        model = AsrModel(self._name, attribution, True, self._name, None, languages=[language] if language else [])
        return Info(asr=[AsrProgram(self._name, attribution, True, self._name, None, models=[model])])

    async def _recognize(self, format: SampleFormat, audio: bytes) -> None:
        if not self._session:
            self._session, self._format = Session(self._recognizer, self._endpointing, format), format
        if format != self._format:
            raise BadMessage("The format of the audio changed before its audio-stop.")
        session = self._session
        session.add_audio(audio)
        while session.has_work:
            await self._client.compute(session.advance, session.next_seconds)
        if session.seconds_fed > self._client.settings.max_upload_seconds:
            raise BadMessage("The audio is longer than --max_upload_seconds. Send audio-stop after each command.")

    async def _transcript(self) -> Event:
        session, self._session = self._session, None
        if not session:
            return Transcript("").event()
        await self._client.compute(session.finish, session.next_seconds)
        heard = Transcription(tuple(session.take_ended()))
        event = Transcript(heard.text).event()
        if heard.commands:  # The library's release for Python 3.7 would drop a Transcript's own context.
            event.data["context"] = command_fields(heard.segments)
        return event


def _sample_format(chunk: Event) -> SampleFormat:
    try:
        rate, width, channels = (int(chunk.data[key]) for key in ("rate", "width", "channels"))
        return checked_format(rate, channels, _ENCODINGS[width])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadMessage("An audio-chunk needs a rate, a number of channels, and a width of 1 to 4 bytes.") from None
