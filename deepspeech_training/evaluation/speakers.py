"""A test's errors by speaker, and by whether the voice was trained on."""

from typing import Callable, Dict, List, NamedTuple, Sequence

from deepspeech_training.evaluation.results import ClipResult, ErrorCounts, SetResult
from deepspeech_training.voices import NOT_KNOWN


class SpeakerFigures(NamedTuple):
    """The errors of one speaker, or of a group of them."""

    name: str
    clip_count: int
    errors: ErrorCounts
    trained_on: str


def _grouped(clips: Sequence[ClipResult], key: Callable[[ClipResult], str]) -> Dict[str, List[ClipResult]]:
    groups: Dict[str, List[ClipResult]] = {}
    for clip in clips:
        groups.setdefault(key(clip), []).append(clip)
    return dict(sorted(groups.items()))


def _figures(name: str, clips: Sequence[ClipResult]) -> SpeakerFigures:
    return SpeakerFigures(name, len(clips), sum((clip.errors for clip in clips), ErrorCounts()), clips[0].trained_on)


def speaker_rows(result: SetResult, most: int) -> List[SpeakerFigures]:
    """Each speaker, best first. Over `most` are pooled by whether they were trained on, with the best and worst."""
    speakers = _grouped(result.clips, lambda clip: clip.speaker)
    if not any(speakers):
        return []
    rows = [_figures(name or "(not named)", clips) for name, clips in speakers.items()]
    rows.sort(key=lambda row: (row.errors.wer, row.errors.cer))
    if len(rows) <= most:
        return rows
    pooled = []
    for clips in _grouped(result.clips, lambda clip: clip.trained_on).values():
        count = len({clip.speaker for clip in clips})
        pooled.append(_figures(f"{count} speakers" if count > 1 else clips[0].speaker or "(not named)", clips))
    best, worst = rows[0], rows[-1]
    return [*pooled, best._replace(name=f"best: {best.name}"), worst._replace(name=f"worst: {worst.name}")]


def why_voices_are_not_known(result: SetResult) -> str:
    """Empty if it is known of every voice whether it was trained on."""
    unknown = [clip for clip in result.clips if clip.trained_on == NOT_KNOWN]
    if not unknown or result.overlap.in_training == len(result.clips):
        return ""
    if not any(clip.speaker for clip in unknown):
        reason = "the set names no speakers" if len(unknown) == len(result.clips) else "some clips name no speaker"
    elif result.training.has_unnamed_speakers:
        reason = "not all of the training clips name a speaker"
    else:
        reason = "exports and older checkpoints do not record their speakers"
    return f"It is not known whether these voices were trained on: {reason}."
