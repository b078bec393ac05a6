"""ELAN and Praat files in a folder of recordings: the recording of each, and its speech with the speakers."""

import logging
import os
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.data.importers.audio_files import comparable
from deepspeech_training.data.importers.elan import ElanFile
from deepspeech_training.data.importers.pipeline import Importer
from deepspeech_training.data.importers.praat import read_textgrid, trigraph_fault
from deepspeech_training.data.importers.tiers import (
    MAX_FILE_BYTES,
    Tier,
    UnclearTiers,
    choose_tiers,
    is_named,
    is_translation,
    named_speaker,
    speaker_in_name,
    speech_in,
)
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.faults import MISSING

log = logging.getLogger(__name__)

ELAN, PRAAT = ".eaf", ".textgrid"

_NAMED = 12


class Passage(NamedTuple):
    """A text from a file, with the seconds of the recording that it stands for and its speaker, if the file says."""

    origin: str
    text: str
    span: Optional[Tuple[float, float]] = None
    speaker: str = ""


class AnnotationReader:
    """Reads the annotation files of one import, from the tiers that `patterns` name, and accounts for their tiers."""

    def __init__(self, root: Path, recordings: Iterable[Path], patterns: Sequence[str], importer: Importer) -> None:
        self._root, self._patterns, self._importer = root, patterns, importer
        self._recordings: Dict[str, List[Path]] = defaultdict(list)  # by name, less the extension
        for path in recordings:
            self._recordings[comparable(path.stem)].append(path)
        self._used: Counter = Counter()  # tiers' names, with their numbers of annotations
        self._unused: Counter = Counter()
        self._translations: Counter = Counter()

    def linked_recording(self, path: Path) -> Optional[Path]:
        """For an .eaf with no recording of its own name. A link only picks among the recordings that were found."""
        try:
            addresses = [each for link in ElanFile(self._content(path), str(path)).links for each in link.paths]
        except UserError as error:
            self._importer.skip("", "unreadable text", str(error))
            return None
        namesakes = [self._recordings.get(comparable(PurePosixPath(address).stem), []) for address in addresses]
        # A stale address still gives a name, which counts if it is beside the file, or if only one recording has it.
        folders = [Path(os.path.normpath(path.parent / address)).parent for address in addresses]
        choices = [each for folder, found in zip(folders, namesakes) for each in found if each.parent == folder]
        choices += [each for found in namesakes for each in found if each.parent == path.parent]
        choices += [found[0] for found in namesakes if len(found) == 1]
        if choices:
            return choices[0]
        if any(namesakes):
            reason = "several recordings have the name that it links; put it beside its own"
        else:
            linked = f", and {self._root} does not hold {addresses[0]}, which it links" if addresses else ""
            reason = f"there is no recording of that name beside it{linked}"
        self._importer.skip(str(path), MISSING, reason)
        return None

    def passages(self, path: Path, recording: Path) -> Iterator[Passage]:
        """Raises UserError if the file cannot be read. All else that is left out is reported."""
        tiers = self._tiers(path, recording)
        try:
            chosen = choose_tiers(tiers, self._patterns)
        except UnclearTiers as reason:
            self._importer.skip(str(path), "unclear tiers", str(reason))
            chosen = []
        for tier in (tier for tier in tiers if tier.annotations):
            counts = self._used if tier in chosen else self._unused
            counts[tier.name] += len(tier.annotations)
        self._translations.update(tier.name for tier in chosen if is_translation(tier))
        for tier in (tier for tier in chosen if tier.untimed):
            self._importer.skip(
                f"{path}, tier {tier.name!r}", "no times", f"{tier.untimed} of its annotations have none"
            )
        # The name of a lone tier may as well be a language's.
        names_tell = len(chosen) > 1 or recording.parent == self._root
        for tier, annotation, fault in speech_in(chosen, tiers):
            origin = f"{path}, tier {tier.name!r} at {annotation.start:.2f} s"
            if not fault and path.suffix.lower() == PRAAT:
                fault = trigraph_fault(annotation.text)
            if fault:
                self._importer.skip(origin, "bad annotation", fault)
            else:
                speaker = named_speaker(tier) or (speaker_in_name(tier) if names_tell else "")
                yield Passage(
                    origin, annotation.text, (annotation.start, annotation.end), self._importer.speaker(speaker)
                )

    def report(self) -> None:
        if self._used:
            log.info("Transcripts come from the tiers %s.", _listed(self._used))
        if self._used and self._unused:
            log.info("Tiers left out: %s. --tier chooses others.", _listed(self._unused))
        if self._translations:
            log.warning("--tier takes what is named as a translation: %s.", ", ".join(map(repr, self._translations)))
        for pattern in self._patterns:
            if not any(is_named(Tier(name, []), [pattern]) for name in self._used + self._unused):
                log.warning("--tier %r names no tier with text in any .eaf or .TextGrid file.", pattern)

    def _tiers(self, path: Path, recording: Path) -> List[Tier]:
        if path.suffix.lower() == PRAAT:
            return read_textgrid(self._content(path), str(path))
        self._refuse_outside(recording, path)
        return ElanFile(self._content(path), str(path)).tiers(recording)

    def _content(self, path: Path) -> bytes:
        if path.suffix.lower() == ELAN:
            self._refuse_outside(path, path)
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, the limit for a file of its kind.")
            return path.read_bytes()
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None

    def _refuse_outside(self, path: Path, elan_file: Path) -> None:
        if self._root.resolve() not in path.resolve().parents:
            reason = f"a link leads {path.name} out of {self._root}"
            raise UserError(f"{elan_file} is not used, since {reason}. Put the file itself there.")


def _listed(counts: Counter) -> str:
    listed = ", ".join(f"{name!r} ({count})" for name, count in counts.most_common(_NAMED))
    return listed + f" and {len(counts) - _NAMED} more" * (len(counts) > _NAMED)
