"""The built-in decoder beside ds_ctcdecoder, on one core each: speed, and whether the transcripts agree.

    python benchmarks/decoding.py CHECKPOINT_DIR TEST.csv [--scorer FILE ...] [--beam_width N] [--every N]

It needs ds_ctcdecoder, and so Python 3.7. With no --scorer it decodes without one.
"""

import argparse
import os
import time
from typing import Dict, List, Sequence, Tuple

import numpy as np

from deepspeech_training.backends.compute import ComputeSettings, choose_compute
from deepspeech_training.backends.tensorflow.model import TensorFlowModel
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.corpus.prepare import prepare_test_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.evaluation import run_network
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.io.progress import Progress
from deepspeech_training.runtime.decoding.decoder import Decoder, make_decoder
from deepspeech_training.runtime.decoding.settings import DecoderSettings

BACK_ENDS = ("builtin", "ds_ctcdecoder")
CLIPS_IN_A_TURN = 4


def race(decoders: Dict[str, Decoder], clips: Sequence[np.ndarray]) -> Tuple[Dict[str, float], Dict[str, List[str]]]:
    """Seconds and transcripts for each decoder. They take turns, so that a busy moment slows both."""
    seconds = dict.fromkeys(decoders, 0.0)
    texts: Dict[str, List[str]] = {name: [] for name in decoders}
    for decoder in decoders.values():
        decoder.decode_batch([clips[0][:30]])  # Loads the compiled code.
    for first in range(0, len(clips), CLIPS_IN_A_TURN):
        for name, decoder in decoders.items():
            start = time.perf_counter()
            texts[name] += decoder.decode_batch(clips[first : first + CLIPS_IN_A_TURN])
            seconds[name] += time.perf_counter() - start
    return seconds, texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("manifest")
    parser.add_argument("--scorer", nargs="+", default=[""])
    parser.add_argument("--beam_width", type=int, default=1024)
    parser.add_argument("--every", type=int, default=1, help="take every Nth clip, in order of length")
    arguments = parser.parse_args()

    model = load_model(arguments.checkpoint)
    clips, _ = prepare_test_set(arguments.manifest, model.spec.alphabet, model.spec.framing, CheckSettings())
    clips = clips.select(np.arange(arguments.every // 2, len(clips), arguments.every))
    with TensorFlowModel(model, choose_compute(ComputeSettings())) as network, Progress("", 1, False) as progress:
        ordered, probabilities, _ = zip(*run_network(network, clips, 16, progress))
    references, audio_seconds = [clip.transcript for clip in ordered], clips.durations.sum()

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print(f"{len(clips)} clips, {audio_seconds:.0f} s of audio, beam width {arguments.beam_width}")
    for scorer in arguments.scorer:
        settings = {name: DecoderSettings(name, arguments.beam_width, scorer) for name in BACK_ENDS}
        seconds, texts = race(
            {name: make_decoder(model.spec.alphabet, settings[name]) for name in BACK_ENDS}, probabilities
        )
        print(scorer or "No scorer")
        for name in BACK_ENDS:
            errors = sum(map(count_errors, references, texts[name]), ErrorCounts())
            speed = audio_seconds / seconds[name]
            print(f"  {name:<15}{seconds[name]:7.2f} s{speed:8.1f} x real time  WER {errors.wer:.2%}")
        same = sum(ours == theirs for ours, theirs in zip(*texts.values()))
        print(f"  {seconds['ds_ctcdecoder'] / seconds['builtin']:.1f} times as fast; {same} transcripts are the same")


if __name__ == "__main__":
    main()
