"""`--test_html_file`: one page with no script and nothing to fetch, of a size that does not grow with the sets."""

import base64
import html
import io
import math
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Iterator, List, Optional, Sequence, Tuple

import soundfile
import soxr

from deepspeech_training.evaluation.analysis import Analysis, Interval, Pair, align
from deepspeech_training.evaluation.results import ClipResult, SetResult
from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.audio.faults import AudioError

# The first two are for the whole page, and are shared among its sets.
MOST_CLIPS = 100
MOST_PLAYERS = 20
_AUDIO_SECONDS = 30
_MOST_PAIRS = 150
_MOST_UNKNOWN_WORDS = 30
_LONGEST_UNIT = 40
_LONGEST_NAME = 200
_AUDIO_RATE = 16000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; media-src data:"
STYLE = "\n" + Path(__file__).with_name("report.css").read_text("utf-8")
_NOTHING = "\u2013"


def _text(text: str, longest: int = _LONGEST_NAME) -> str:
    """A user's text, inert and isolated, so that right-to-left writing does not reorder what is around it."""
    text = text if len(text) <= longest else f"{text[: longest // 2]}\u2026{text[1 - longest // 2 :]}"
    shown = "".join("\ufffd" if unicodedata.category(each) in ("Cc", "Cs") else each for each in text)
    return f"<bdi>{html.escape(shown)}</bdi>"


def _unit(unit: str) -> str:
    return _text({"": _NOTHING, " ": "\u2423"}.get(unit, unit), _LONGEST_UNIT)


def _figure(title: str, value: str, *notes: str, ending: str = "") -> str:
    lines = "".join(f'<p class="note">{note}</p>' for note in notes if note)
    return f'<div class="card"><small>{title}</small><span class="figure">{value}</span>{lines}{ending}</div>'


def _interval(interval: Optional[Interval]) -> str:
    return f"95% interval {interval.low:.1%} to {interval.high:.1%}" if interval else ""


def _figures(result: SetResult, analysis: Analysis) -> str:
    errors, seconds = result.errors, sum(clip.duration for clip in result.clips)
    edits = ", ".join(f"{count:,} {kind}" for kind, count in analysis.word_edits.items())
    perfect = sum(not clip.errors.word_distance for clip in result.clips)
    lossless = sum(not math.isfinite(clip.loss) for clip in result.clips)
    words = f"Of {errors.word_length:,} words: {edits}"
    characters = f"{errors.char_distance:,} errors in {errors.char_length:,} characters"
    length = f"{seconds / 3600:.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
    unreadable = f"{result.unreadable_rows:,} unreadable rows are left out" if result.unreadable_rows else ""
    cards = (
        _figure("Word error rate", f"{errors.wer:.1%}", _interval(analysis.wer_interval), words),
        _figure("Character error rate", f"{errors.cer:.1%}", _interval(analysis.cer_interval), characters),
        _figure("Clips", f"{len(result.clips):,}", f"{length} of audio", f"{perfect:,} with no wrong word", unreadable),
        _figure("CTC loss", _loss(result.loss), "Mean over the clips", f"{lossless:,} have none" if lossless else ""),
    )
    return f'<div class="cards">{"".join(cards)}</div>'


def _loss(loss: float) -> str:
    return f"{loss:.2f}" if math.isfinite(loss) else "none"


def _numbers(tag: str, *cells: str) -> str:
    return "".join(f'<{tag} class="number">{cell}</{tag}>' for cell in cells)


def _length_table(analysis: Analysis) -> str:
    highest = max(band.errors.wer for band in analysis.bands) or 1
    rows = "".join(
        f"<tr><td>{shortest} to {longest} s</td>"
        + _numbers("td", f"{count:,}", f"{errors.word_length:,}", f"{errors.cer:.1%}", f"{errors.wer:.1%}")
        + f'<td class="chart"><div class="bar" style="width:{errors.wer / highest:.1%}"></div></td></tr>'
        for shortest, longest, count, errors in analysis.bands
    )
    heading = f'<tr><th>Length</th>{_numbers("th", "Clips", "Words", "CER", "WER")}<th class="chart"></th></tr>'
    return f'<div class="card"><h3>By clip length</h3><table>{heading}{rows}</table></div>'


def _unknown_words(result: SetResult) -> str:
    unknown = result.unknown_words
    if unknown is None:
        return ""
    counts = Counter(unit for clip in result.clips for unit in clip.outside_vocabulary)
    commonest = sorted(counts, key=lambda unit: (-counts[unit], unit))[:_MOST_UNKNOWN_WORDS]
    listed = ", ".join(f"{_unit(unit)} ({counts[unit]:,})" for unit in commonest)
    title = f"{unknown.unit.capitalize()}s outside the vocabulary"
    notes = html.escape(unknown.summary), f"Commonest: {listed}" if listed else ""
    advice = f"<p>{html.escape(unknown.advice)}</p>" if unknown.advice else ""
    return f'<div class="cards">{_figure(title, f"{unknown.share:.1%}", *notes, ending=advice)}</div>'


def _confusion_table(title: str, confusions: List[Tuple[Pair, int]]) -> str:
    rows = "".join(
        f"<tr><td>{_unit(pair.reference)}</td><td>{_unit(pair.hypothesis)}</td>"
        f'<td><small class="key {pair.kind}">{pair.kind}</small></td>{_numbers("td", f"{count:,}")}</tr>'
        for pair, count in confusions
    )
    heading = f"<tr><th>Reference</th><th>Result</th><th></th>{_numbers('th', 'Times')}</tr>"
    return f'<div class="card"><h3>{title}</h3><table>{heading}{rows}</table></div>' if rows else ""


def _player(clip: ClipResult) -> str:
    if clip.source is None:
        return ""
    try:
        recording = clip.source.decode()
    except AudioError:
        return "<small>Its audio can no longer be read.</small>"
    samples = soxr.resample(recording.samples[: _AUDIO_SECONDS * recording.rate], recording.rate, _AUDIO_RATE)
    # MP3, because every browser plays it. At a constant rate its size has a bound, and its length shows exactly.
    file = io.BytesIO()
    soundfile.write(
        file, samples.clip(-1, 1), _AUDIO_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.8
    )
    cut = f"<small>first {_AUDIO_SECONDS} s</small>" if clip.duration > _AUDIO_SECONDS else ""
    return f'<audio controls src="data:audio/mpeg;base64,{base64.b64encode(file.getvalue()).decode()}"></audio>{cut}'


def _is_right_to_left(text: str) -> bool:
    strong = (kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL"))
    return next(strong, "L") != "L"


def _is_outside_vocabulary(unit: str, clip: ClipResult, by_characters: bool) -> bool:
    """The page and the scorer may divide a text differently, one into words and the other into characters."""
    if clip.unknown_words and clip.unknown_words.unit == "character":
        return any(character in unit for character in clip.outside_vocabulary)
    return bool(unit) and (clip.reference if by_characters else unit) in clip.outside_vocabulary


def _pair(pair: Pair, is_unknown: bool) -> str:
    classes = f"{pair.kind} unknown" if is_unknown else pair.kind
    return f'<span class="{classes}">{_unit(pair.reference)}{_unit(pair.hypothesis)}</span>'


def _clip(clip: ClipResult, with_player: bool, by_characters: bool) -> str:
    if by_characters:
        pairs = align(clip.reference, clip.hypothesis)
    else:
        pairs = align(clip.reference.split(), clip.hypothesis.split())
    shown = "".join(
        _pair(pair, _is_outside_vocabulary(pair.reference, clip, by_characters)) for pair in pairs[:_MOST_PAIRS]
    )
    rest = f"<small>and {len(pairs) - _MOST_PAIRS:,} more</small>" if len(pairs) > _MOST_PAIRS else ""
    direction = "rtl" if _is_right_to_left(clip.reference or clip.hypothesis) else "ltr"
    facts = f"CER {clip.errors.cer:.0%} \u00b7 loss {_loss(clip.loss)} \u00b7 {clip.duration:.1f} s"
    return (
        f'<article class="clip"><header><div><b>WER {clip.errors.wer:.0%}</b> \u00b7 {facts}'
        f"<br><small>{_text(clip.clip_id)}</small></div>{_player(clip) if with_player else ''}</header>"
        f'<div class="pairs" dir="{direction}">{shown}{rest}</div></article>'
    )


def _worst_clips(result: SetResult, most_clips: int, most_players: int) -> Iterator[str]:
    # In a language that is written without spaces, a whole clip is one word.
    by_characters = result.errors.char_length > 0 and all(" " not in clip.reference for clip in result.clips)

    def badness(clip: ClipResult) -> Tuple[float, int]:
        errors = clip.errors
        return (errors.cer, errors.char_distance) if by_characters else (errors.wer, errors.word_distance)

    wrong = sorted((clip for clip in result.clips if badness(clip)[1]), key=badness, reverse=True)
    if not wrong:
        yield '<p class="card">No clip has an error.</p>'
        return
    keys = " ".join(f'<span class="key {kind}">{kind}</span>' for kind in ("substituted", "deleted", "inserted"))
    if result.unknown_words and result.unknown_words.unknown:
        keys += ' <span class="key unknown"><bdi>outside the vocabulary</bdi></span>'
    share = f"{min(most_clips, len(wrong))} of the {len(wrong):,} with errors"
    yield f'<div class="card"><h3>Worst clips <small>{share}</small></h3>'
    yield f'<p class="note legend">The reference is above and the result below. {keys}</p>'
    yield from (_clip(clip, rank < most_players, by_characters) for rank, clip in enumerate(wrong[:most_clips]))
    yield "</div>"


def _page(sets: Sequence[Tuple[SetResult, Analysis]], about: Sequence[str]) -> Iterator[str]:
    yield '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1"><title>Test report</title>'
    yield f"<style>{STYLE}</style></head><body><h1>Test report</h1>"
    yield from (f'<p class="note">{_text(line, 2 * _LONGEST_NAME)}</p>' for line in about)
    for number, (result, _) in enumerate(sets if len(sets) > 1 else ()):
        yield f'<p><a href="#set{number}">{_text(result.name)}</a>: WER {result.errors.wer:.1%}</p>'
    for number, (result, analysis) in enumerate(sets):
        yield f'<section><h2 id="set{number}">{_text(result.name)}</h2>'
        yield _figures(result, analysis)
        yield _unknown_words(result)
        yield f'<div class="cards">{_length_table(analysis)}</div><div class="cards wide">'
        yield _confusion_table("Commonest word errors", analysis.word_confusions)
        yield _confusion_table("Commonest character errors", analysis.character_confusions)
        yield "</div>"
        yield from _worst_clips(result, *(len(range(number, most, len(sets))) for most in (MOST_CLIPS, MOST_PLAYERS)))
        if analysis.wer_interval or analysis.cer_interval:
            yield f'<p class="note">The intervals come from resampling the {analysis.resampled}.</p>'
        yield "</section>"
    yield "</body></html>\n"


def write_html(path: str, sets: Sequence[Tuple[SetResult, Analysis]], about: Sequence[str]) -> None:
    """`about` holds lines for the top of the page."""
    with replacing(path) as file:
        file.write("\n".join(_page(sets, about)).encode("utf-8"))
