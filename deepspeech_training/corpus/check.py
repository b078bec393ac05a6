"""Finding what is wrong with a data set."""

from collections import Counter
from dataclasses import dataclass
from typing import Dict, Iterator, List, Optional, Sequence, Tuple
from unicodedata import normalize

import numpy as np

from deepspeech_training.corpus.clips import ClipSet, Finding, UnknownCharacter, frames_needed
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.measure import MEASURED_COLUMNS, Limit, Shortlist, measure
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.channels import channel_index
from deepspeech_training.runtime.audio.faults import TOO_LONG
from deepspeech_training.runtime.features import Framing

# Kinds of finding. These clips cannot be trained on.
SILENT = "silent"
TOO_SHORT = "too short"
NO_TRANSCRIPT = "empty transcript"
UNKNOWN_CHARACTERS = "outside the alphabet"
# These are only remarked on.
DUPLICATE = "duplicate"
SHARED = "shared"
ODD_PACE = "odd pace"  # an unusual speaking rate
REMARKS = frozenset((DUPLICATE, SHARED, ODD_PACE))

SILENCE_PEAK = 10 ** (-70 / 20)  # About ten steps of 16-bit audio.
# A speaking rate is odd at this factor from the set's median, if that is also far outside the set's own spread.
_RATE_FACTOR = 2.0
_RATE_DEVIATIONS = 4.0
_MIN_CLIPS_FOR_RATES = 20
_ALWAYS_DECODED = 32  # A set of no more clips takes no time, so a limit on it goes by their true lengths.

_Fault = Tuple[int, str, str]  # Clip index, kind and reason.


@dataclass(frozen=True)
class CheckResult:
    """A set's clips with their measurements, and all that was found wrong with it."""

    clips: ClipSet  # In file order, with normalised transcripts. An unreadable clip has the duration 0.
    usable: np.ndarray  # Whether each clip can be trained on.
    repeats: np.ndarray  # Whether each clip has the audio and the transcript of an earlier one.
    row_count: int  # The clips and the malformed rows.
    findings: List[Finding]  # In file order.
    unknown_characters: List[UnknownCharacter]  # Commonest first.
    unchecked_count: int = 0  # Clips with no known fault that a limit left undecoded. They count as not usable.

    @property
    def faults(self) -> List[Finding]:
        """The findings that keep a row out of training. A row may have several."""
        return [finding for finding in self.findings if finding.kind not in REMARKS]

    @property
    def unusable_count(self) -> int:
        return self.row_count - int(self.usable.sum()) - self.unchecked_count


def check_set(
    paths: Sequence[str], alphabet: Alphabet, framing: Framing, settings: CheckSettings, limit: Optional[Limit] = None
) -> CheckResult:
    """Check the manifests as one set. With a limit, only the clips that may be within it are decoded."""
    if not paths:
        raise UserError("No manifest was given.")
    # All are parsed before any audio is decoded, so that a wrong name is reported at once.
    manifests = [read_manifest(path, read_buffer=settings.read_buffer) for path in paths]
    findings = [finding for _, malformed in manifests for finding in malformed]
    parts = [clips.on_channel(channel_index(settings.channel)) for clips, _ in manifests]
    clips = ClipSet.concatenate(",".join(paths), parts)
    row_count = len(findings) + len(clips)

    clips, spellable, unknown_characters, text_faults = _check_transcripts(clips, alphabet, settings)
    everything = np.ones(len(clips), bool)
    well_written = _without(everything, text_faults)
    takes_flawed = limit is not None and limit.takes_flawed
    shortlist = None
    if limit and len(clips) > max(limit.clips, _ALWAYS_DECODED):
        shortlist = Shortlist(clips, everything if takes_flawed else well_written, limit)
    while True:
        chosen = shortlist.chosen if shortlist else everything
        clips, sound, audio_findings = _check_audio(clips, parts, chosen)
        length_faults = list(_check_lengths(clips, spellable, alphabet, framing, settings))
        usable = _without(sound & well_written, length_faults)
        if not (shortlist and shortlist.widen(clips.durations > 0 if takes_flawed else usable)):
            break

    findings += audio_findings + [clips.finding(*fault) for fault in text_faults + length_faults]
    repeats = _find_duplicates(clips, findings)
    findings += _odd_speaking_rates(clips.select(usable))
    order = {path: index for index, path in enumerate(paths)}
    findings.sort(key=lambda finding: (order[finding.manifest], finding.line))
    unchecked_count = int((well_written & ~chosen).sum())
    return CheckResult(clips, usable, repeats, row_count, findings, unknown_characters, unchecked_count)


def _without(mask: np.ndarray, faults: List[_Fault]) -> np.ndarray:
    mask = mask.copy()
    mask[[index for index, _, _ in faults]] = False
    return mask


def _check_audio(
    clips: ClipSet, parts: Sequence[ClipSet], chosen: np.ndarray
) -> Tuple[ClipSet, np.ndarray, List[Finding]]:
    """The clips with the measurements of the chosen, which of those are sound, and the others' faults.

    `parts` are the same clips, manifest by manifest.
    """
    columns = {name: np.zeros(len(clips), clips.columns[name].dtype) for name in MEASURED_COLUMNS}
    sound = np.zeros(len(clips), bool)
    findings: List[Finding] = []
    start = 0
    for part in parts:
        rows = np.flatnonzero(chosen[start : start + len(part)])
        is_part = len(rows) < len(part)
        measured, faults = measure(part.select(rows) if is_part else part, is_part)
        for name, values in columns.items():
            values[start + rows] = measured.columns[name]
        sound[start + rows] = ~np.isin(measured.columns["line"], [finding.line for finding in faults])
        findings += faults
        start += len(part)
    return clips.with_columns(**columns), sound, findings


def _check_transcripts(
    clips: ClipSet, alphabet: Alphabet, settings: CheckSettings
) -> Tuple[ClipSet, np.ndarray, List[UnknownCharacter], List[_Fault]]:
    faults = []
    transcripts = clips.transcripts.copy()
    spellable = np.ones(len(clips), bool)
    counts: Dict[str, int] = Counter()
    first_clips: Dict[str, int] = {}
    for index, written in enumerate(clips.transcripts):
        text = alphabet.normalize(written)
        unknown = alphabet.unknown_characters(text)
        if unknown:
            for character in unknown:
                counts[character] += 1
                first_clips.setdefault(character, index)
            if settings.drop_unknown_characters:
                text = alphabet.drop_unknown(text)
            else:
                spellable[index] = False
                listing = " ".join(map(repr, list(dict.fromkeys(unknown))[:10]))
                faults.append((index, UNKNOWN_CHARACTERS, f"the transcript has {listing}"))
        if not text:
            reason = "nothing is left once unknown characters are dropped" if unknown else "the row has no text"
            faults.append((index, NO_TRANSCRIPT, reason))
        if text != written:
            transcripts[index] = text
    unknown_characters = [
        UnknownCharacter(character, counts[character], clips[first_clips[character]].origin)
        for character in sorted(counts, key=counts.__getitem__, reverse=True)
    ]
    return clips.with_columns(transcript=transcripts), spellable, unknown_characters, faults


def _check_lengths(
    clips: ClipSet, spellable: np.ndarray, alphabet: Alphabet, framing: Framing, settings: CheckSettings
) -> Iterator[_Fault]:
    durations, readable = clips.durations, clips.durations > 0
    for index in np.flatnonzero(readable & (clips.columns["peak"] < SILENCE_PEAK)).tolist():
        mixed = " once its channels are mixed" if clips.columns["channels"][index] > 1 else ""
        yield index, SILENT, f"its peak is below -70 dBFS{mixed}"
    for index in np.flatnonzero(durations > settings.max_clip_seconds).tolist():
        reason = f"{durations[index]:.1f} s is over --max_clip_seconds {settings.max_clip_seconds:g}"
        yield index, TOO_LONG, reason

    frames = framing.frame_counts(durations)
    units = map(str.encode, clips.transcripts) if alphabet.bytes_mode else clips.transcripts
    # No transcript needs more than twice its length, which settles most clips without encoding them.
    upper_bounds = 2 * np.fromiter(map(len, units), np.int64, len(clips))
    for index in np.flatnonzero(readable & spellable & (upper_bounds > frames)).tolist():
        needed = frames_needed(alphabet.encode(clips.transcripts[index]))
        if needed > frames[index]:
            reason = f"{durations[index]:.2f} s gives {frames[index]} frames, and the transcript needs {needed}"
            yield index, TOO_SHORT, reason


def _comparable(clips: ClipSet) -> np.ndarray:
    """The indices of the clips with sound in them; silent ones would all be copies of one another."""
    return np.flatnonzero(clips.columns["peak"] >= SILENCE_PEAK)


def _find_duplicates(clips: ClipSet, findings: List[Finding]) -> np.ndarray:
    indices = _comparable(clips)
    _, firsts, groups = np.unique(clips.columns["checksum"][indices], return_index=True, return_inverse=True)
    originals = indices[firsts[groups]]
    repeats = np.zeros(len(clips), bool)
    for index, original in zip(indices[originals != indices].tolist(), originals[originals != indices].tolist()):
        repeats[index] = normalize("NFC", clips.transcripts[index]) == normalize("NFC", clips.transcripts[original])
        reason = f"the same audio as {clips[original].origin}" + ("" if repeats[index] else ", with another transcript")
        findings.append(clips.finding(index, DUPLICATE, reason))
    return repeats


def _odd_speaking_rates(clips: ClipSet) -> List[Finding]:
    """Clips whose text is far too long or too short for their audio, which is how a wrong transcript shows."""
    if len(clips) < _MIN_CLIPS_FOR_RATES:
        return []
    rates = clips.characters_per_second
    median = np.median(rates)
    distances = np.abs(np.log(rates / median))
    deviation = 1.4826 * np.median(distances)  # The standard deviation, were they normal, unmoved by the outliers.
    odd = np.flatnonzero(distances > max(np.log(_RATE_FACTOR), _RATE_DEVIATIONS * deviation))
    return [
        clips.finding(index, ODD_PACE, f"{rates[index]:.1f} characters a second; the median is {median:.1f}")
        for index in odd.tolist()
    ]


def find_shared_clips(earlier: ClipSet, later: ClipSet) -> List[Finding]:
    """The clips of `later` whose audio is in `earlier` too, under any name and in any lossless format."""
    candidates = _comparable(earlier)
    checksums, firsts = np.unique(earlier.columns["checksum"][candidates], return_index=True)
    shared = np.flatnonzero(np.isin(later.columns["checksum"], checksums))
    originals = candidates[firsts[np.searchsorted(checksums, later.columns["checksum"][shared])]]
    return [
        later.finding(index, SHARED, f"the same audio as {earlier[original].origin}")
        for index, original in zip(shared.tolist(), originals.tolist())
    ]
