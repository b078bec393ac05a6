"""A table of audio and text, or a folder of them, as Hugging Face, LJSpeech and spreadsheets lay them out."""

import hashlib
import itertools
import logging
import math
import os
import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

from deepspeech_training.corpus.clip_files import wav_name
from deepspeech_training.corpus.clips import MALFORMED
from deepspeech_training.corpus.splits import Shares
from deepspeech_training.corpus.supervisions import SET_OF_WORD, Supervision
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import Utterance, file_name
from deepspeech_training.importers.pipeline import SHOWN_SKIPS, CorpusRules, Importer, existing_folder
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.importers.speaker_names import speaker_in
from deepspeech_training.importers.table_columns import FLAGS, Columns
from deepspeech_training.importers.table_rows import BATCH_ROWS, DamagedTable, TableRow, read_rows
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import check_destinations
from deepspeech_training.runtime.audio.faults import MISSING
from deepspeech_training.runtime.audio.reading import EXTENSIONS, stated_seconds
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.text.corpus_rules import letters_only

log = logging.getLogger(__name__)

RULES = CorpusRules(shares=Shares(dev=0.1, test=0.1))

# The last three are Common Voice's, which `build` passes over.
_SET_OF_WORD = {**SET_OF_WORD, **{name: name for name in ("validated", "invalidated", "other")}}
_STRANGE = "?"
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.tsv")  # in order of preference
_AUDIO_FOLDERS = ("", "wavs", "wav", "clips", "audio", "audios")
_SHARD_NUMBER = re.compile(r"[-_.]\d+(-of-\d+.*)?$")
_TIMED_SAMPLE = 32  # rows whose times are compared with their recordings' lengths
_PADDING_SECONDS = 1.0  # by which a clip that is cut already may differ from its times


def import_table(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """Splits that the files' names or a `split` column give are kept. Without any, some clips are held out."""
    path = Path(os.path.abspath(source))
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"{source} is not a file or a folder on this machine.")
    tables = _tables_in(path) if path.is_dir() else {path: _split_of_file(path)}
    name = path.name if path.is_dir() else path.parent.name if _is_named_by_its_folder(path) else path.stem
    importer = Importer(file_name(name), target, RULES, settings, str(path))
    _refuse_replacing(importer, tables)
    folders = [existing_folder(settings.audio_dir)] if settings.audio_dir else []

    sets: Dict[str, List[Supervision]] = defaultdict(list)
    doubts: Counter = Counter()  # rows by what their split says, and where they go in spite of that
    for table, split in tables.items():
        places = folders or [table.parent, path if path.is_dir() else table.parent.parent]
        for cell, rows in _import_rows(table, places, importer):
            home = _set_of_row(cell, split)
            sets[home] += rows
            if cell and (home != _split_in(cell) or split not in ("", home)):
                doubts[cell, home] += len(rows)
    strange_home = "other" if set(sets) - {"", _STRANGE} else ""  # A column that never names a set is no split.
    if _STRANGE in sets:
        sets[strange_home] += sets.pop(_STRANGE)
    for (cell, home), count in doubts.most_common(SHOWN_SKIPS):
        home = strange_home if home == _STRANGE else home
        outcome = f"go to the set {home}" if home else "are split as if they had none"
        log.warning(
            "The rows of the split %r (%d), which is no set or not their file's, %s.", cell[:40], count, outcome
        )
    if set(sets) <= {""}:
        return importer.split_and_finish(sets[""])
    if importer.shares != RULES.shares:
        log.warning("The table has splits of its own, so --dev_fraction and --test_fraction do nothing.")
    if "" in sets:
        sets["other" if "train" in sets else "train"] += sets.pop("")
    # The name says more than its split, so another file of that split may follow.
    prefix = f"{importer.name}-" if tables.get(path) and not _split_of_whole_name(path) else ""
    for split, rows in sets.items():
        importer.write(f"{prefix}{split}.csv", rows, with_speakers=True)
    return importer.finish()


def _set_of_row(cell: str, split_of_file: str) -> str:
    """What either the row or its file holds out is held out."""
    own = _split_in(cell)
    return own if own in ("dev", "test") else split_of_file or own or _STRANGE * bool(cell)


def _refuse_replacing(importer: Importer, tables: Dict[Path, str]) -> None:
    stems = {importer.name, *(f"{importer.name}-{each}" for each in ("train", "dev", "test")), *_SET_OF_WORD.values()}
    check_destinations([(str(importer.folder / f"{stem}.csv"), "TARGET") for stem in stems], map(str, tables))


def _split_in(name: str) -> str:
    """The first word that names one counts, as in train.other.500."""
    words = re.findall(r"[^\W\d_]+", name.lower())
    return next((_SET_OF_WORD[word] for word in words if word in _SET_OF_WORD), "")


def _is_named_by_its_folder(path: Path) -> bool:
    return path.stem.isdigit() or path.stem.lower() in ("metadata", "manifest")


def _split_of_file(path: Path) -> str:
    """Of a file that is given alone. One part of its name may give it, as in test_manifest.json or an4-dev.tsv."""
    if _split_of_whole_name(path):
        return _split_of_whole_name(path)
    parts = {SET_OF_WORD[part] for part in re.split(r"[-_.\d]", path.stem.lower()) if part in SET_OF_WORD}
    if len(parts) == 1:
        log.info("By its name, %s is taken for a %s set.", path.name, *parts)
        return parts.pop()
    if _split_in(path.stem) in SET_OF_WORD:
        log.warning(
            "The name of %s does not clearly give one split. If it is one, call it test%s or the like.",
            path,
            path.suffix,
        )
    return ""


def _split_of_whole_name(path: Path) -> str:
    """As in train-00000-of-00002.parquet, test/metadata.csv."""
    name = path.parent.name if _is_named_by_its_folder(path) else _SHARD_NUMBER.sub("", path.stem)
    return _SET_OF_WORD.get(name.lower(), "")


def _tables_in(root: Path) -> Dict[Path, str]:
    """Its Parquet files, or else its metadata files, each with the split that its name or its folders give."""
    shards, metadata = [], []
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        shards += [Path(parent, name) for name in sorted(names) if name[0] != "." and name.lower().endswith(".parquet")]
        metadata += [Path(parent, name) for kind in _METADATA for name in names if name.lower() == kind][:1]
    if not (shards or metadata):
        raise UserError(
            f"{root} has no .parquet file, {' or '.join(_METADATA)} in it or below it. Give the table itself."
        )
    subsets = {tuple(part for part in path.parent.relative_to(root).parts if not _split_in(part)) for path in shards}
    if len(subsets) > 1:  # They are often languages.
        listed = ", ".join(sorted("/".join(subset) or "." for subset in subsets)[:20])
        raise UserError(f"{root} has Parquet files of {len(subsets)} subsets: {listed}. Give the folder of one.")
    parts = {path: path.relative_to(root).parts for path in shards or metadata}
    return {
        path: next(filter(None, map(_split_in, reversed(parts[path]))), _SET_OF_WORD.get(root.name.lower(), ""))
        for path in parts
    }


def _import_rows(table: Path, places: Sequence[Path], importer: Importer) -> Iterator[Tuple[str, List[Supervision]]]:
    """Clips with the split that their rows give. Audio that is inside the table is held only a batch at a time."""
    rows = _readable_rows(table, importer)
    listed: List[TableRow] = []
    with counting(table.name, None, "row") as progress:
        for batch in iter(lambda: list(itertools.islice(rows, BATCH_ROWS)), []):
            listed += [row for row in batch if isinstance(row.audio, str)]
            for split, members in _by_split([row for row in batch if isinstance(row.audio, bytes)]):
                yield split, importer.convert((_embedded(row, importer) for row in members), progress)
    has_spans = _times_count(table, listed, places)
    for split, members in _by_split(_without_rivals(listed, has_spans, importer)):
        utterances = (_listed(row, has_spans, places, importer) for row in members)
        yield split, importer.convert(filter(None, utterances))


def _times_count(table: Path, rows: Sequence[TableRow], places: Sequence[Path]) -> bool:
    """Many tables give times with clips that are cut already, so a recording must be shared, or have room for them."""
    uses = Counter(row.audio for row in rows)
    timed = [(str(row.audio), row.span) for row in rows if row.span]
    if any(span[0] and uses[name] > 1 for name, span in timed):
        return True
    inside = beyond = whole = 0
    for name, (start, end) in timed[:: max(1, len(timed) // _TIMED_SAMPLE)]:
        seconds = stated_seconds(_find(name, places) or "")
        if not seconds:
            continue
        end = max(start, seconds) if math.isinf(end) else end
        if abs(seconds - (end - start)) <= _PADDING_SECONDS:
            whole += 1
        elif start < seconds and end <= seconds + _PADDING_SECONDS:
            inside += 1
        else:
            beyond += 1
    if beyond >= max(inside, 1):
        log.warning("The times in %s are not seconds within its recordings, so each of those is taken whole.", table)
    elif inside <= beyond and whole:
        log.info("The recordings of %s are as long as their times say, so they are taken to be cut already.", table)
    return inside > beyond


def _without_rivals(rows: Sequence[TableRow], has_spans: bool, importer: Importer) -> List[TableRow]:
    """Rows that give one recording different texts are parts of it, so each needs its start and its end."""
    pairs = {(row.audio, "".join(letters_only(row.transcript).split())) for row in rows}
    texts = Counter(audio for audio, letters in pairs if letters)
    reason = "other rows give its recording another text; to cut it, give --start_column and --end_column"
    kept = []
    for row in rows:
        if texts[row.audio] <= 1 or (has_spans and (not row.span or row.span[1] < math.inf)):
            kept.append(row)
        else:
            importer.skip(row.origin, MALFORMED, reason)
    return kept


def _readable_rows(table: Path, importer: Importer) -> Iterator[TableRow]:
    pattern = importer.settings.speaker_pattern
    columns = Columns(*(getattr(importer.settings, flag.lstrip("-")) for flag in FLAGS.values()))
    try:
        for row in read_rows(table, columns, lambda origin, reason: importer.skip(origin, MALFORMED, reason)):
            if pattern and isinstance(row.audio, bytes):
                raise UserError(f"{table} holds its audio itself, so --speaker_pattern has no names to read.")
            if pattern:
                row = row._replace(speaker=speaker_in(PurePosixPath(str(row.audio).replace("\\", "/")), pattern))
            yield row
    except DamagedTable as error:
        importer.skip("", "unreadable table", str(error))


def _by_split(rows: Sequence[TableRow]) -> Iterator[Tuple[str, List[TableRow]]]:
    sets = defaultdict(list)
    for row in rows:
        sets[row.split.strip()].append(row)
    yield from sets.items()


def _embedded(row: TableRow, importer: Importer) -> Utterance:
    """Named by its content, so that nothing in the table says where it is written."""
    assert isinstance(row.audio, bytes)
    channel = importer.channel
    digest = hashlib.sha256(row.audio).hexdigest()[:24] + ("" if channel is None else f"-channel{channel + 1}")
    wav = str(importer.wavs / digest[:2] / f"{digest}.wav")
    return Utterance(row.origin, digest, wav, row.transcript, row.speaker, None, channel, row.audio, row.labelled_by)


def _listed(row: TableRow, has_spans: bool, places: Sequence[Path], importer: Importer) -> Optional[Utterance]:
    assert isinstance(row.audio, str)
    if is_remote(row.audio):
        importer.skip(row.origin, MISSING, f"{row.audio} is an address, and nothing is downloaded")
        return None
    audio = _find(row.audio, places)
    if audio is None:
        importer.skip(row.origin, MISSING, f"{places[0]} has no {row.audio[:200]}; --audio_dir names another folder")
        return None
    if has_spans and not row.span:
        importer.skip(row.origin, MALFORMED, "it has no start and end in seconds, as other rows do")
        return None
    span, channel = row.span if has_spans else None, importer.channel
    # Recordings in different folders often share a name. A long name is shortened, to leave room for the rest.
    stem = os.fsencode(Path(audio).stem)[:60].decode("utf-8", "ignore")
    name = f"{file_name(stem)}-{hashlib.sha256(os.fsencode(audio)).hexdigest()[:8]}"
    wav = str(importer.wavs / wav_name(name, audio, span, channel))
    return Utterance(row.origin, audio, wav, row.transcript, row.speaker, span, channel, labelled_by=row.labelled_by)


def _find(name: str, places: Sequence[Path]) -> Optional[str]:
    return next(filter(os.path.isfile, _possible_paths(name, places)), None)


def _possible_paths(name: str, places: Sequence[Path]) -> Iterator[str]:
    """A path from another machine is tried with fewer and fewer of its folders. An identifier gets each extension."""
    path = PurePosixPath(name.replace("\\", "/"))
    is_absolute = re.match(r"/|[A-Za-z]:/", str(path))
    tails = [path, *(PurePosixPath(*path.parts[start:]) for start in range(1, len(path.parts)) if is_absolute)]
    endings = ("",) if path.suffix.lower() in EXTENSIONS else ("", *EXTENSIONS, ".WAV")
    for ending, tail, place, folder in itertools.product(endings, tails, places, _AUDIO_FOLDERS):
        yield os.path.normpath(place / folder / tail) + ending
