"""A folder of recordings, each with its transcript (.txt), subtitles (.srt, .vtt) or annotations (.eaf, .TextGrid)."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NamedTuple, Sequence, Tuple

from deepspeech_training.corpus.check import DUPLICATE
from deepspeech_training.corpus.clip_files import wav_name
from deepspeech_training.corpus.drafts import COPY_TAG, read_marks
from deepspeech_training.corpus.splits import Shares
from deepspeech_training.errors import UserError
from deepspeech_training.importers.annotated import ELAN, PRAAT, AnnotationReader, Passage
from deepspeech_training.importers.audio_files import Utterance, comparable, file_name
from deepspeech_training.importers.microphones import TierSource
from deepspeech_training.importers.pipeline import CorpusRules, Importer, existing_folder
from deepspeech_training.importers.rival_texts import RivalTexts, extension_rank
from deepspeech_training.importers.settings import ImportSettings
from deepspeech_training.importers.speaker_names import speaker_in
from deepspeech_training.importers.subtitles import parse_subtitles
from deepspeech_training.runtime.audio.faults import MISSING
from deepspeech_training.runtime.audio.reading import EXTENSIONS
from deepspeech_training.runtime.base.files import read_head, read_text

log = logging.getLogger(__name__)

RULES = CorpusRules(shares=Shares(dev=0.1, test=0.1))
MAX_TEXT_BYTES = 16 << 20
PLAIN_TEXT, _SUBTITLES = (".txt", ".lab"), (".srt", ".vtt")
TEXT = (ELAN, PRAAT, *_SUBTITLES, *PLAIN_TEXT)  # in order of preference
# A start, an end and a label on every line, as HTK writes a .lab and Audacity a .txt.
_TIMED_LABEL = re.compile(r"\s*\d[\d.]{2,}\s+\d[\d.]{2,}\s+\S|\s*0\s+\d[\d.]{2,}\s+\S")
_NO_RECORDING = "there is no recording of that name beside it"
# What may come between a recording's name and a text's extension: talk.wav.txt, talk.cy.srt, talk.pt-BR.vtt.
_TAG = re.compile(rf"(\.[a-z0-9]{{2,4}}(-[a-z]+)*)?({re.escape(COPY_TAG)})*$")

Skip = Callable[[str, str, str], None]  # takes a file, a kind of fault and the reason, as `Importer.skip` does
_Named = Dict[str, List[Path]]


class FoundRecording(NamedTuple):
    """An audio file, and the texts of its name beside it that have one of the extensions asked for."""

    audio: Path
    texts: List[Path]


def import_folder(source: str, target: str, settings: ImportSettings) -> List[Path]:
    """Each subfolder is one speaker, and a recording outside any is a speaker of its own, unless tiers name theirs.

    Files with --text_extension are preferred to the usual texts.
    """
    root = existing_folder(source)
    importer = Importer(file_name(root.name), target, RULES, settings, str(root))
    extensions = with_extension(settings.text_extension, TEXT)
    found, strays = _search(root, importer.wavs, importer.skip, extensions)
    annotations = AnnotationReader(root, (audio for audio, _ in found), importer)
    pairs, textless = _pairs(found, strays, annotations, extensions, importer.skip)
    speakers = speakers_by_folder([audio for audio, _ in pairs], root, settings.speaker_pattern)

    utterances: List[Utterance] = []
    for audio, text in pairs:
        try:
            passages = list(_passages(text, audio, annotations, importer.skip))
            marks = read_marks(str(text))
            for origin, transcript, span, named, microphone in passages:
                recording, its_channel = microphone or TierSource(audio, importer.channel)
                wav = wav_name(str(importer.wavs / name_below(root, recording)), str(recording), span, its_channel)
                speaker = named or speakers[audio]
                utterance = Utterance(origin, str(recording), wav, transcript, speaker, span, its_channel)
                utterances.append(utterance._replace(labelled_by=marks.labelled_by(transcript, span)))
        except UserError as error:
            importer.skip("", "unreadable text", str(error))
    for audio in (audio for audio in textless if audio not in annotations.linked):
        reason = f"there is no {audio.stem}.txt, .lab, .srt, .vtt, .eaf or .TextGrid beside it"
        importer.skip(str(audio), "no text", f"{reason}; --text_extension names another kind")
    annotations.report()
    loose = {audio.name for audio, _ in pairs if audio.parent == root}
    if importer.shares != Shares() and len(loose & {utterance.speaker for utterance in utterances}) > 1:
        log.warning(
            "It is not known who speaks in the recordings directly in %s, so no test can tell about new voices.\n"
            "Give each speaker a folder. Or, if the names begin with the speaker as in anna_01.wav, add "
            "--speaker_pattern '{speaker}_*'.",
            root,
        )
    return importer.split_and_finish(importer.convert(utterances))


def with_extension(typed: str, usual: Sequence[str]) -> Sequence[str]:
    """The extensions of texts, with that of --text_extension first. It may have two parts, as .normalized.txt."""
    extension = "." + typed.strip().lstrip("*.").lower()
    if extension in EXTENSIONS:
        raise UserError(f"--text_extension {typed} is that of recordings. Give that of their transcripts.")
    return usual if extension == "." else (extension, *usual)


def name_below(root: Path, audio: Path) -> str:
    """For the files that are made of a recording: its path below `root`, less the extension."""
    return "/".join(map(file_name, audio.relative_to(root).with_suffix("").parts))


def speakers_by_folder(recordings: Sequence[Path], root: Path, pattern: str = "") -> Dict[Path, str]:
    """Speakers begin where the paths part, so that SOURCE/audio/anna and SOURCE/audio/ben are two.

    With the `pattern` of --speaker_pattern, the files' names give them.
    """
    if pattern:
        return {audio: speaker_in(audio, pattern) for audio in recordings}
    common = Path(os.path.commonpath([audio.parent for audio in recordings] or [root]))
    return {
        audio: common.name if audio.parent == common != root else audio.relative_to(common).parts[0]
        for audio in recordings
    }


def _passages(text: Path, audio: Path, annotations: AnnotationReader, skip: Skip) -> Iterator[Passage]:
    """Raises UserError if the text cannot be read."""
    kind = text.suffix.lower()
    if kind in (ELAN, PRAAT):
        yield from annotations.passages(text, audio)
    elif kind not in _SUBTITLES:
        content = read_text(str(text), max_bytes=MAX_TEXT_BYTES)
        if content.strip() and all(map(_TIMED_LABEL.match, filter(str.strip, content.splitlines()))):
            raise UserError(f"{text} is a list of timed labels, not plain text. Convert it to a TextGrid or subtitles.")
        yield Passage(str(text), content)
    else:
        cues, faults = parse_subtitles(read_text(str(text), max_bytes=MAX_TEXT_BYTES), str(text), keeps_spaces=True)
        for line, fault in faults:
            skip(f"{text}:{line}", "bad cue", fault)
        yield from (Passage(f"{text}:{cue.line}", cue.text, (cue.start, cue.end)) for cue in cues)


def find_recordings(root: Path, output: Path, skip: Skip, text_extensions: Sequence[str] = ()) -> List[FoundRecording]:
    """The files in and below `root` that have one of `EXTENSIONS`, in order, less hidden ones and those in `output`.

    Of recordings with one name in one folder, the least lossy is taken. `skip` is told of all that is passed over.
    The clips that another command has written are no recordings: they would be used twice, those for testing too.
    """
    found, strays = _search(root, output, skip, text_extensions, with_clips=False)
    for texts in strays:
        skip(str(texts[0]), MISSING, _NO_RECORDING)
    return found


def texts_beside(audio: Path, extensions: Sequence[str]) -> Tuple[List[Path], List[Path]]:
    """For a recording that is given alone: its own texts, and those in its folder that belong to no recording."""
    files = _visible_files(audio.parent, os.listdir(audio.parent))
    recordings, texts = _by_name([audio, *_of_kinds(files, EXTENSIONS)], files, extensions)
    return texts[_name_of(audio)], [path for name in texts if name not in recordings for path in texts[name]]


def _name_of(audio: Path) -> str:
    # The ffmpeg command in our own messages writes talk.converted.wav.
    return re.sub(r"\.converted$", "", comparable(audio.stem))


def _by_name(audio_files: Sequence[Path], files: List[Path], extensions: Sequence[str]) -> Tuple[_Named, _Named]:
    """The recordings and the texts of one folder, under the names that pair them."""
    recordings: _Named = defaultdict(list)
    for path in audio_files:
        recordings[_name_of(path)].append(path)
    texts: _Named = defaultdict(list)
    for path in _of_kinds(files, extensions):
        stem = comparable(path.name[: -len(extensions[extension_rank(path, extensions)])])
        texts[stem if stem in recordings else _TAG.sub("", stem)].append(path)
    return recordings, texts


def _search(
    root: Path, output: Path, skip: Skip, text_extensions: Sequence[str], with_clips: bool = True
) -> Tuple[List[FoundRecording], List[List[Path]]]:
    """The recordings, and the texts of each name that no recording beside them has."""
    found: List[FoundRecording] = []
    strays: List[List[Path]] = []
    has_audio = False
    for files in _files_by_folder(root, output, skip, with_clips):
        recordings, texts = _by_name(_of_kinds(files, EXTENSIONS), files, text_extensions)
        has_audio = has_audio or bool(recordings)

        for stem, (audio, *copies) in sorted(recordings.items()):
            for copy in copies:
                skip(str(copy), DUPLICATE, f"{audio.name} has the same name")
            if re.search("[\ud800-\udfff]", str(audio.relative_to(root))):
                skip(str(audio), "bad name", "it is not UTF-8; rename it")
            else:
                found.append(FoundRecording(audio, texts[stem]))
        strays += [texts[stem] for stem in sorted(set(texts) - set(recordings))]
    if not has_audio:
        raise UserError(f"{root} has no audio file in it or below it.")
    return found, strays


def _pairs(
    found: Sequence[FoundRecording],
    strays: Sequence[List[Path]],
    annotations: AnnotationReader,
    extensions: Sequence[str],
    skip: Skip,
) -> Tuple[List[Tuple[Path, Path]], List[Path]]:
    """Recordings with their texts, and those that have none."""
    pairs, textless = [], []
    linking = defaultdict(list)  # An ELAN file names its recording, so its own name is free.
    for texts in strays:
        elan_files = _of_kinds(texts, [ELAN])
        for path in elan_files:
            linking[annotations.linked_recording(path)].append(path)
        if not elan_files:
            skip(str(texts[0]), MISSING, _NO_RECORDING)
    rivals = RivalTexts(extensions)
    for audio, beside in found:
        texts = rivals.choose([*beside, *linking[audio]])
        if len(texts) > 1 and _of_kinds(beside, [ELAN]) == texts[:1]:
            for path in texts[1:]:
                skip(str(path), DUPLICATE, f"it links {audio.name}, which has {texts[0].name}")
            del texts[1:]
        if len(texts) == 1:
            pairs.append((audio, texts[0]))
        elif texts:
            skip(str(audio), "several texts", f"keep one of {', '.join(path.name for path in texts)}")
        else:
            textless.append(audio)
    rivals.report()
    return pairs, textless


def _files_by_folder(root: Path, output: Path, skip: Skip, with_clips: bool) -> Iterator[List[Path]]:
    def report(error: OSError) -> None:
        skip(error.filename, "unreadable folder", error.strerror or "")

    seen = {os.path.realpath(output)}  # links may lead to a folder twice, or round in a circle
    for parent, folders, names in os.walk(root, onerror=report, followlinks=True):
        if os.path.realpath(parent) in seen:
            folders.clear()
            continue
        if not with_clips and Path(parent) != root and _holds_written_clips(Path(parent)):
            log.info("%s is passed over, since it holds the clips of a corpus.", parent)
            folders.clear()
            continue
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if name[0] != ".")
        yield _visible_files(Path(parent), names)


def _holds_written_clips(folder: Path) -> bool:
    """`import`, `align` and `label` write them to NAME-wav, beside NAME-work or a manifest that starts with one."""
    if not folder.name.endswith("-wav"):
        return False
    if folder.with_name(re.sub("wav$", "work", folder.name)).is_dir():
        return True
    first_row = re.compile(rb'wav_filename,.*\n"?' + re.escape(os.fsencode(folder.name)) + b"/")
    return any(first_row.match(read_head(str(path))) for path in folder.parent.glob("*.csv") if path.is_file())


def _visible_files(folder: Path, names: Sequence[str]) -> List[Path]:
    return [folder / name for name in sorted(names) if name[0] != "." and (folder / name).is_file()]


def _of_kinds(files: List[Path], extensions: Sequence[str]) -> List[Path]:
    fitting = [path for path in files if path.name.lower().endswith(tuple(extensions))]
    return sorted(fitting, key=lambda path: extension_rank(path, extensions))
