"""The times of a recording's words, as subtitles and as Praat's tiers."""

from itertools import groupby
from pathlib import Path
from typing import Iterator, List, Sequence

from deepspeech_training.aligning.alignment import Alignment, PlacedWord
from deepspeech_training.aligning.script import Ending, Script
from deepspeech_training.io.storage import write_keeping_earlier
from deepspeech_training.runtime.formats import srt_text
from deepspeech_training.runtime.transcripts import Segment, TimedWord
from deepspeech_training.transcription.praat import grid_text

_SUBTITLE_MARGIN = 0.5  # the most seconds that a sentence is shown after its end
_SHORTEST_WORD = 0.001


def write_word_times(stem: Path, formats: Sequence[str], script: Script, alignment: Alignment) -> None:
    words, texts = _in_order(alignment.words), {}
    if words and "srt" in formats:
        texts["srt"] = "".join(srt_text(_subtitles(words, script, alignment.seconds)))
        texts["words.srt"] = "".join(srt_text(_segment([word], word.end, script) for word in words))
    if words and "textgrid" in formats:
        texts["TextGrid"] = _textgrid(words, script, alignment)
    for ending, text in texts.items():
        write_keeping_earlier(Path(f"{stem}.{ending}"), text.encode("utf-8"))


def _in_order(words: Sequence[PlacedWord]) -> List[PlacedWord]:
    """To the millisecond, with none that is empty or overlaps another, as both formats need."""
    ordered, latest = [], 0.0
    for word in words:
        start = max(round(word.start, 3), latest)
        latest = round(max(word.end, start + _SHORTEST_WORD), 3)
        ordered.append(word._replace(start=start, end=latest))
    return ordered


def _segment(words: Sequence[PlacedWord], end: float, script: Script) -> Segment:
    texts = (script.as_printed(word.number, word.number + 1) for word in words)
    timed = (TimedWord(text, word.start, word.end, word.score) for text, word in zip(texts, words))
    return Segment(words[0].start, end, script.as_printed(words[0].number, words[-1].number + 1), tuple(timed))


def _subtitles(words: Sequence[PlacedWord], script: Script, seconds: float) -> Iterator[Segment]:
    """One for each sentence, or each part of one that was aligned."""
    next_starts = [*(word.start for word in words[1:]), max(seconds, words[-1].end)]
    for _, run in groupby(range(len(words)), lambda index: words[index].number - index):
        indices = list(run)
        first = indices[0]
        for last in indices:
            if last == indices[-1] or script.words[words[last].number].ending == Ending.SENTENCE:
                end = min(words[last].end + _SUBTITLE_MARGIN, next_starts[last])
                yield _segment(words[first : last + 1], end, script)
                first = last + 1


def _textgrid(words: Sequence[PlacedWord], script: Script, alignment: Alignment) -> str:
    transcripts = (script.transcript(*alignment.numbers(clip)) for clip in alignment.clips)
    tiers = {
        "clips": [(clip.start_time, clip.end_time, text) for clip, text in zip(alignment.clips, transcripts)],
        "words": [(word.start, word.end, script.words[word.number].text) for word in words],
        "doubtful": [(word.start, word.end, "?") for word in words if not word.is_trusted],
    }
    seconds = max(alignment.seconds, *(intervals[-1][1] for intervals in tiers.values() if intervals))
    return grid_text([{"class": "IntervalTier", "name": name, "entries": tiers[name]} for name in tiers], 0, seconds)
