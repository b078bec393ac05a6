"""Which recordings to align, and with which text."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Dict, List, NamedTuple

from deepspeech_training.corpus.drafts import is_untouched
from deepspeech_training.errors import UserError
from deepspeech_training.importers.folder import (
    PLAIN_TEXT,
    FoundRecording,
    Skip,
    find_recordings,
    name_below,
    speakers_by_folder,
    texts_beside,
    with_extension,
)
from deepspeech_training.importers.rival_texts import extension_rank
from deepspeech_training.runtime.audio.faults import MISSING


class Reading(NamedTuple):
    """A recording and its text."""

    audio: Path
    text: Path
    name: str  # for what is written of it: its path below the source, less the extension
    speaker: str


def find_readings(
    source: str, common_text: str, clips: Path, skip: Skip, text_extension: str = "", speaker_pattern: str = ""
) -> List[Reading]:
    """A recording takes the text of its name, or `common_text`, or a lone spare text in its folder or above.

    `clips` is not looked into. Speakers are those of `import folder`.
    """
    extensions = with_extension(text_extension, PLAIN_TEXT)
    if common_text and not os.path.isfile(common_text):
        raise UserError(f"--text {common_text} is not a file on this machine.")
    spare_texts: Dict[Path, List[Path]] = defaultdict(list)  # by folder

    def note(path: str, kind: str, reason: str) -> None:
        if kind == MISSING:
            spare_texts[Path(path).parent].append(Path(path))
        else:
            skip(path, kind, reason)

    root = Path(os.path.abspath(source))
    is_folder = root.is_dir()
    if is_folder:
        found = find_recordings(root, clips, note, extensions)
    else:
        _require_recording(root)
        own_texts, spare_texts[root.parent] = texts_beside(root, extensions)
        root, found = root.parent, [FoundRecording(root, own_texts)]
    speakers = speakers_by_folder([audio for audio, _ in found], root, speaker_pattern)
    readings = []
    for audio, beside in found:
        own_texts = [
            path for path in beside if extension_rank(path, extensions) == extension_rank(beside[0], extensions)
        ]
        nearest = next((spare_texts[folder] for folder in audio.parents if folder in spare_texts), [])
        texts = own_texts or ([Path(os.path.abspath(common_text))] if common_text else nearest)
        if len(texts) == 1 and is_untouched(str(texts[0])):
            skip(str(audio), "no text", f"{texts[0].name} is a model's draft that nobody has corrected")
        elif len(texts) == 1:
            readings.append(Reading(audio, texts[0], name_below(root, audio), speakers[audio]))
        elif own_texts:
            skip(str(audio), "several texts", f"keep one of {', '.join(path.name for path in texts)}")
        else:
            skip(str(audio), "no text", f"put {audio.stem}{extensions[0]} beside it, or name its text with --text")
    used = {reading.text for reading in readings}
    for text in (text for texts in spare_texts.values() for text in texts if is_folder and text not in used):
        skip(str(text), MISSING, "there is no recording of that name beside it")
    return readings


def _require_recording(audio: Path) -> None:
    if not audio.is_file():
        raise UserError(f"{audio} is not a folder or a file on this machine.")
    if audio.suffix.lower() in PLAIN_TEXT:
        raise UserError(f"{audio} is a text. Give its recording, or their folder, as SOURCE.")
    if re.search("[\ud800-\udfff]", audio.name):
        raise UserError(f"The name of {audio} is not UTF-8. Rename it.")
