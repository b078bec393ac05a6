"""Copying clips, audio and all, into an SDB, a CSV with a folder of WAV files, a tar archive or one WAV file."""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Callable, Deque, Generator, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.data import convert_targets as targets
from deepspeech_training.data import opus, report, sdb
from deepspeech_training.data.clips import ClipSet
from deepspeech_training.data.measure import measure
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import absolute, replacing
from deepspeech_training.runtime.audio.reading import EXTENSIONS, MAX_RATE, MIN_RATE, resample
from deepspeech_training.runtime.cores import usable_cores
from deepspeech_training.runtime.files import read_range

log = logging.getLogger(__name__)

Transform = Callable[[int, str, np.ndarray, int], np.ndarray]  # (index, transcript, samples, rate) to samples


@dataclass(frozen=True)
class ConvertSettings:
    """The form in which `convert` writes its clips."""

    audio_type: str = "opus"  # in an SDB; the other targets hold WAV
    bitrate: Optional[int] = None
    sample_rate: int = 0  # 0 keeps each clip's own
    labelled: bool = True
    absolute_paths: bool = False
    include: Tuple[str, ...] = ()
    force: bool = False
    workers: int = 0  # threads; 0 for one on each core

    def __post_init__(self) -> None:
        if self.bitrate is not None and not opus.MIN_BITRATE <= self.bitrate <= opus.MAX_BITRATE:
            raise UserError(f"--bitrate must be from {opus.MIN_BITRATE} to {opus.MAX_BITRATE}, not {self.bitrate}.")
        if self.sample_rate and not MIN_RATE <= self.sample_rate <= MAX_RATE:
            raise UserError(f"--sample-rate must be from {MIN_RATE} to {MAX_RATE}, not {self.sample_rate}.")
        if not 0 <= self.workers <= 256:
            raise UserError(f"--workers must be from 1 to 256, not {self.workers}.")


def is_audio_file(path: str) -> bool:
    return path.lower().endswith(EXTENSIONS)


def read_sources(paths: Sequence[str], labelled: bool) -> ClipSet:
    """The readable clips of manifests and of bare audio files, shortest first."""
    parts = []
    for path in paths:
        if not is_audio_file(path):
            parts.append(read_clips([path], labelled))
            continue
        if labelled:
            raise UserError(f"{path} is audio with no transcript. Add --unlabeled, or list it in a manifest.")
        clip, faults = measure(ClipSet(path, path=[absolute(path)], manifest=path))
        if not clip.durations[0]:
            raise UserError(f"{path}: {faults[0].kind}: {faults[0].reason}")
        parts.append(clip)
    return ClipSet.concatenate(",".join(paths), parts).shortest_first()


def convert(
    clips: ClipSet,
    target: str,
    settings: ConvertSettings,
    transform: Optional[Transform] = None,
    inputs: Sequence[ClipSet] = (),
) -> None:
    """Write the clips to `target`, in the form that its name ends in, and log what was written.

    No file that `clips` or `inputs` come from is ever replaced, and no other without `settings.force`.
    """
    form = targets.check_target(target, settings.force, settings.include, [clips, *inputs])
    if form == targets.WAV and len(clips) != 1:
        raise UserError(f"{target} can hold one clip, not {len(clips)}. Add --limit 1, or end the name in .csv.")
    audio_type = settings.audio_type if form == targets.SDB else "wav"
    rates = np.full(len(clips), settings.sample_rate) if settings.sample_rate else clips.columns["rate"]
    if audio_type == "opus" and not settings.sample_rate:
        rates = np.take(opus.RATES, np.searchsorted(opus.RATES, rates), mode="clip")

    def encode(index: int) -> bytes:
        source, rate = clips.source(index), int(rates[index])
        unchanged = not transform and not settings.bitrate and rate == clips.columns["rate"][index]
        if source.opus and audio_type == "opus" and unchanged:
            return read_range(source.path, source.position, source.size)  # encoding it again would lose more
        recording = source.decode()
        if recording.truncation:
            log.warning("%s is copied as it is, though cut short: %s.", source.id, recording.truncation)
        samples = resample(recording.samples, recording.rate, rate)
        if transform:
            samples = transform(index, clips.transcripts[index], samples, rate)
        return sdb.encode_audio(samples, rate, audio_type, settings.bitrate)

    with closing(_in_parallel(encode, len(clips), settings.workers or min(usable_cores(), 16))) as audio:
        if form == targets.SDB:
            sdb.write_sdb(target, zip(audio, clips.transcripts), audio_type, settings.labelled)
        elif form == targets.CSV:
            targets.write_folder(target, clips, audio, settings.labelled, settings.absolute_paths)
        elif form == targets.TAR:
            targets.write_tar(target, clips, audio, settings.labelled, settings.include)
        else:
            with replacing(target) as file:
                file.write(next(audio))

    coding = "Opus, which is lossy (--audio-type wav is not)" if audio_type == "opus" else "16-bit WAV"
    hertz = " and ".join(map(str, np.unique(rates)))
    log.info("Wrote %s to %s, at %s Hz, as %s.", report.counted(len(clips), "clip"), target, hertz, coding)
    if (clips.columns["channels"] > 1).any():
        log.info("Clips with several channels were mixed to mono.")
    if form == targets.SDB and any(clips.columns["speaker"]):
        log.info("An SDB has no place for speakers, so that column was left out.")


def _in_parallel(encode: Callable[[int], bytes], count: int, workers: int) -> Generator[bytes, None, None]:
    """Results in order, with only a few waiting at a time, so that memory does not grow with the set."""
    pending: Deque[Future] = deque()
    with counting("Converting", count) as progress, ThreadPoolExecutor(workers) as pool:
        for index in range(count):
            progress.update()
            pending.append(pool.submit(encode, index))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
