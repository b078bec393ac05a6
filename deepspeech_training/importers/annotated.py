"""ELAN and Praat files in a folder of recordings: the recording of each, and its speech with the speakers."""

import logging
import os
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from deepspeech_training.corpus.report import first_few
from deepspeech_training.errors import UserError
from deepspeech_training.importers.audio_files import comparable
from deepspeech_training.importers.elan import ElanFile, MediaLink
from deepspeech_training.importers.microphones import Microphones, TierSource, parse_tier_sources
from deepspeech_training.importers.pipeline import Importer
from deepspeech_training.importers.praat import TextGrid, trigraph_fault
from deepspeech_training.importers.tier_choice import UnclearTiers, choose_tiers, speech_in
from deepspeech_training.importers.tier_content import without_pause_labels
from deepspeech_training.importers.tiers import (
    MAX_FILE_BYTES,
    Role,
    Tier,
    is_named,
    named_speaker,
    role_by_name,
    speaker_in_name,
)
from deepspeech_training.io.progress import some_of
from deepspeech_training.runtime.audio.faults import MISSING, AudioError
from deepspeech_training.runtime.audio.reading import VIDEO_EXTENSIONS
from deepspeech_training.runtime.base.files import read_file

log = logging.getLogger(__name__)

ELAN, PRAAT = ".eaf", ".textgrid"

_NAMED = 12


class Passage(NamedTuple):
    """A text from a file, with the seconds of the recording that it stands for and its speaker, if the file says."""

    origin: str
    text: str
    span: Optional[Tuple[float, float]] = None
    speaker: str = ""
    microphone: Optional[TierSource] = None


class AnnotationReader:
    """Reads the annotation files of one import, and accounts for their tiers."""

    def __init__(self, root: Path, recordings: Iterable[Path], importer: Importer) -> None:
        self._root, self._settings, self._channel, self._importer = root, importer.settings, importer.channel, importer
        self._sources = parse_tier_sources(self._settings.tier_source)
        self.linked: Set[Path] = set()  # the recordings of the files that were read
        self._recordings: Dict[str, List[Path]] = defaultdict(list)  # by name, less the extension
        for path in recordings:
            self._recordings[comparable(path.stem)].append(path)
        self._used: Counter = Counter()  # tiers' names, with their numbers of annotations
        self._unused: Counter = Counter()
        self._translations: Counter = Counter()
        self._doubts: List[str] = []
        self._microphones: List[str] = []

    def linked_recording(self, path: Path) -> Optional[Path]:
        """For an .eaf with no recording of its own name. A link only picks among the recordings that were found."""
        try:
            links = ElanFile(self._content(path), str(path)).links
        except UserError as error:
            self._importer.skip("", "unreadable text", str(error))
            return None
        recordings = self._linked(path, links)
        if recordings:
            return recordings[0]
        addresses = [address for link in links for address in link.paths]
        if any(map(self._namesakes, addresses)):
            reason = "several recordings have the name that it links; put it beside its own"
        else:
            linked = f", and {self._root} does not hold {addresses[0]}, which it links" if addresses else ""
            reason = f"there is no recording of that name beside it{linked}"
        self._importer.skip(str(path), MISSING, reason)
        return None

    def passages(self, path: Path, recording: Path) -> Iterator[Passage]:
        """Raises UserError if the file cannot be read. All else that is left out is reported."""
        all_tiers, offsets = self._read(path, recording)
        all_tiers = list(map(without_pause_labels, all_tiers))
        self.linked.update(offsets)
        tiers = [tier for tier in all_tiers if not is_named(tier, self._settings.ignore_tier)]
        microphones = Microphones(offsets, self._sources, self._channel)
        try:
            choice = choose_tiers(tiers, self._settings.tier)
            own = {id(tier): microphones.of(tier) for tier in choice.chosen}
            speech = speech_in(choice, lambda tier, other: microphones.hears(own[id(tier)], tier, other))
        except (UnclearTiers, AudioError) as error:
            self._importer.skip(str(path), error.kind if isinstance(error, AudioError) else "unclear tiers", str(error))
            self._count(path, all_tiers, [])
            return
        self._count(path, all_tiers, choice.chosen)
        self._doubts += [f"{path}: {doubt}" for doubt in choice.doubts]
        for tier in choice.chosen:
            audio, channel = own[id(tier)]
            if len(offsets) > 1 or channel != self._channel:
                source = audio.name + ("" if channel is None else f", channel {channel + 1}")
                self._microphones.append(f"{path}: {tier.name!r} from {source}")
        # The name of a lone tier may as well be a language's.
        names_tell = len(choice.chosen) > 1 or bool(choice.other_voices) or recording.parent == self._root
        for tier, annotation, fault in speech:
            origin = f"{path}, tier {tier.name!r} at {annotation.start:.2f} s"
            microphone = own[id(tier)]
            start, end = (time + offsets[microphone.recording] for time in annotation[:2])
            if not fault and path.suffix.lower() == PRAAT:
                fault = trigraph_fault(annotation.text)
            if not fault and start < 0:
                fault = f"it starts before {microphone.recording.name} does"
            if fault:
                self._importer.skip(origin, "bad annotation", fault)
            else:
                speaker = named_speaker(tier) or (speaker_in_name(tier) if names_tell else "")
                yield Passage(origin, annotation.text, (start, end), speaker, microphone)

    def report(self) -> None:
        if self._used:
            log.info("Transcripts come from the tiers %s.", _listed(self._used))
        if self._used and self._unused:
            log.info("Tiers left out: %s. --tier chooses others.", _listed(self._unused))
        if self._microphones:
            lines = "\n".join(first_few(self._microphones, _NAMED))
            log.info("Tiers are cut from their own microphones. --tier_source chooses others.\n%s", lines)
        if self._translations:
            log.warning("--tier takes what is named as a translation: %s.", ", ".join(map(repr, self._translations)))
        if self._doubts:
            lines = "\n".join(first_few(self._doubts, _NAMED))
            log.warning(
                "Some tiers are in doubt. Give --tier for a speaker's, and --ignore_tier for others.\n%s", lines
            )
        given = {"tier": self._settings.tier, "ignore_tier": self._settings.ignore_tier, "tier_source": self._sources}
        tiers = [Tier(name, []) for name in self._used + self._unused]
        for flag, patterns in given.items():
            for pattern in (each for each in patterns if not any(is_named(tier, [each]) for tier in tiers)):
                log.warning("--%s %r names no tier with text in any .eaf or .TextGrid file.", flag, pattern)

    def _count(self, path: Path, tiers: Sequence[Tier], chosen: Sequence[Tier]) -> None:
        for tier in (tier for tier in tiers if tier.annotations):
            counts = self._used if tier in chosen else self._unused
            counts[tier.name] += len(tier.annotations)
        self._translations.update(tier.name for tier in chosen if role_by_name(tier) is Role.TRANSLATION)
        for tier in (tier for tier in chosen if tier.untimed):
            self._importer.skip(
                f"{path}, tier {tier.name!r}", "no times", f"{tier.untimed} of its annotations have none"
            )

    def _namesakes(self, address: str) -> List[Path]:
        return self._recordings.get(comparable(PurePosixPath(address).stem), [])

    def _linked(self, path: Path, links: Sequence[MediaLink]) -> List[Path]:
        """One for each link that leads to a recording. A video's sound counts only if there is no other."""
        found: List[Path] = []
        for link in links:
            namesakes = list(map(self._namesakes, link.paths))
            # A stale address still gives a name, which counts if it is beside the file, or if one recording has it.
            folders = [Path(os.path.normpath(path.parent / address)).parent for address in link.paths]
            choices = [each for folder, paths in zip(folders, namesakes) for each in paths if each.parent == folder]
            choices += [each for paths in namesakes for each in paths if each.parent == path.parent]
            choices += [paths[0] for paths in namesakes if len(paths) == 1]
            found += choices[:1]
        return [each for each in found if each.suffix.lower() not in VIDEO_EXTENSIONS] or found

    def _read(self, path: Path, recording: Path) -> Tuple[List[Tier], Dict[Path, float]]:
        """The tiers in the times of `recording`, and each of the file's recordings with its offset from those."""
        if path.suffix.lower() == PRAAT:
            return TextGrid(self._content(path), str(path)).tiers, {recording: 0.0}
        elan = ElanFile(self._content(path), str(path))
        linked = self._linked(path, elan.links)
        # A file that was copied as a template, or renamed with its recording, still links other sessions' recordings.
        recordings = [recording, *linked] if recording in linked or len(linked) > 1 else [recording]
        for each in recordings:
            self._refuse_outside(each, path)
        return elan.tiers(recording), {each: elan.origin(each) - elan.origin(recording) for each in recordings}

    def _content(self, path: Path) -> bytes:
        if path.suffix.lower() == ELAN:
            self._refuse_outside(path, path)
        return read_file(str(path), "annotations", MAX_FILE_BYTES)

    def _refuse_outside(self, path: Path, elan_file: Path) -> None:
        if self._root.resolve() not in path.resolve().parents:
            reason = f"a link leads {path.name} out of {self._root}"
            raise UserError(f"{elan_file} is not used, since {reason}. Put the file itself there.")


def _listed(counts: Counter) -> str:
    return some_of((f"{name!r} ({count})" for name, count in counts.most_common()), _NAMED)
