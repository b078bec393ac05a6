"""What finding the ends of utterances costs in errors, and how long a word waits for its text.

    python benchmarks/live.py test.csv --model MODEL [--scorer_path FILE] [more flags of transcribe.py]

The manifest's clips are joined by pauses of 0.5 to 3 s, in several ways, and fed to a live stream in chunks of 100 ms.
Each is set beside the same clips ready cut. Cutting the clips 5 ms later shows how far chance alone moves the WER.

A delay is the audio that had to be fed, plus the processor's time for the last chunk. A word's end is where the model
puts it; a clip's is its last 20 ms within 30 dB of its loudest.
"""

import argparse
import sys
import time
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from deepspeech_training.cli.main import run_command
from deepspeech_training.cli.trainer_commands import transcription_settings
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.flags import table
from deepspeech_training.flags.parser import parse_flags
from deepspeech_training.flags.review import review
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.audio.reading import to_pcm16
from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.runtime.transcripts import Segment, TimedWord

MOST_POINTS = 1.0
CHUNK_SECONDS = 0.1
PAUSE_SECONDS = (0.5, 3.0)


class Joining(NamedTuple):
    """One way to make a recording of the clips. Levels are in dB from full scale."""

    name: str
    noise_db: float = -np.inf
    is_noise_throughout: bool = False
    gain_db: float = 0.0


JOININGS = (
    Joining("digital silence"),
    Joining("noise at -60 dB in the pauses", -60),
    Joining("noise at -60 dB throughout", -60, is_noise_throughout=True),
    Joining("20 dB quieter, -80 dB in the pauses", -80, gain_db=-20),
)
TIMED = JOININGS[2]  # as from a microphone


def joined(clips: Sequence[np.ndarray], rate: int, joining: Joining) -> Tuple[np.ndarray, List[slice]]:
    """The recording, as 16-bit samples, and where each clip lies in it."""
    random = np.random.RandomState(0)
    pauses = (random.uniform(*PAUSE_SECONDS, len(clips) + 1) * rate).astype(int)
    samples = random.normal(0, 10 ** (joining.noise_db / 20), pauses.sum() + sum(map(len, clips)))
    spans, position = [], 0
    for clip, pause in zip(clips, pauses):
        span = slice(position + pause, position + pause + len(clip))
        samples[span] = clip * 10 ** (joining.gain_db / 20) + samples[span] * joining.is_noise_throughout
        spans.append(span)
        position = span.stop
    return to_pcm16(samples), spans


class Heard(NamedTuple):
    """An utterance, with the time at which it was given, and at which each word took its last form in the partials."""

    segment: Segment
    final_time: float
    partial_times: List[float]


def listen(recognizer: Recognizer, endpointing: EndpointSettings, samples: np.ndarray, is_timed: bool) -> List[Heard]:
    stream = recognizer.listen(None, endpointing)
    size = int(CHUNK_SECONDS * recognizer.sample_rate)
    heard = []
    shown_since: Dict[Tuple[int, str], float] = {}

    def keys(words: Sequence[TimedWord]) -> List[Tuple[int, str]]:
        return [
            (sum(other.text == word.text for other in words[:index]), word.text) for index, word in enumerate(words)
        ]

    for start in range(0, len(samples) + size, size):
        began = time.process_time()
        ended = stream.feed(samples[start : start + size]) if start < len(samples) else stream.finish()
        partial = stream.partial().words if is_timed else ()
        now = (start + size) / recognizer.sample_rate + time.process_time() - began
        for segment in ended:
            heard.append(Heard(segment, now, [shown_since.get(key, now) for key in keys(segment.words)]))
            shown_since = {}
        shown_since = {key: shown_since.get(key, now) for key in keys(partial)}
    return heard


def sound_end(clip: np.ndarray, rate: int) -> float:
    frame = rate // 50
    powers = clip[: len(clip) // frame * frame].reshape(-1, frame).var(axis=1)
    return float(np.flatnonzero(powers >= powers.max() / 1000)[-1] + 1) * frame / rate


def print_delays(heard: Sequence[Heard], clips: Sequence[np.ndarray], spans: Sequence[slice], rate: int) -> None:
    to_partial = [at - word.end for each in heard for word, at in zip(each.segment.words, each.partial_times)]
    to_final = [each.final_time - word.end for each in heard for word in each.segment.words]
    from_last_word = [each.final_time - each.segment.words[-1].end for each in heard]
    from_sound = []
    for clip, span in zip(clips, spans):
        finals = [each.final_time for each in heard if span.start < each.segment.words[-1].start * rate < span.stop]
        if finals:
            from_sound.append(finals[-1] - span.start / rate - sound_end(clip, rate))
    print(f"\n{'Delay in seconds':<56}{'median':>8}{'90%':>8}")
    for name, delays in (
        ("From a word's end to its lasting partial text", to_partial),
        ("From the end of an utterance's last word to its final", from_last_word),
        ("From the end of a clip's sound to its last final", from_sound),
        ("From any word's end to its final", to_final),
    ):
        print(f"{name:<56}{np.median(delays):8.2f}{np.percentile(delays, 90):8.2f}")


def errors_of(references: Sequence[str], segments: Sequence[Segment]) -> ErrorCounts:
    """Over the whole text, so that it does not matter where the cuts fall."""
    return count_errors(" ".join(references), " ".join(segment.text for segment in segments if segment.text))


def measure(recognizer: Recognizer, endpointing: EndpointSettings, manifest: str) -> float:
    """The mean cost, in points of WER."""
    rate = recognizer.sample_rate
    listed = read_clips([manifest], labelled=True)
    rows = list(listed.select(listed.columns["line"].argsort()))
    clips, references = [row.read(rate) for row in rows], [row.transcript for row in rows]
    print(f"{len(clips)} clips, {len(' '.join(references).split())} words")
    print(f"{'WER':<40}{'ready cut':>10}{'5 ms later':>12}{'live':>8}{'cost':>8}{'CER cost':>10}{'utterances':>12}")
    costs = []
    for joining in JOININGS:
        samples, spans = joined(clips, rate, joining)
        ready, later = (
            errors_of(references, [recognizer.transcribe_clip(samples[span][skipped:]) for span in spans])
            for skipped in (0, rate // 200)
        )
        heard = listen(recognizer, endpointing, samples, is_timed=joining is TIMED)
        live = errors_of(references, [each.segment for each in heard])
        costs.append(100 * (live.wer - ready.wer))
        figures = f"{ready.wer:10.1%}{later.wer:12.1%}{live.wer:8.1%}{costs[-1]:+8.1f}"
        print(f"{joining.name:<40}{figures}{100 * (live.cer - ready.cer):+10.1f}{len(heard):12}", flush=True)
        if joining is TIMED:
            timed = heard, clips, spans
    print(f"Mean cost {np.mean(costs):+.2f} points; the target is {MOST_POINTS:g} at most")
    print_delays(*timed, rate)
    return float(np.mean(costs))


def main(argv: Optional[List[str]] = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("manifest")
    options, rest = parser.parse_known_args(argv)
    flags = parse_flags([*rest, "--src", "-"], table.TRANSCRIBING.table)
    review(flags, table.TRANSCRIBING)
    settings = transcription_settings(flags)
    with open_recognizer(settings.model, settings.decoder) as recognizer:
        recognizer.warm_up()
        return int(measure(recognizer, flags.make(EndpointSettings), options.manifest) > MOST_POINTS)


if __name__ == "__main__":
    sys.exit(run_command(main))
