"""What our pages are made of. A page is one file, with no script and nothing to fetch."""

import base64
import html
import io
import itertools
import unicodedata
from pathlib import Path
from typing import Callable, Iterable, Sequence

import soundfile
import soxr

from deepspeech_training.corpus.clips import AudioSource
from deepspeech_training.evaluation.edits import Pair, align
from deepspeech_training.io.storage import replacing
from deepspeech_training.runtime.audio.faults import AudioError

STYLE = "\n" + Path(__file__).with_name("report.css").read_text("utf-8")
KEYS = " ".join(f'<span class="key {kind}">{kind}</span>' for kind in ("substituted", "deleted", "inserted"))
_MOST_PAIRS = 150
_LONGEST_UNIT = 40
_LONGEST_NAME = 200
_AUDIO_RATE = 16000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; media-src data:"
_NOTHING = "\u2013"


def text(content: str, longest: int = _LONGEST_NAME) -> str:
    """A user's text, inert and isolated, so that right-to-left writing does not reorder what is around it."""
    if len(content) > longest:
        content = f"{content[: longest // 2]}\u2026{content[1 - longest // 2 :]}"
    shown = "".join("\ufffd" if unicodedata.category(each) in ("Cc", "Cs") else each for each in content)
    return f"<bdi>{html.escape(shown)}</bdi>"


def unit(content: str) -> str:
    """A word or a character, with a sign for a space or for none."""
    return text({"": _NOTHING, " ": "\u2423"}.get(content, content), _LONGEST_UNIT)


def player(source: AudioSource, most_seconds: int) -> str:
    """It holds its audio, so it plays wherever the page is, and whatever form the clip has."""
    try:
        recording = source.decode()
    except AudioError:
        return "<small>Its audio can no longer be read.</small>"
    kept = recording.samples[: most_seconds * recording.rate]
    samples = soxr.resample(kept, recording.rate, _AUDIO_RATE)
    # MP3, because every browser plays it. At a constant rate its size has a bound, and its length shows exactly.
    file = io.BytesIO()
    soundfile.write(
        file, samples.clip(-1, 1), _AUDIO_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.8
    )
    cut = f"<small>first {most_seconds} s</small>" if len(kept) < len(recording.samples) else ""
    return f'<audio controls src="data:audio/mpeg;base64,{base64.b64encode(file.getvalue()).decode()}"></audio>{cut}'


def _is_right_to_left(content: str) -> bool:
    strong = (kind for kind in map(unicodedata.bidirectional, content) if kind in ("L", "R", "AL"))
    return next(strong, "L") != "L"


def _pair(pair: Pair, is_unknown: bool) -> str:
    classes = f"{pair.kind} unknown" if is_unknown else pair.kind
    return f'<span class="{classes}">{unit(pair.reference)}{unit(pair.hypothesis)}</span>'


def aligned(
    reference: str, hypothesis: str, by_characters: bool, is_unknown: Callable[[str], bool] = lambda _: False
) -> str:
    """The one over the other, with their differences in colour. `is_unknown` picks units of the reference to mark."""
    pairs = align(reference, hypothesis) if by_characters else align(reference.split(), hypothesis.split())
    shown = "".join(_pair(pair, is_unknown(pair.reference)) for pair in pairs[:_MOST_PAIRS])
    rest = f"<small>and {len(pairs) - _MOST_PAIRS:,} more</small>" if len(pairs) > _MOST_PAIRS else ""
    direction = "rtl" if _is_right_to_left(reference or hypothesis) else "ltr"
    return f'<div class="pairs" dir="{direction}">{shown}{rest}</div>'


def write_page(path: str, title: str, about: Sequence[str], body: Iterable[str], lead: Sequence[str] = ()) -> None:
    """`lead` and `about` hold plain lines for the top of the page, and `body` the HTML that follows."""
    opening = (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title>',
        f"<style>{STYLE}</style></head><body><h1>{title}</h1>",
        *(f'<p class="lead">{html.escape(line)}</p>' for line in lead),
        *(f'<p class="note">{text(line, 2 * _LONGEST_NAME)}</p>' for line in about),
    )
    with replacing(path) as file:
        for part in itertools.chain(opening, body, ["</body></html>"]):
            file.write(f"{part}\n".encode())
