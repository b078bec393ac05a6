"""Copying clips, audio and all, into an SDB, a CSV with a folder of WAV files, a tar archive or one WAV file.

The layouts are those that DeepSpeech's data_set_tool gave its output.
"""

import io
import logging
import os
import re
import tarfile
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, Any, Callable, Deque, Generator, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.corpus import opus, report, sdb
from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.manifests import csv_bytes, warn_if_mark_is_lost
from deepspeech_training.corpus.tars import LISTING
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import (
    absolute,
    make_folder,
    move_all_or_none,
    names_in,
    partial_name,
    remove,
    replacing,
    write_file,
    writing,
)
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.audio.reading import MAX_RATE, MIN_RATE, resample
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.files import exists, filesystem, is_file, is_folder, open_file, read_range
from deepspeech_training.runtime.base.settings import Settings, setting

log = logging.getLogger(__name__)

Transform = Callable[[int, str, np.ndarray, int], np.ndarray]  # (index, transcript, samples, rate) to samples
SDB, CSV, TAR, WAV = "sdb", "csv", "tar", "wav"
_FORMS = {".sdb": SDB, ".csv": CSV, ".tar": TAR, ".tar.gz": TAR, ".tgz": TAR, ".wav": WAV}
_SAMPLE_NAME = re.compile(r"sample\d{8}\.wav")
_STAGING_NAME = re.compile(r"(new|old)\.\w{8}\.partial")  # A kill leaves these behind.
_TAR_FOLDER = "samples"


@dataclass(frozen=True)
class ConvertSettings(Settings):
    """The form in which `convert` writes its clips."""

    audio_type: str = setting("opus", "the coding in an SDB, by default Opus", shown="", choices=("opus", "wav"))
    bitrate: Optional[int] = setting(
        None, "bits a second of Opus in an SDB", (opus.MIN_BITRATE, opus.MAX_BITRATE), shown=0
    )
    sample_rate: int = setting(0, "resample to this rate in Hz")
    channel: Optional[int] = channel_setting()
    unlabeled: bool = setting(False, "read and write no transcripts, as for a set of noises")
    absolute_paths: bool = setting(False, "write full paths in a CSV")
    include: Tuple[str, ...] = setting((), "a further file for a tar archive; repeatable", repeats=True)
    workers: int = setting(0, "threads; by default one for each core", (0, 256))
    force: bool = setting(False, "replace DST if it is there; an input is never replaced")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_rate and not MIN_RATE <= self.sample_rate <= MAX_RATE:
            raise UserError(f"--sample-rate must be from {MIN_RATE} to {MAX_RATE}, not {self.sample_rate}.")


def convert(
    clips: ClipSet, target: str, settings: ConvertSettings, transform: Optional[Transform], inputs: Sequence[ClipSet]
) -> None:
    """Write the clips to `target`, in the form that its name ends in, and log what was written.

    No file that the `inputs` come from is ever replaced, and no other without `settings.force`.
    """
    form = check_target(target, settings, inputs)
    if form == WAV and len(clips) != 1:
        raise UserError(f"{target} can hold one clip, not {len(clips)}. Add --limit 1, or end the name in .csv.")
    audio_type = settings.audio_type if form == SDB else "wav"
    rates = np.full(len(clips), settings.sample_rate) if settings.sample_rate else clips.columns["rate"]
    if audio_type == "opus" and not settings.sample_rate:
        rates = np.take(opus.RATES, np.searchsorted(opus.RATES, rates), mode="clip")

    def encode(index: int) -> bytes:
        source, rate = clips.source(index), int(rates[index])
        unchanged = (
            not transform and source.channel < 0 and not settings.bitrate and rate == clips.columns["rate"][index]
        )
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
        if form == SDB:
            sdb.write_sdb(target, zip(audio, clips.transcripts), audio_type, not settings.unlabeled)
        elif form == CSV:
            _write_folder(target, clips, audio, settings)
        elif form == TAR:
            _write_tar(target, clips, audio, settings)
        else:
            write_file(target, next(audio))

    coding = "Opus, which is lossy (--audio-type wav is not)" if audio_type == "opus" else "16-bit WAV"
    hertz = " and ".join(map(str, np.unique(rates)))
    log.info("Wrote %s to %s, at %s Hz, as %s.", report.counted(len(clips), "clip"), target, hertz, coding)
    if ((clips.columns["channels"] > 1) & (clips.columns["channel"] < 0)).any():
        log.info("Clips with several channels were mixed to mono.")
    if form == SDB and any(clips.columns["speaker"]):
        log.info("An SDB has no place for speakers, so that column was left out.")
    if form == SDB and not settings.unlabeled:
        warn_if_mark_is_lost(target, clips)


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


def _sample_name(index: int) -> str:
    return f"sample{index:08d}.wav"


def _folder_of(target: str) -> str:
    return target[: -len(".csv")]


def form_of(target: str) -> str:
    name = os.path.basename(target).lower()
    for extension, form in _FORMS.items():
        if name.endswith(extension) and name[: -len(extension)].strip("."):
            return form
    raise UserError(f"Cannot tell what to write from the name {target}. End it in {', '.join(_FORMS)}.")


def check_target(target: str, settings: ConvertSettings, inputs: Sequence[ClipSet] = ()) -> str:
    """The target's form. Raises UserError if writing it would harm an input or, without `force`, any file at all."""
    form = form_of(target)
    _check_included(settings.include, form)
    if is_folder(target):
        raise UserError(f"{target} is a folder. Name a file to write.")
    replaced = [target] if exists(target) else []
    if form == CSV:
        folder = _folder_of(target)
        names = [name for name in names_in(folder) if not _STAGING_NAME.fullmatch(name)]
        if is_file(folder) or not all(map(_SAMPLE_NAME.fullmatch, names)):
            raise UserError(f"The audio of {target} would go into {folder}, which holds other things. Use a new name.")
        replaced += [f"{folder}/{name}" for name in names]
    if replaced and not settings.force:
        raise UserError(f"{replaced[0]} is already there. Choose another target, or add --force to replace it.")
    if replaced:
        read = (each.columns[column] for each in inputs for column in ("path", "manifest"))
        real_paths = set(map(os.path.realpath, set(settings.include).union(*read)))
        clashes = [path for path in replaced if os.path.realpath(path) in real_paths]
        if clashes:
            raise UserError(f"Writing {target} would replace {clashes[0]}, which is an input. Choose another target.")
    return form


def _check_included(include: Sequence[str], form: str) -> None:
    if include and form != TAR:
        raise UserError("--include needs a .tar, .tar.gz or .tgz target.")
    taken = {_TAR_FOLDER, LISTING}
    for path in include:
        if not is_file(path):
            raise UserError(f"--include {path} is not a file.")
        if os.path.basename(path) in taken:
            raise UserError(f"--include {path}: the archive already has a {os.path.basename(path)}. Rename it.")
        taken.add(os.path.basename(path))


def _listing(folder: str, sizes: Sequence[int], clips: ClipSet, settings: ConvertSettings) -> bytes:
    names = (f"{folder}/{_sample_name(index)}" for index in range(len(sizes)))
    texts = {} if settings.unlabeled else {"transcript": clips.transcripts}
    columns = {"wav_filename": names, "wav_filesize": sizes, **texts, **clips.optional_columns}
    return csv_bytes(zip(*columns.values()), list(columns), "strict")


def _write_folder(target: str, clips: ClipSet, audio: Iterable[bytes], settings: ConvertSettings) -> None:
    """A CSV, and its audio in a folder of the same name. An earlier set is kept until the new one is in place."""
    folder = _folder_of(target)
    old_names = _samples_in(folder)
    # These are inside the folder, which may be a link to another disk.
    new = partial_name(f"{folder}/new") if old_names else folder
    old = partial_name(f"{folder}/old")
    new_listing, old_listing = partial_name(target), partial_name(target)
    try:
        sizes = _write_samples(new, audio)
        listed_folder = absolute(folder) if settings.absolute_paths else os.path.basename(folder)
        write_file(new_listing, _listing(listed_folder, sizes, clips, settings))
        # There is no CSV while the audio changes, so that no kill can leave transcripts beside other clips.
        moves = [(target, old_listing)] if exists(target) else []
        if old_names:
            make_folder(old)
            moves += [(f"{folder}/{name}", f"{old}/{name}") for name in old_names]
            moves += [(f"{new}/{name}", f"{folder}/{name}") for name in _samples_in(new)]
        move_all_or_none([*moves, (new_listing, target)])
    except BaseException:
        _discard(new, new_listing)
        _remove_if_empty(old)  # It is not, if the earlier set could not be moved back.
        raise
    _remove_if_empty(new)
    _discard(old, old_listing)


def _samples_in(folder: str) -> List[str]:
    return list(filter(_SAMPLE_NAME.fullmatch, names_in(folder)))


def _write_samples(folder: str, audio: Iterable[bytes]) -> List[int]:
    """Returns their sizes."""
    make_folder(folder)
    sizes = []
    for index, content in enumerate(audio):
        with writing(f"{folder}/{_sample_name(index)}") as file:
            file.write(content)
        sizes.append(len(content))
    return sizes


def _discard(folder: str, listing: str) -> None:
    for path in [listing, *(f"{folder}/{name}" for name in _samples_in(folder))]:
        with suppress(OSError):
            remove(path)
    _remove_if_empty(folder)


def _remove_if_empty(folder: str) -> None:
    system, inner = filesystem(folder)
    if not names_in(folder):  # HDFS's `rmdir` would take the files too.
        with suppress(OSError):
            system.rmdir(inner)


def _write_tar(target: str, clips: ClipSet, audio: Iterable[bytes], settings: ConvertSettings) -> None:
    """`samples.csv`, its audio under `samples/`, and the included files beside them."""
    mode: Any = "w|" if target.lower().endswith(".tar") else "w|gz"
    with replacing(target) as file, tarfile.open(os.path.basename(target), mode, file) as archive:

        def add(name: str, content: IO[bytes]) -> int:
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = content.seek(0, io.SEEK_END), int(time.time())
            content.seek(0)
            archive.addfile(entry, content)
            return entry.size

        sizes = [add(f"{_TAR_FOLDER}/{_sample_name(index)}", io.BytesIO(wav)) for index, wav in enumerate(audio)]
        add(LISTING, io.BytesIO(_listing(_TAR_FOLDER, sizes, clips, settings)))
        for path in settings.include:
            with open_file(path) as content:
                add(os.path.basename(path), content)
