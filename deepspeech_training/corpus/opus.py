"""SDB's container of raw Opus packets.

libsndfile has an Opus codec but speaks only Ogg, so packets are put into Ogg pages to decode them, and taken out of
Ogg pages after encoding. That spares users a system libopus.
"""

import io
import itertools
import struct
from typing import Iterator, List, Optional

import numpy as np
import soundfile

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.faults import EMPTY, TOO_LONG, UNDECODABLE, AudioError
from deepspeech_training.runtime.audio.ogg_pages import FIRST_PAGE, LAST_PAGE, OPUS_GRANULE_RATE, PAGE, with_checksum
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS, Recording, decode, resample

RATES = (8000, 12000, 16000, 24000, 48000)
MIN_BITRATE, MAX_BITRATE = 6000, 256000

_HEADER = struct.Struct(">IIBB")  # Bytes of PCM, rate, channels, bytes to a sample.
# The length of a frame at 48 kHz for each configuration in a packet's first byte (RFC 6716, section 3.1).
_FRAME_LENGTHS = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


def opus_round_trip(samples: np.ndarray, sample_rate: int, bitrate: int) -> np.ndarray:
    """The samples as they sound after Opus at `bitrate` bit/s, with their length and timing unchanged."""
    rate = next((rate for rate in RATES if rate >= sample_rate), RATES[-1])
    coded = _encode_ogg(resample(samples, sample_rate, rate), rate, bitrate)
    result = resample(decode(coded, "Opus audio").samples, rate, sample_rate)[: len(samples)]
    return np.pad(result, (0, len(samples) - len(result)))


def encode_opus(samples: np.ndarray, sample_rate: int, bitrate: Optional[int] = None) -> bytes:
    """Mono samples in SDB's Opus container. As in DeepSpeech's, the codec's delay of 6.5 ms stays in."""
    if sample_rate not in RATES:
        raise UserError(f"Opus cannot store {sample_rate} Hz audio. Choose one of {RATES}, or store WAV.")
    packet_samples = sample_rate * 60 // 1000
    padded = np.pad(samples, (0, -len(samples) % packet_samples))
    frames = list(_ogg_packets(_encode_ogg(padded, sample_rate, bitrate)))[2:]
    frames = frames[: len(padded) * 50 // sample_rate]
    packets = (packet for index in range(0, len(frames), 3) for packet in _join_frames(frames[index : index + 3]))
    header = _HEADER.pack(2 * len(samples), sample_rate, 1, 2)
    return header + b"".join(struct.pack(">H", len(packet)) + packet for packet in packets)


def decode_opus(content: bytes, name: str, channel: Optional[int] = None) -> Recording:
    """Decode SDB's Opus container. Raises AudioError."""
    pcm_bytes, rate, channels, width = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size, b"\0"))
    if rate not in RATES or channels not in (1, 2) or width != 2:
        raise AudioError(name, UNDECODABLE, "its Opus header is damaged")
    stated = pcm_bytes // (channels * width)
    if stated > MAX_CLIP_SECONDS * rate:
        raise AudioError(name, TOO_LONG, f"over the limit of {MAX_CLIP_SECONDS:g} s for any clip; cut it into pieces")
    packets: List[bytes] = []
    ends: List[int] = []
    position, granule = _HEADER.size, 0
    while granule < stated * (OPUS_GRANULE_RATE // rate) and position + 2 < len(content):
        length = int.from_bytes(content[position : position + 2], "big")
        packet = content[position + 2 : position + 2 + length]
        if len(packet) < length:
            break
        if not 0 < length < 255 * 255 or not _packet_length(packet):
            raise AudioError(name, UNDECODABLE, f"its Opus packet {len(packets)} is damaged")
        position, granule = position + 2 + length, granule + _packet_length(packet)
        packets.append(packet)
        ends.append(granule)
    if not packets:
        raise AudioError(name, EMPTY, "it has a header and no samples")
    samples = decode(_frame_as_ogg(packets, ends, rate, channels), name, channel=channel).samples[:stated]
    shortfall = f"its header promises {stated / rate:.2f} s, and {len(samples) / rate:.2f} s are there"
    return Recording(samples, rate, channels, shortfall if len(samples) < stated else "")


def _encode_ogg(samples: np.ndarray, sample_rate: int, bitrate: Optional[int]) -> bytes:
    # libsndfile maps its compression level linearly onto this range of bit rates.
    level = None
    if bitrate:
        level = float(np.clip((MAX_BITRATE - bitrate) / (MAX_BITRATE - MIN_BITRATE), 0.0, 1.0))
    file = io.BytesIO()
    soundfile.write(file, np.clip(samples, -1, 1), sample_rate, "OPUS", format="OGG", compression_level=level)
    return file.getvalue()


def _packet_length(packet: bytes) -> int:
    """How many samples a packet holds at 48 kHz; 0 if it is not valid."""
    code = packet[0] & 3
    frames = (1, 2, 2)[code] if code < 3 else packet[1] & 63 if len(packet) > 1 else 0
    length = frames * _FRAME_LENGTHS[packet[0] >> 3]
    return length if length <= 5760 else 0


def _join_frames(frames: List[bytes]) -> Iterator[bytes]:
    """Join libsndfile's 20 ms packets into DeepSpeech's of 60 ms. Frames of different modes cannot share one."""
    for first_byte, group in itertools.groupby(frames, key=lambda frame: frame[0]):
        run = list(group)
        if len(run) == 1 or first_byte & 3:
            yield from run
            continue
        sizes = [len(frame) - 1 for frame in run[:-1]]
        lengths = b"".join(bytes([size] if size < 252 else [252 + size % 4, (size - 252) // 4]) for size in sizes)
        yield bytes([first_byte | 3, 0x80 | len(run)]) + lengths + b"".join(frame[1:] for frame in run)


def _ogg_packets(stream: bytes) -> Iterator[bytes]:
    position, packet = 0, b""
    while position < len(stream):
        table_start = position + PAGE.size
        position = table_start + stream[table_start - 1]
        for size in stream[table_start:position]:
            packet += stream[position : position + size]
            position += size
            if size < 255:
                yield packet
                packet = b""


def _frame_as_ogg(packets: List[bytes], ends: List[int], rate: int, channels: int) -> bytes:
    """An Ogg Opus stream (RFC 7845) with one packet to a page and nothing skipped at its start."""
    head = struct.pack("<8sBBHIhB", b"OpusHead", 1, channels, 0, rate, 0, 0)
    tags = b"OpusTags" + bytes(8)
    pages = []
    for number, (packet, granule) in enumerate(zip([head, tags, *packets], [0, 0, *ends])):
        flags = FIRST_PAGE if number == 0 else LAST_PAGE if number == len(packets) + 1 else 0
        segments = b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255])
        page = PAGE.pack(b"OggS", 0, flags, granule, 1, number, 0, len(segments)) + segments + packet
        pages.append(with_checksum(page))
    return b"".join(pages)
