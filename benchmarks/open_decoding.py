"""The open vocabulary beside pyctcdecode with KenLM: errors and CPU time at one beam width, on one core.

    pip install kenlm pyctcdecode
    python benchmarks/open_decoding.py MODEL OPEN.scorer DEV.csv TEST.csv [--beam_width N] [--peer_trials N]

Tune the scorer on DEV.csv first. The peer gets the same n-grams and vocabulary. Its alpha, beta and penalty for
unknown words are tuned here, on DEV.csv and by the search that `tune` uses, unless --peer_weights gives them.
"""

import argparse
import os
import time
from typing import Any, Callable, Dict, List, Sequence, Tuple

import kenlm
import numpy as np
from pyctcdecode import Alphabet as PeerAlphabet
from pyctcdecode import BeamSearchDecoderCTC, LanguageModel

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.evaluation import read_test_set, run_network
from deepspeech_training.evaluation.evolution import evolve
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.evaluation.tuning import combined_rate
from deepspeech_training.io.progress import Progress
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.decoding.decoder import Decoder, make_decoder
from deepspeech_training.runtime.decoding.settings import DecoderSettings

PEER_WEIGHTS = {"alpha": (0.5, 0.2), "beta": (1.5, 1.0), "unk_score_offset": (-10.0, 3.0)}  # default and first step


def outputs(network: MeasurableModel, manifest: str) -> Tuple[List[np.ndarray], List[str]]:
    clips, _ = read_test_set(manifest, network, CheckSettings(), 0, False)
    with Progress("", 1, False) as progress:
        ordered, probabilities, _ = zip(*run_network(network, clips, 8, progress))
    return list(probabilities), [clip.transcript for clip in ordered]


def vocabulary(decoder: Decoder) -> List[str]:
    assert decoder.scorer and decoder.scorer.open_vocabulary
    tree, prefixes = decoder.scorer.open_vocabulary.tables.prefixes, [""]
    for node, (first, end) in enumerate(zip(tree["first"], tree["first"][1:])):
        prefixes += [prefixes[node] + decoder.alphabet.labels[label] for label in tree["label"][first:end]]
    return [prefix.strip() for prefix, word in zip(prefixes, tree["word"]) if word]


def peer_for(decoder: Decoder) -> Any:
    model = LanguageModel(kenlm.Model(decoder.settings.scorer_path), vocabulary(decoder))
    return BeamSearchDecoderCTC(PeerAlphabet.build_alphabet([*decoder.alphabet.labels, ""]), model)


def errors_of(references: Sequence[str], texts: Sequence[str]) -> ErrorCounts:
    return sum(map(count_errors, references, texts), ErrorCounts())


def tune_peer(peer: Any, clips: Sequence[np.ndarray], references: Sequence[str], width: int, trials: int) -> np.ndarray:
    def cost(weights: np.ndarray, turn: int) -> float:
        peer.reset_params(**dict(zip(PEER_WEIGHTS, weights.tolist())))
        errors = errors_of(references, [peer.decode(clip, beam_width=width) for clip in clips])
        print(f"  pyctcdecode on dev with {weights.round(2)}: WER {errors.wer:.2%}, CER {errors.cer:.2%}", flush=True)
        return combined_rate(errors, by_characters=False)

    start, steps = np.array(list(PEER_WEIGHTS.values())).T
    return evolve(cost, start, np.diag(steps), np.array([0, -50, -50]), np.array([50, 50, 0]), trials)


def race(sides: Dict[str, Callable[[np.ndarray], str]], clips: Sequence[np.ndarray], references: Sequence[str]) -> None:
    """The sides take turns, so that a busy moment slows both."""
    seconds = dict.fromkeys(sides, 0.0)
    texts: Dict[str, List[str]] = {name: [] for name in sides}
    for decode in sides.values():
        decode(clips[0])  # Loads the compiled code.
    for clip in clips:
        for name, decode in sides.items():
            start = time.process_time()
            texts[name].append(decode(clip))
            seconds[name] += time.process_time() - start
    for name in sides:
        errors = errors_of(references, texts[name])
        print(f"  {name:<12}{seconds[name]:7.2f} s  WER {errors.wer:.2%}  CER {errors.cer:.2%}")
    print(f"  {seconds['pyctcdecode'] / seconds['built-in']:.1f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "scorer", "dev", "test"):
        parser.add_argument(name)
    parser.add_argument("--beam_width", type=int, default=100, help="the peer's default")
    parser.add_argument("--peer_trials", type=int, default=36)
    parser.add_argument("--peer_tuning_width", type=int, default=16)
    parser.add_argument("--peer_weights", type=float, nargs=3, metavar=("ALPHA", "BETA", "UNKNOWN"))
    arguments = parser.parse_args()

    with open_network(ModelSource(arguments.model)) as network:
        dev, test = outputs(network, arguments.dev), outputs(network, arguments.test)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    width = arguments.beam_width
    ours = make_decoder(network.alphabet, DecoderSettings("builtin", width, arguments.scorer, vocabulary="open"))
    peer = peer_for(ours)
    weights = arguments.peer_weights or tune_peer(peer, *dev, arguments.peer_tuning_width, arguments.peer_trials)
    peer.reset_params(**dict(zip(PEER_WEIGHTS, map(float, weights))))
    print(f"{len(test[0])} test clips, beam width {width}; pyctcdecode's weights are {np.round(weights, 2)}")
    sides = {
        "built-in": lambda clip: ours.decode(clip)[0].text,
        "pyctcdecode": lambda clip: peer.decode(clip, beam_width=width),
    }
    race(sides, *test)


if __name__ == "__main__":
    main()
