"""Writing each utterance as a 16 kHz mono WAV file, once."""

import logging
import math
import os
import re
import threading
import unicodedata
from typing import Dict, Iterator, NamedTuple, Optional, Sequence, Tuple, Union

import numpy as np

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.io.storage import digest, write_file
from deepspeech_training.runtime.audio.faults import MISSING, TOO_LONG, TRUNCATED, AudioError
from deepspeech_training.runtime.audio.reading import audio_info, decode, read_blocks, resample, wav_bytes

log = logging.getLogger(__name__)

# A last cue often stays on screen a moment after the sound has ended.
MAX_OVERHANG_SECONDS = 1.0
_LONGEST_NAME_BYTES = 180  # File systems allow 255, and a clip's times and a partial file's ending are added.


class Utterance(NamedTuple):
    """A transcript, where its speech is, and the clip to make of that."""

    origin: str  # "file:line", for messages
    audio: str
    wav: str  # the file to write
    transcript: str
    speaker: str = ""
    span: Optional[Tuple[float, float]] = None  # seconds into `audio`; the end may be infinite
    channel: Optional[int] = None  # from 0; None mixes them all
    content: Optional[bytes] = None  # the audio itself, where it has no file; `audio` then only tells it from others
    labelled_by: str = ""  # model:NAME, if the transcript is a model's and nobody has corrected it


class Written(NamedTuple):
    """A clip that is on disk."""

    wav: str
    seconds: float
    is_new: bool


Outcome = Union[Written, AudioError]


def comparable(name: str) -> str:
    """A file's name as it may have come through another system."""
    return unicodedata.normalize("NFC", name).lower()


def file_name(text: str) -> str:
    """Text from a corpus as one harmless part of a path. Different texts give different names."""
    name = re.sub(r'^\.|[\x00-\x1f%/\\:*?"<>|]', lambda match: f"%{ord(match[0]):02X}", text)
    encoded = name.encode("utf-8", "surrogatepass")
    if len(encoded) <= _LONGEST_NAME_BYTES:
        return name
    ending = f"%~{digest(text)[:12]}"  # No shorter name has "%~".
    return encoded[: _LONGEST_NAME_BYTES - len(ending)].decode("utf-8", "ignore") + ending


def write_recording(
    utterances: Sequence[Utterance], max_seconds: float, stop: Optional[threading.Event] = None
) -> Dict[str, Outcome]:
    """Write the utterances of one channel of one file, which is decoded once at most. Gives each outcome by `wav`.

    Once `stop` is set, no more clips are cut.
    """
    audio, channel = utterances[0].audio, utterances[0].channel
    if utterances[0].content is not None:
        wav = utterances[0].wav  # named by the content
        seconds = _seconds_if_ready(wav)
        return {wav: Written(wav, seconds, is_new=False) if seconds else _convert(utterances[0], wav, max_seconds)}
    if not os.path.isfile(audio):
        return {utterance.wav: AudioError(audio, MISSING, "no such file") for utterance in utterances}
    outcomes = _spans_past_damage(utterances)  # even those that an earlier run has written
    spans = {}
    for utterance in utterances:
        wav = utterance.wav
        if wav in outcomes:
            continue
        if utterance.span is None and os.path.exists(wav) and not _seconds_if_ready(wav):
            wav = f"{os.path.splitext(wav)[0]}.16k.wav"  # no import wrote that file, so it is an original
        seconds = _seconds_if_ready(wav) if wav == audio or _is_newer(wav, audio) else 0
        if seconds:
            outcomes[utterance.wav] = Written(wav, seconds, is_new=False)
        elif utterance.span is None:
            outcomes[utterance.wav] = _convert(utterance, wav, max_seconds)
        elif max_seconds < utterance.span[1] - utterance.span[0] < math.inf:
            outcomes[wav] = _too_long(audio, max_seconds)
        else:
            spans[wav] = utterance.span
    try:
        for wav, outcome in _cut(audio, spans, max_seconds, channel):
            outcomes[wav] = outcome
            if stop and stop.is_set():
                break
    except AudioError as error:
        outcomes = {**dict.fromkeys(spans, error), **outcomes}
    return outcomes


def _spans_past_damage(utterances: Sequence[Utterance]) -> Dict[str, Outcome]:
    """The errors of the spans that reach past a cut or a hole, where the audio is not what their times say."""
    audio = utterances[0].audio
    ends = {utterance.wav: utterance.span[1] for utterance in utterances if utterance.span}
    try:
        damage = audio_info(audio).damage if ends else None
    except AudioError as error:
        return dict.fromkeys(ends, error)
    if not damage:
        return {}
    seconds = damage.intact_seconds
    log.warning("%s: %s: %s. Only its first %.1f s are used.", audio, TRUNCATED, damage.reason, seconds)
    return {wav: AudioError(audio, TRUNCATED, damage.reason) for wav, end in ends.items() if end > seconds}


def _is_newer(wav: str, audio: str) -> bool:
    # The change time also gives away a recording replaced by an older file.
    return os.path.exists(wav) and os.stat(wav).st_mtime_ns >= os.stat(audio).st_ctime_ns


def _seconds_if_ready(wav: str) -> float:
    try:
        info = audio_info(wav)
    except AudioError:
        return 0
    is_ready = (info.format, info.subtype, info.channels, info.rate) == ("WAV", "PCM_16", 1, SAMPLE_RATE)
    return info.seconds if is_ready and not info.damage else 0


def _too_long(audio: str, max_seconds: float) -> AudioError:
    return AudioError(audio, TOO_LONG, f"over --max_seconds, which is {max_seconds:g}")


def _write(wav: str, samples: np.ndarray) -> Written:
    write_file(wav, wav_bytes(samples, SAMPLE_RATE))
    return Written(wav, len(samples) / SAMPLE_RATE, is_new=True)


def _convert(utterance: Utterance, wav: str, max_seconds: float) -> Outcome:
    audio = utterance.audio
    try:
        recording = decode(utterance.content or audio, audio, max_seconds=max_seconds, channel=utterance.channel)
    except AudioError as error:
        return _too_long(audio, max_seconds) if error.kind == TOO_LONG else error
    if recording.truncation:
        return AudioError(audio, TRUNCATED, recording.truncation)
    return _write(wav, resample(recording.samples, recording.rate, SAMPLE_RATE))


def _refuse(audio: str, truncation: str) -> None:
    raise AudioError(audio, TRUNCATED, truncation)


def _cut(
    audio: str, spans: Dict[str, Tuple[float, float]], max_seconds: float, channel: Optional[int]
) -> Iterator[Tuple[str, Outcome]]:
    """One pass over a recording of any length, holding one clip and one block. Seeking in an MP3 would rescan it."""
    blocks = read_blocks(audio, SAMPLE_RATE, on_damage=_refuse, stop_at_hole=True, channel=channel)
    held, position = np.zeros(0, np.float32), 0  # `held` ends at sample `position`
    for wav, (start, end) in sorted(spans.items(), key=lambda item: item[1]):
        first, last = round(start * SAMPLE_RATE), round(min(end, start + max_seconds + 1) * SAMPLE_RATE)
        while position < last:
            block = next(blocks, None)
            if block is None:
                break
            position += len(block)
            held = np.concatenate([held, block])
            held = held[max(0, len(held) - (position - first)) :]
        samples = held[len(held) - (position - first) :][: last - first]
        ending = position / SAMPLE_RATE
        if not len(samples) or MAX_OVERHANG_SECONDS < end - ending < math.inf:
            yield wav, AudioError(audio, TRUNCATED, f"it has no audio from {start:g} to {end:g} s")
        elif len(samples) > max_seconds * SAMPLE_RATE + 1:
            yield wav, _too_long(audio, max_seconds)
        else:
            yield wav, _write(wav, samples)
