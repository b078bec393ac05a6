"""`--test_html_file`: one page, of a size that does not grow with the sets."""

import html
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, List, Optional, Sequence, Tuple

from deepspeech_training.corpus.report import counted, first_few, length_of_audio
from deepspeech_training.evaluation import html_parts
from deepspeech_training.evaluation.analysis import Analysis, Interval
from deepspeech_training.evaluation.commands import REJECTED, RIGHT
from deepspeech_training.evaluation.edits import Pair
from deepspeech_training.evaluation.report import command_lines
from deepspeech_training.evaluation.results import ClipResult, SetResult, describe_condition
from deepspeech_training.evaluation.speakers import speaker_rows, why_voices_are_not_known
from deepspeech_training.evaluation.verdict import verdict
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.voices import TrainingSpeech

# The first two are for the whole page, and are shared among its sets.
MOST_CLIPS = 100
MOST_PLAYERS = 20
_AUDIO_SECONDS = 30
_MOST_UNKNOWN_WORDS = 30
_MOST_SPEAKERS = 30
_MOST_CAUTIONS = 100
_LONGEST_SPEAKER = 40
_LONGEST_NOTE = 4000


def _figure(title: str, value: str, *notes: str, ending: str = "") -> str:
    lines = "".join(f'<p class="note">{note}</p>' for note in notes if note)
    return f'<div class="card"><small>{title}</small><span class="figure">{value}</span>{lines}{ending}</div>'


def _interval(interval: Optional[Interval]) -> str:
    return (
        f"95% interval {interval.low:.1%} to {interval.high:.1%}"
        if interval
        else "Too few clips, or too alike, for an interval"
    )


def _figures(result: SetResult, analysis: Analysis) -> str:
    errors, seconds = result.errors, sum(clip.duration for clip in result.clips)
    edits = ", ".join(f"{count:,} {kind}" for kind, count in analysis.word_edits.items())
    perfect = sum(not clip.errors.word_distance for clip in result.clips)
    lossless = sum(not math.isfinite(clip.loss) for clip in result.clips)
    words = f"Of {errors.word_length:,} words: {edits}"
    characters = f"{errors.char_distance:,} errors in {errors.char_length:,} characters"
    length = f"{seconds / 3600:.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
    unreadable = f"{result.unreadable_rows:,} unreadable rows are left out" if result.unreadable_rows else ""
    bare, without = result.errors_without_marks, f"without {html_parts.text(', '.join(result.ignored_marks))}"
    bare_wer, bare_cer = (f"<b>{bare.wer:.1%}</b> {without}", f"<b>{bare.cer:.1%}</b> {without}") if bare else ("", "")
    cards = (
        _figure("Word error rate", f"{errors.wer:.1%}", _interval(analysis.wer_interval), words, bare_wer),
        _figure("Character error rate", f"{errors.cer:.1%}", _interval(analysis.cer_interval), characters, bare_cer),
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


def _speaker_table(result: SetResult) -> str:
    rows = "".join(
        f"<tr><td>{html_parts.text(name, _LONGEST_SPEAKER)}</td><td>{trained_on}</td>"
        + _numbers("td", f"{count:,}", f"{errors.cer:.1%}", f"{errors.wer:.1%}")
        + "</tr>"
        for name, count, errors, trained_on in speaker_rows(result, _MOST_SPEAKERS)
    )
    heading = f"<tr><th>Speaker</th><th>Trained on</th>{_numbers('th', 'Clips', 'CER', 'WER')}</tr>"
    table, doubt = f"<table>{heading}{rows}</table>" if rows else "", why_voices_are_not_known(result)
    content = table + (f"<p>{doubt}</p>" if doubt else "")
    return f'<div class="cards"><div class="card"><h3>By speaker</h3>{content}</div></div>' if content else ""


def _unknown_words(result: SetResult) -> str:
    unknown = result.unknown_words
    if unknown is None:
        return ""
    counts = Counter(unit for clip in result.clips for unit in clip.outside_vocabulary)
    commonest = sorted(counts, key=lambda unit: (-counts[unit], unit))[:_MOST_UNKNOWN_WORDS]
    listed = ", ".join(f"{html_parts.unit(unit)} ({counts[unit]:,})" for unit in commonest)
    title = f"{unknown.unit.capitalize()}s outside the vocabulary"
    notes = html.escape(unknown.summary), f"Commonest: {listed}" if listed else ""
    advice = f"<p>{html.escape(unknown.advice)}</p>" if unknown.advice else ""
    return f'<div class="cards">{_figure(title, f"{unknown.share:.1%}", *notes, ending=advice)}</div>'


def _confusion_table(title: str, confusions: List[Tuple[Pair, int]]) -> str:
    rows = "".join(
        f"<tr><td>{html_parts.unit(pair.reference)}</td><td>{html_parts.unit(pair.hypothesis)}</td>"
        f'<td><small class="key {pair.kind}">{pair.kind}</small></td>{_numbers("td", f"{count:,}")}</tr>'
        for pair, count in confusions
    )
    heading = f"<tr><th>Reference</th><th>Result</th><th></th>{_numbers('th', 'Times')}</tr>"
    return f'<div class="card"><h3>{title}</h3><table>{heading}{rows}</table></div>' if rows else ""


def _is_outside_vocabulary(unit: str, clip: ClipResult, by_characters: bool) -> bool:
    """The page and the scorer may divide a text differently, one into words and the other into characters."""
    if clip.unknown_words and clip.unknown_words.unit == "character":
        return any(character in unit for character in clip.outside_vocabulary)
    return bool(unit) and (clip.reference if by_characters else unit) in clip.outside_vocabulary


def _clip(clip: ClipResult, with_player: bool, by_characters: bool) -> str:
    pairs = html_parts.aligned(
        clip.reference, clip.hypothesis, by_characters, lambda unit: _is_outside_vocabulary(unit, clip, by_characters)
    )
    player = html_parts.player(clip.source, _AUDIO_SECONDS) if with_player and clip.source else ""
    facts = f"CER {clip.errors.cer:.0%} \u00b7 loss {_loss(clip.loss)} \u00b7 {clip.duration:.1f} s"
    return (
        f'<article class="clip"><header><div><b>WER {clip.errors.wer:.0%}</b> \u00b7 {facts}'
        f"<br><small>{html_parts.text(clip.clip_id)}</small></div>{player}</header>{pairs}</article>"
    )


def _worst_clips(result: SetResult, most_clips: int, most_players: int) -> Iterator[str]:
    # In a language that is written without spaces, a whole clip is one word.
    by_characters = result.errors.char_length > 0 and all(" " not in clip.reference for clip in result.clips)

    def badness(clip: ClipResult) -> Tuple[float, int]:
        errors = clip.errors
        return (errors.cer, errors.char_distance) if by_characters else (errors.wer, errors.word_distance)

    faulty = (clip for clip in result.clips if badness(clip)[1] and clip.outcome not in (RIGHT, REJECTED))
    wrong = sorted(faulty, key=badness, reverse=True)
    if not wrong:
        yield '<p class="card">No clip has an error.</p>'
        return
    keys = html_parts.KEYS
    if result.unknown_words and result.unknown_words.unknown:
        keys += ' <span class="key unknown"><bdi>outside the vocabulary</bdi></span>'
    shown = wrong[:most_clips]
    share = f"{len(shown)} of the {len(wrong):,} with errors"
    yield f'<div class="card"><h3>Worst clips <small>{share}</small></h3>'
    yield f'<p class="note legend">The reference is above and the result below. {keys}</p>'
    with ThreadPoolExecutor(usable_cores()) as pool:  # Encoding the audio is most of a page's time.
        yield from pool.map(lambda rank: _clip(shown[rank], rank < most_players, by_characters), range(len(shown)))
    yield "</div>"


def _cautions(cautions: Sequence[str]) -> str:
    def item(caution: str) -> str:
        return f"<li>{'<br>'.join(html_parts.text(line, _LONGEST_NOTE) for line in caution.splitlines())}</li>"

    items = "".join(map(item, first_few(list(dict.fromkeys(cautions)), _MOST_CAUTIONS)))
    return f'<div class="card caution cautions"><h3>Cautions</h3><ul>{items}</ul></div>' if items else ""


def _training(speech: TrainingSpeech) -> List[str]:
    voices = f"; it has heard {counted(speech.voice_count, 'voice')}" if speech.voice_count else ""
    verb = "Fine-tuned" if speech.is_fine_tuned else "Trained"
    return [f"{verb} on {length_of_audio(speech.seconds)} of speech{voices}."] if speech.seconds else []


def _body(sets: Sequence[Tuple[SetResult, Analysis]], cautions: Sequence[str]) -> Iterator[str]:
    yield _cautions(cautions)
    for number, (result, _) in enumerate(sets if len(sets) > 1 else ()):
        yield f'<p><a href="#set{number}">{html_parts.text(result.name)}</a>: WER {result.errors.wer:.1%}</p>'
    for number, (result, analysis) in enumerate(sets):
        yield f'<section><h2 id="set{number}">{html_parts.text(result.name)}</h2>'
        if result.condition:
            condition = html_parts.text(describe_condition(result.condition), _LONGEST_NOTE)
            yield f'<p class="condition">Tested under {condition}. The players have the clips as recorded.</p>'
        yield from (f'<p class="card caution">{note}</p>' for note in result.overlap.notes(len(result.clips)))
        yield _figures(result, analysis)
        yield _speaker_table(result)
        yield _unknown_words(result)
        yield f'<div class="cards">{_length_table(analysis)}</div><div class="cards wide">'
        yield _confusion_table("Commonest word errors", analysis.word_confusions)
        yield _confusion_table("Commonest character errors", analysis.character_confusions)
        yield "</div>"
        yield from _worst_clips(result, *(len(range(number, most, len(sets))) for most in (MOST_CLIPS, MOST_PLAYERS)))
        if analysis.wer_interval or analysis.cer_interval:
            yield f'<p class="note">The intervals come from resampling the {analysis.resampled}.</p>'
        yield "</section>"


def write_html(
    path: str, sets: Sequence[Tuple[SetResult, Analysis]], about: Sequence[str], cautions: Sequence[str] = ()
) -> None:
    """`about` holds lines for the top of the page."""
    results = [result for result, _ in sets]
    about = [*about, *_training(results[0].training)]
    lead = [line for result in results for line in command_lines(result)] or verdict(results)
    html_parts.write_page(path, "Test report", about, _body(sets, cautions), lead)
