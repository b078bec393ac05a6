"""Rankings of disputed transcripts: their top for a terminal, the whole as a table, and a page on which to listen."""

import math
from itertools import chain
from typing import Iterator, Sequence

from deepspeech_training.corpus.clips import Clip
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.report import counted, shortened
from deepspeech_training.evaluation import html_parts
from deepspeech_training.evaluation.disputes import Dispute, Ranking
from deepspeech_training.io.storage import absolute

_PRINTED = 10
_LONGEST_QUOTE = 100
_LONGEST_ON_THE_PAGE = 2000
_AUDIO_SECONDS = 60
_COLUMNS = ("rank", "score", "manifest", "line", "audio", "transcript", "heard", "stretch_start", "stretch_end")
_ADVICE = (
    "A score is near 0 where the model agrees, and near 1 or above where another text would fit as well.",
    "A model that was trained on these clips may repeat a wrong transcript from memory, so go by what you hear.",
    "Listen from the top, and stop when the transcripts have been right for a while.",
)


def _verdict(dispute: Dispute) -> str:
    if math.isinf(dispute.score):
        return "too short for its transcript"
    where = ", worst at {:.1f} to {:.1f} s".format(*dispute.stretch) if dispute.stretch else ""
    return f"score {dispute.score:.2f}{where}"


def ranking_lines(ranking: Ranking) -> Iterator[str]:
    count = counted(len(ranking.disputes), "clip")
    yield f"The most disputed transcripts of {ranking.clips.name} ({count}, median score {ranking.median:.2f})"
    for rank, dispute in enumerate(ranking.disputes[:_PRINTED], 1):
        yield f"  {rank:>2}. {ranking.clips.finding(dispute.index, '', _verdict(dispute))}"
        yield f"      written: {shortened(dispute.clip.transcript, _LONGEST_QUOTE)!r}"
        yield f"      heard:   {shortened(dispute.heard, _LONGEST_QUOTE)!r}"


def _rows(ranking: Ranking) -> Iterator[Sequence[object]]:
    manifests, lines = ranking.clips.columns["manifest"], ranking.clips.columns["line"]
    for rank, dispute in enumerate(ranking.disputes, 1):
        texts = dispute.clip.id, dispute.clip.transcript, dispute.heard
        stretch = [f"{seconds:.2f}" for seconds in dispute.stretch] if dispute.stretch else ["", ""]
        yield (rank, f"{dispute.score:.4f}", manifests[dispute.index], lines[dispute.index], *texts, *stretch)


def write_ranking(path: str, rankings: Sequence[Ranking]) -> None:
    write_csv(path, (row for ranking in rankings for row in _rows(ranking)), _COLUMNS, errors="backslashreplace")


def _where_to_correct(clip: Clip) -> str:
    """With the whole path, since the page may be opened from any folder."""
    if clip.source.record >= 0:
        return "Correct it in the manifest that this archive was made from."
    manifest, _, line = clip.origin.rpartition(":")
    return f"To correct it, edit <b>line {line}</b> of {html_parts.text(absolute(manifest), _LONGEST_ON_THE_PAGE)}"


def _entry(rank: int, dispute: Dispute, by_characters: bool) -> str:
    clip = dispute.clip
    facts = [f"<b>{rank}. {_verdict(dispute).capitalize()}</b>", f"{clip.duration:.1f} s long"]
    facts += ["heard otherwise only when slowed"] * dispute.is_heard_altered
    heading = " \u00b7 ".join(facts)
    place = f"<small>{html_parts.text(clip.id)}<br>{_where_to_correct(clip)}</small>"
    player = html_parts.player(clip.source, _AUDIO_SECONDS)
    return (
        f'<article class="clip"><header><div>{heading}<br>{place}</div>{player}</header>'
        f'<p class="transcript">{html_parts.text(clip.transcript, _LONGEST_ON_THE_PAGE)}</p>'
        f"{html_parts.aligned(clip.transcript, dispute.heard, by_characters)}</article>"
    )


def _index(rankings: Sequence[Ranking]) -> Iterator[str]:
    for number, ranking in enumerate(rankings if len(rankings) > 1 else ()):
        facts = f"{counted(len(ranking.disputes), 'clip')}, median score {ranking.median:.2f}"
        caution = "; <b>this ranking may say little</b>" if ranking.caution else ""
        yield f'<p><a href="#set{number}">{html_parts.text(ranking.clips.name)}</a>: {facts}{caution}</p>'


def _section(number: int, ranking: Ranking, most_clips: int) -> Iterator[str]:
    shown = ranking.disputes[:most_clips]
    by_characters = all(" " not in transcript for transcript in ranking.clips.transcripts)
    share = f"{len(shown)} of {len(ranking.disputes):,}; the median score is {ranking.median:.2f}"
    legend = f"Under each transcript, what is written stands over what the model hears. {html_parts.KEYS}"
    yield f'<section><h2 id="set{number}">{html_parts.text(ranking.clips.name)}</h2>'
    if ranking.caution:
        yield f'<p class="card caution">{html_parts.text(ranking.caution, _LONGEST_ON_THE_PAGE)}</p>'
    yield f'<div class="card"><h3>Most disputed <small>{share}</small></h3><p class="note legend">{legend}</p>'
    yield from (_entry(rank, dispute, by_characters) for rank, dispute in enumerate(shown, 1))
    yield "</div></section>"


def write_page(path: str, rankings: Sequence[Ranking], model: str, most_clips: int) -> None:
    """With the first `most_clips` of each ranking."""
    sections = (part for number, ranking in enumerate(rankings) for part in _section(number, ranking, most_clips))
    html_parts.write_page(
        path, "Disputed transcripts", (f"Model: {model}", *_ADVICE), chain(_index(rankings), sections)
    )
