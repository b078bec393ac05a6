"""From a file, a folder or a catalog to the recordings to transcribe and the files to write. No audio is read."""

import json
import logging
import os
import unicodedata
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.corpus.drafts import COPY_TAG
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import comparable
from deepspeech_training.importers.tiers import MAX_FILE_BYTES
from deepspeech_training.io.progress import some_of
from deepspeech_training.io.storage import check_destinations, names_in
from deepspeech_training.runtime.audio.reading import EXTENSIONS
from deepspeech_training.runtime.base.files import (
    exists,
    filesystem,
    is_file,
    is_folder,
    is_remote,
    read_file,
    read_text,
)
from deepspeech_training.runtime.formats import FORMAT_NAMES, OF_A_RECORDING, format_of
from deepspeech_training.transcription.elan import SegmentedElanFile, linked_recordings
from deepspeech_training.transcription.outputs import is_a_persons
from deepspeech_training.transcription.praat import SegmentedTextGrid
from deepspeech_training.transcription.segmented import Filling
from deepspeech_training.transcription.settings import FileSettings

log = logging.getLogger(__name__)

_MANIFESTS = (".csv", ".tsv", ".json", ".jsonl", ".sdb")
_SEGMENTED = {"eaf": SegmentedElanFile, "textgrid": SegmentedTextGrid}
_NEVER_REPLACED = "--force replaces only a draft that is as `transcribe` wrote it, and a person may have worked on"


class Task(NamedTuple):
    """One recording to transcribe, and the files to write for it."""

    origin: str  # for messages
    audio: str
    outputs: Dict[str, str]  # a path for each format
    filling: Optional[Filling] = None  # if the one output is a copy of a person's file


def plan_tasks(settings: FileSettings, other_inputs: Sequence[str] = ()) -> List[Task]:
    """What is still to do. Every path is checked here, before a model is loaded."""
    source = settings.source
    if not exists(source):
        raise UserError(f"There is no file or folder {source}. Give audio, a folder or a .catalog as --src.")
    if not (is_remote(source) or os.path.isfile(source) or os.path.isdir(source)):
        raise UserError(f"--src {source} is a pipe or a device. To read it, use: --src - < {source}")
    if source.lower().endswith(_MANIFESTS):
        raise UserError(
            f"--src takes audio, a folder or a .catalog, and {source} is named as a manifest is. "
            "For a manifest's transcripts: evaluate.py --test_files MANIFEST --test_output_file RESULTS.json"
        )
    kind = "folder" if is_folder(source) else "catalog" if source.lower().endswith(".catalog") else "file"
    if settings.destination and kind != "file":
        advice = "Use --output_dir." if kind == "folder" else 'Each entry\'s "tlog" says where its result goes.'
        raise UserError(f"--dst names one file, but --src {source} is a {kind}. {advice}")
    if settings.recursive and kind != "folder":
        log.warning("--recursive has no effect: %s is not a folder.", source)
    if kind == "file" and format_of(source) in _SEGMENTED:
        kind = "segmented"
    elif settings.tiers or settings.tier_sources or settings.recording:
        raise UserError("--tier, --tier_source and --recording are for filling an .eaf or a .TextGrid, given as --src.")
    plans = {"segmented": _filling_tasks, "folder": _folder_tasks, "catalog": _catalog_tasks, "file": _file_tasks}
    tasks = list(plans[kind](settings))
    outputs = ((path, task.origin) for task in tasks for path in task.outputs.values())
    check_destinations(outputs, [source, *other_inputs, *(task.audio for task in tasks)])
    if settings.force:
        return _replaceable(tasks, refuse=kind in ("file", "segmented"))
    return _unfinished(tasks, refuse=kind == "catalog" and not settings.resume)


def plan_live_outputs(settings: FileSettings, other_inputs: Sequence[str] = ()) -> Tuple[str, Dict[str, str]]:
    """The format of standard output, and a path for each format that goes to a file."""
    if settings.output_dir or (len(set(settings.formats)) > 1 and not settings.destination):
        reason = "--output_dir needs a recording's name" if settings.output_dir else "Standard output takes one format"
        raise UserError(f"{reason}. For live audio, name a file with --dst; other formats go beside it.")
    for name in {*settings.formats, format_of(settings.destination)} & set(OF_A_RECORDING):
        raise UserError(f"A .{OF_A_RECORDING[name]} names its recording, and live audio has none. Record it first.")
    if not settings.destination:
        return (settings.formats or ("txt",))[0], {}
    outputs = _destination_outputs(settings, default_format="txt")
    check_destinations(((path, "--dst") for path in outputs.values()), other_inputs)
    present = [path for path in outputs.values() if exists(path)]
    if present and not settings.force:
        raise UserError(f"Already there: {some_of(present)}\nGive --dst another name, or add --force to replace.")
    _replaceable([Task("--dst", settings.source, outputs)], refuse=True)
    return "txt", outputs


def _outputs(stem: str, settings: FileSettings) -> Dict[str, str]:
    return {name: f"{stem}.{OF_A_RECORDING.get(name, name)}" for name in settings.formats or ("tlog",)}


def _named_outputs(path: str, name: str, settings: FileSettings) -> Dict[str, str]:
    """`path` itself gets the format `name`; other formats go beside it."""
    outputs = _outputs(os.path.splitext(path)[0], settings) if settings.formats else {name: path}
    return {each: path if each == name else beside for each, beside in outputs.items()}


def _destination_outputs(settings: FileSettings, default_format: str) -> Dict[str, str]:
    destination, formats = settings.destination, settings.formats
    extension = format_of(destination)
    if extension and extension not in FORMAT_NAMES and not formats:
        known = ", ".join(f".{OF_A_RECORDING.get(name, name)}" for name in FORMAT_NAMES)
        raise UserError(
            f"--dst ends in .{extension}, which is none of {known}. Change it, or name the format with --output_format."
        )
    is_tlog = extension == "json" and formats[:1] == ("tlog",)  # a .tlog is JSON
    if formats and extension in FORMAT_NAMES and extension not in formats and not is_tlog:
        raise UserError(f"--dst ends in .{extension}, but --output_format is {','.join(formats)}. Change one of them.")
    name = extension if extension in (formats or FORMAT_NAMES) else formats[0] if formats else default_format
    return _named_outputs(destination, name, settings)


def _file_tasks(settings: FileSettings) -> Iterator[Task]:
    source = settings.source
    if settings.destination:
        yield Task("--dst", source, _destination_outputs(settings, default_format="tlog"))
        return
    stem = os.path.splitext(source)[0]
    stem = os.path.join(settings.output_dir, os.path.basename(stem)) if settings.output_dir else stem
    yield Task(source, source, _outputs(stem, settings))


def _filling_tasks(settings: FileSettings) -> Iterator[Task]:
    source, name = settings.source, format_of(settings.source)
    stem, extension = os.path.splitext(source)
    stem = os.path.join(settings.output_dir, os.path.basename(stem)) if settings.output_dir else stem
    copy = settings.destination or f"{stem}{COPY_TAG}{extension}"
    if {format_of(copy), *settings.formats} != {name}:
        raise UserError(f"{source} is filled in a copy, which is a {extension} too. For other formats, give the audio.")
    content = read_file(source, "annotations", MAX_FILE_BYTES)
    linked = linked_recordings(content, source) if name == "eaf" else []
    recordings = [settings.recording] if settings.recording else _recordings_of(source, linked)
    if not recordings or not is_file(recordings[0]):
        missing = settings.recording or f"recording that {source} links, or that has its name and lies beside it"
        raise UserError(f"There is no {missing}. Give the audio file as --recording.")
    filling = Filling(_SEGMENTED[name](content, source, recordings), settings.tiers)
    yield Task("--dst" if settings.destination else source, recordings[0], {name: copy}, filling)


def _recordings_of(path: str, linked: List[str]) -> List[str]:
    """As in `import`, one of its name beside it beats a lone link, which a file that was a template still has."""
    folder, stem = os.path.dirname(path), comparable(os.path.splitext(os.path.basename(path))[0])
    names = {comparable(name): name for name in names_in(folder or ".")}
    wanted = (each + extension for each in (stem, stem.replace(COPY_TAG, "")) for extension in EXTENSIONS)
    namesakes = [os.path.join(folder, names[name]) for name in wanted if name in names]
    return linked if len(linked) > 1 else namesakes[:1] or linked


def _listing(folder: str, recursive: bool) -> List[str]:
    """Paths within the folder, without hidden ones, such as the ._ files that macOS leaves."""
    system, root = filesystem(folder)
    walk = system.walk(root) if is_remote(folder) else os.walk(root)
    paths = []
    for parent, folders, files in walk:
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        paths += [os.path.relpath(os.path.join(parent, name), root) for name in files if not name.startswith(".")]
    return paths


def _folder_tasks(settings: FileSettings) -> Iterator[Task]:
    folder = settings.source
    for path in recordings_in(folder, settings.recursive):
        stem = os.path.splitext(path[len(os.path.join(folder, "")) :])[0]
        yield Task(path, path, _outputs(os.path.join(settings.output_dir or folder, stem), settings))


def recordings_in(folder: str, recursive: bool) -> List[str]:
    names = [os.path.splitext(path) for path in _listing(folder, recursive)]
    audio = [(stem, extension) for stem, extension in names if extension.lower() in EXTENSIONS]
    if not audio:
        deeper = "" if recursive else " To look in its subfolders, add --recursive."
        raise UserError(f"{folder} holds no audio ({', '.join(EXTENSIONS)}).{deeper}")
    chosen: Dict[str, str] = {}
    # Of files that differ only in their extension, the first is taken: importers leave a WAV beside each MP3.
    for stem, extension in sorted(audio, key=lambda name: (name[0], EXTENSIONS.index(name[1].lower()), name[1])):
        chosen.setdefault(stem, extension)
    twins = [f"{stem}{extension} (for {stem}{chosen[stem]})" for stem, extension in audio if chosen[stem] != extension]
    if twins:
        log.warning("Passed over, as another audio file has the same name: %s", some_of(sorted(twins)))
    return [os.path.join(folder, stem + extension) for stem, extension in chosen.items()]


def _catalog_tasks(settings: FileSettings) -> Iterator[Task]:
    if settings.output_dir:
        raise UserError(f'--output_dir is not for a catalog: each "tlog" in {settings.source} says where to write.')
    entries = read_catalog(settings.source)
    missing = [f"{entry.audio} ({entry.origin})" for entry in entries if not exists(entry.audio)]
    if missing:
        raise UserError(f"This audio does not exist: {some_of(missing)}\nPaths are relative to the catalog's folder.")
    for origin, audio, tlog in entries:
        if not tlog:
            raise UserError(f'{origin} has no "tlog", the path to write its result to.')
        yield Task(origin, audio, _named_outputs(tlog, "tlog", settings))


def _unfinished(tasks: List[Task], refuse: bool) -> List[Task]:
    present = [path for task in tasks for path in task.outputs.values() if exists(path)]
    if present and refuse:
        raise UserError(f"Already there: {some_of(present)}\nAdd --force to replace them, or --resume to keep them.")
    if present:
        log.warning("Already there, and kept unless you add --force: %s", some_of(present))
    return _without(tasks, present)


def _replaceable(tasks: List[Task], refuse: bool) -> List[Task]:
    outputs = ((path, name, bool(task.filling)) for task in tasks for name, path in task.outputs.items())
    kept = [path for path, name, is_copy in outputs if exists(path) and is_a_persons(path, name, is_copy)]
    if kept and refuse:
        raise UserError(f"{_NEVER_REPLACED} {some_of(kept)}. Give --dst another name, or move that away.")
    if kept:
        log.warning("%s these, which are kept: %s", _NEVER_REPLACED, some_of(kept))
    return _without(tasks, kept)


def _without(tasks: List[Task], paths: List[str]) -> List[Task]:
    kept = set(paths)
    left = (
        task._replace(outputs={name: path for name, path in task.outputs.items() if path not in kept}) for task in tasks
    )
    return [task for task in left if task.outputs]


_FORM = 'A catalog is a JSON array such as [{"audio": "a.wav", "tlog": "a.tlog"}].'
_MOST_BYTES = 256 << 20


class CatalogEntry(NamedTuple):
    """One recording of a `.catalog`, which is a JSON array of objects with the paths `audio` and `tlog`."""

    origin: str
    audio: str
    tlog: str  # empty if the entry has none


def read_catalog(path: str) -> List[CatalogEntry]:
    try:
        entries = json.loads(read_text(path, "a catalog", _MOST_BYTES))
    except json.JSONDecodeError as error:
        advice = "Write paths with /, or with each \\ doubled." if "escape" in error.msg else _FORM
        raise UserError(f"{path}:{error.lineno}:{error.colno} is not JSON: {error.msg}. {advice}") from None
    except (RecursionError, ValueError):
        entries = None
    if not isinstance(entries, list) or not entries:
        raise UserError(f"{path} lists no audio. {_FORM}")
    return [_entry(entry, f"{path}, entry {number}", os.path.dirname(path)) for number, entry in enumerate(entries, 1)]


def _entry(entry: Any, origin: str, folder: str) -> CatalogEntry:
    if not isinstance(entry, dict):
        raise UserError(f"{origin} is not an object. {_FORM}")
    values = {key.strip().lower(): value for key, value in entry.items()}
    if not values.get("audio"):
        raise UserError(f'{origin} has no "audio". {_FORM}')

    def located(key: str) -> str:
        value = values.get(key)
        if value in (None, ""):
            return ""
        if not isinstance(value, str) or "\0" in value or not value.strip():
            raise UserError(f'{origin}: "{key}" is {json.dumps(value)[:80]}, which is not a path. {_FORM}')
        if is_remote(value):
            return value
        try:
            os.fsencode(value)
        except UnicodeEncodeError:
            raise UserError(f"{origin}: {value!a} is no file name in this locale. Use a UTF-8 one.") from None
        # Windows writes backslashes, and macOS writes an accent apart from its letter.
        plain = value.strip().replace("\\", "/")
        spellings = value, plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain)
        paths = [os.path.join(folder, spelling) for spelling in spellings]
        return next(filter(os.path.exists, paths), paths[1])

    return CatalogEntry(origin, located("audio"), located("tlog"))
