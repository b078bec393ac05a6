"""The test report and `--test_output_file`, in the forms that scripts written for DeepSpeech parse."""

import json
import math
from dataclasses import asdict
from typing import Dict, Iterator, Optional, Sequence

from deepspeech_training.corpus.report import printable, shortened
from deepspeech_training.evaluation.analysis import Analysis, Interval
from deepspeech_training.evaluation.commands import describe_outcomes
from deepspeech_training.evaluation.edits import Pair
from deepspeech_training.evaluation.results import ClipResult, SetResult, describe_condition
from deepspeech_training.evaluation.speakers import speaker_rows, why_voices_are_not_known
from deepspeech_training.io.progress import RULE
from deepspeech_training.io.storage import replacing

_CONFUSIONS_PRINTED = 6
_SPEAKERS_PRINTED = 6
_LONGEST_UNIT = 40


def report_lines(result: SetResult, count: int) -> Iterator[str]:
    yield f"Test on {result.name} - WER: {result.wer:f}, CER: {result.cer:f}, loss: {result.loss:f}"
    yield RULE
    clips = result.clips
    starts = {"Best": 0, "Median": len(clips) // 2 - count // 2, "Worst": len(clips) - count}
    for heading, start in starts.items():
        yield f"{heading} WER: "
        yield RULE
        for clip in clips[max(0, start) :][:count]:
            yield f"WER: {clip.errors.wer:f}, CER: {clip.errors.cer:f}, loss: {clip.loss:f}"
            yield f" - wav: file://{clip.clip_id}"
            yield f' - src: "{clip.reference}"'
            yield f' - res: "{clip.hypothesis}"'
            yield RULE


def _rate(name: str, rate: float, interval: Optional[Interval], resampled: str) -> str:
    if interval is None:
        return f"{name} error rate {rate:.1%} ({resampled}: too few, or too alike, for an interval)"
    return f"{name} error rate {rate:.1%}, 95% interval {interval.low:.1%} to {interval.high:.1%} (over {resampled})"


def _confusion(pair: Pair) -> str:
    if pair.kind == "substituted":
        return f"{pair.reference[:_LONGEST_UNIT]!r} as {pair.hypothesis[:_LONGEST_UNIT]!r}"
    return f"{(pair.reference or pair.hypothesis)[:_LONGEST_UNIT]!r} {pair.kind}"


def scope_lines(result: SetResult, analysis: Analysis) -> Iterator[str]:
    """What the figures hold for: how sure they are, for which voices, and what flatters them."""
    yield _rate("Word", result.errors.wer, analysis.wer_interval, analysis.resampled)
    yield _rate("Character", result.errors.cer, analysis.cer_interval, analysis.resampled)
    bare = result.errors_without_marks
    if bare:
        marks = printable(", ".join(result.ignored_marks))
        yield f"Without {marks}: word error rate {bare.wer:.1%}, character error rate {bare.cer:.1%}"
    rows = speaker_rows(result, _SPEAKERS_PRINTED)
    if rows:
        yield f"{'By speaker':<25}{'clips':>8}{'word errors':>14}{'character errors':>19}   trained on"
    for name, count, errors, trained_on in rows:
        yield f"  {shortened(printable(name), 23):<23}{count:>8}{errors.wer:>14.1%}{errors.cer:>19.1%}   {trained_on}"
    yield from filter(None, [why_voices_are_not_known(result), *result.overlap.notes(len(result.clips))])


def command_lines(result: SetResult) -> Iterator[str]:
    if any(clip.outcome for clip in result.clips):
        yield describe_outcomes(clip.outcome for clip in result.clips)
        yield "The error rates count the words of other speech as deleted, even where it was rightly rejected."


def analysis_lines(result: SetResult, analysis: Analysis) -> Iterator[str]:
    """These follow the report. They avoid its words (WER, CER, loss), so that no script takes them for it."""
    errors, edits = result.errors, ", ".join(f"{count} {kind}" for kind, count in analysis.word_edits.items())
    if result.condition:
        yield f"Condition: {describe_condition(result.condition)}"
    if any(clip.outcome for clip in result.clips):
        yield from (*command_lines(result), RULE)
        return
    yield from scope_lines(result, analysis)
    yield f"Of {errors.word_length} words: {edits}"
    yield f"{'By clip length':<16}{'clips':>8}{'words':>9}{'word errors':>14}{'character errors':>19}"
    for shortest, longest, count, band in analysis.bands:
        yield f"  {f'{shortest} to {longest} s':<14}{count:>8}{band.word_length:>9}{band.wer:>14.1%}{band.cer:>19.1%}"
    for name, confusions in ("word", analysis.word_confusions), ("character", analysis.character_confusions):
        if confusions:
            listed = (f"{_confusion(pair)} ({count})" for pair, count in confusions[:_CONFUSIONS_PRINTED])
            yield f"Commonest {name} errors: {', '.join(listed)}"
    if result.unknown_words:
        yield from filter(None, (result.unknown_words.summary, result.unknown_words.advice))
    yield RULE


def _unknown_word_keys(clip: ClipResult) -> Dict[str, object]:
    unknown = clip.unknown_words
    if unknown is None:
        return {}
    return {
        "unknown_words": clip.outside_vocabulary,
        "unknown_word_errors": unknown.unknown_errors,
        "unknown_word_share": unknown.share,
        "unknown_word_error_rate": unknown.error_rate if unknown.unknown else None,
    }


def _keys_without_marks(clip: ClipResult) -> Dict[str, object]:
    bare = clip.errors_without_marks
    return {"without_marks": {**asdict(bare), "cer": bare.cer, "wer": bare.wer}} if bare else {}


def write_json(path: str, results: Sequence[SetResult]) -> None:
    samples = [
        {
            "wav_filename": clip.clip_id,
            "src": clip.reference,
            "res": clip.hypothesis,
            "loss": clip.loss if math.isfinite(clip.loss) else None,  # JSON has no infinity
            "char_distance": clip.errors.char_distance,
            "char_length": clip.errors.char_length,
            "word_distance": clip.errors.word_distance,
            "word_length": clip.errors.word_length,
            "cer": clip.errors.cer,
            "wer": clip.errors.wer,
            **_unknown_word_keys(clip),
            **_keys_without_marks(clip),
            **({"outcome": clip.outcome} if clip.outcome else {}),
            **({"speaker": clip.speaker, "trained_on": clip.trained_on} if clip.speaker else {}),
            **({"condition": result.condition} if result.condition else {}),
        }
        for result in results
        for clip in result.clips
    ]
    with replacing(path) as file:
        file.write(json.dumps(samples, indent=2, ensure_ascii=False).encode("utf-8", "backslashreplace"))
