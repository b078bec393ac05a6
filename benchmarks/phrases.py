"""Voice commands and word search: their errors, and their speed beside a scorer's search.

    python -m benchmarks.phrases MODEL SCORER SET.csv... [--phrases FILE] [--hour]

Without --phrases, the phrases are the transcripts of 100 clips of each set, drawn with a fixed seed, and the other
clips must be rejected. Half a command is a command's audio up to the middle of its words.

The search is for every word of five letters or more in the set, and then for those of them that the scorer lacks. Its
peer is `grep` for the whole word in what the scorer hears. A hit is right if its clip has the word. --hour times
`search` on the first set, repeated for an hour.
"""

import argparse
import os
import random
import tempfile
import time
from collections import Counter
from typing import Callable, List, Sequence, Set

import numpy as np

from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.evaluation.commands import describe_outcomes, outcome
from deepspeech_training.loading import ModelSource, open_recognizer
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.decoding.decoder import Decoder
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.recognizer import Recognizer
from deepspeech_training.scorers.coverage import vocabulary_test
from deepspeech_training.searching.job import search
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.searching.spotting import Background, Spotter

PHRASES = 100
SHORTEST_WORD = 5


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def commands(free: Recognizer, phrases: Decoder, audio: List[np.ndarray], texts: List[str]) -> None:
    clips = free.network.run_on_audio(audio)
    found = [best for (best,) in phrases.transcribe_batch(clips)]
    outcomes = [outcome(text, each.text, phrases) for text, each in zip(texts, found)]
    print(f"  {describe_outcomes(outcomes)}")
    step = free.network.features.step_samples
    halves = [
        samples[: (each.words[0].start + each.words[-1].end) // 2 * step]
        for samples, each, kind in zip(audio, found, outcomes)
        if kind == "right"
    ]
    print(
        f"  {sum(map(bool, phrases.decode_batch(free.network.run_on_audio(halves))))} of {len(halves)} halves accepted"
    )
    own = cpu_seconds(lambda: phrases.decode_batch(clips))
    for width in 100, 1024:
        seconds = cpu_seconds(lambda: free.decoder.with_beam_width(width).decode_batch(clips))  # noqa: B023
        print(f"  {seconds / own:.1f} times as fast as the scorer at a beam width of {width}")


def words(free: Recognizer, audio: List[np.ndarray], texts: List[str], wanted: Set[str]) -> None:
    def occurrences(texts: Sequence[str]) -> Counter:
        return Counter((word, clip) for clip, text in enumerate(texts) for word in text.split() if word in wanted)

    alphabet, clips = free.network.alphabet, free.network.run_on_audio(audio)
    said, grepped = occurrences(texts), occurrences(free.decoder.decode_batch(clips))
    right = sum((said & grepped).values())
    precision = right / max(sum(grepped.values()), 1)
    print(f"  grep finds {right} of {sum(said.values())} occurrences of {len(wanted)} words, {precision:.0%} precise")

    spotters, background = [Spotter(clip, alphabet) for clip in clips], Background(alphabet)
    for probabilities in clips:
        background.add(probabilities.argmax(axis=1))
    hits = []
    for word in wanted:
        surprise = background.surprise(word)
        hits += [(hit[0], word, clip) for clip, each in enumerate(spotters) for hit in each.find(word, surprise, 0.4)]
    hits.sort(reverse=True)
    seen: Counter = Counter()
    is_right = []
    for _, word, clip in hits:
        seen[word, clip] += 1
        is_right.append(seen[word, clip] <= said[word, clip])
    found = np.cumsum(is_right)
    precisions = found / np.arange(1, len(hits) + 1)
    at_default = sum(hit[0] >= SearchSettings.min_confidence for hit in hits) - 1
    print(f"  search finds {found[precisions >= precision].max(initial=0)} at that precision,", end=" ")
    print(f"and {found[at_default]} by default, {precisions[at_default]:.0%} precise")


def second_search(model: str, audio: List[np.ndarray], rate: int, wanted: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"], path = folder, f"{folder}/hour.wav"
        write_wav(path, np.resize(np.concatenate(audio), 3600 * rate), rate)
        for name, count in ("first", 1), ("second", 1), ("third", 20):
            settings = SearchSettings(tuple(wanted[:count]), path, f"{folder}/hits.csv")
            seconds = cpu_seconds(lambda: search(ModelSource(model), settings))  # noqa: B023
            print(f"  The {name} search of an hour, for {count}: {seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("scorer")
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--phrases")
    parser.add_argument("--hour", action="store_true")
    arguments = parser.parse_args()

    with open_recognizer(arguments.model, DecoderSettings(beam_width=100, scorer_path=arguments.scorer)) as free:
        free.warm_up()
        for path in arguments.sets:
            print(path)
            clips = sorted(read_clips([path], labelled=True), key=lambda clip: clip.transcript)
            audio, texts = [clip.read(free.sample_rate) for clip in clips], [clip.transcript for clip in clips]
            spelt = [text for text in texts if not free.network.alphabet.unknown_characters(text)]
            drawn = random.Random(0).sample(spelt, min(PHRASES, len(spelt)))
            phrases = free.decoder.with_phrases(arguments.phrases or drawn)
            phrases.warm_up()
            commands(free, phrases, audio, texts)
            long = {word for text in spelt for word in text.split() if len(word) >= SHORTEST_WORD}
            assert free.decoder.scorer
            is_known = vocabulary_test(free.decoder.scorer, free.network.alphabet)
            for wanted in filter(None, (long, {word for word in long if not is_known(word)})):
                words(free, audio, texts, wanted)
            if arguments.hour and path == arguments.sets[0]:
                second_search(arguments.model, audio, free.sample_rate, sorted(long))


if __name__ == "__main__":
    main()
