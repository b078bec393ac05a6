"""Size, WER and speed of the .onnx that takes samples, in floats and in 8 bits.

    python benchmarks/onnx_audio.py TEST.csv --checkpoint DIR [--scorer FILE]
    python benchmarks/onnx_audio.py TEST.csv --units 2048 --clips 5

Each clip is fed as an application feeds it, in chunks of 100 ms, to ONNX Runtime on one thread. The time is that of
the calls alone, in CPU seconds. With --units the network is an untrained LSTM, so only its size and speed are shown.
"""

import argparse
import time
from typing import Iterator, List, Tuple
from unittest import mock

import numpy as np

from deepspeech_training.backends import onnx_int8
from deepspeech_training.backends.onnx_audio import onnx_audio_model
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.evaluation.results import ErrorCounts, count_errors
from deepspeech_training.network import initial_weights
from deepspeech_training.runtime.decoding.decoder import Decoder, make_decoder
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.exports import Metadata, OnnxEngine
from deepspeech_training.spec import ModelRequest, TrainedModel

CHUNKS_IN_A_SECOND = 10


def forms(model: TrainedModel, is_trained: bool) -> Iterator[Tuple[str, bytes]]:
    metadata = Metadata(model.spec.alphabet, model.spec.features, beam_width=1)
    yield "float", onnx_audio_model(model, metadata, quantize=False).SerializeToString()
    yield "8-bit", onnx_audio_model(model, metadata, quantize=True).SerializeToString()
    if is_trained:  # It shows on a small network what a large one's arithmetic does to the WER.
        with mock.patch.object(onnx_int8, "MOST_WEIGHTS_AS_FLOATS", 0):
            content = onnx_audio_model(model, metadata, quantize=True).SerializeToString()
        yield "8-bit, every product in integers", content


def streamed(content: bytes, recordings: List[np.ndarray], rate: int) -> Tuple[List[np.ndarray], float]:
    """Each recording's probabilities, and the CPU seconds for them all."""
    size = rate // CHUNKS_IN_A_SECOND
    chunked = [np.split(samples, range(size, len(samples), size)) for samples in recordings]
    with OnnxEngine(content, threads=1) as engine:
        assert engine.audio
        started = time.thread_time()
        outputs = [engine.audio.stream(chunks) for chunks in chunked]
        return outputs, time.thread_time() - started


def error_rates(decoder: Decoder, outputs: List[np.ndarray], transcripts: List[str]) -> str:
    errors = sum(map(count_errors, transcripts, decoder.decode_batch(outputs)), ErrorCounts())
    return f"WER {errors.wer:.2%}, CER {errors.cer:.2%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--checkpoint")
    source.add_argument("--units", type=int)
    parser.add_argument("--scorer", default="")
    parser.add_argument("--beam_width", type=int, default=64)
    parser.add_argument("--clips", type=int, help="how many to use; by default all")
    options = parser.parse_args()

    decoders = {}
    if options.checkpoint:
        model = load_model(options.checkpoint, "auto", ModelRequest())
        for name, scorer in {"no scorer": "", **({"scorer": options.scorer} if options.scorer else {})}.items():
            settings = DecoderSettings(scorer_path=scorer, beam_width=options.beam_width)
            decoders[name] = make_decoder(model.spec.alphabet, settings)
    else:
        spec = ModelRequest(n_hidden=options.units).new_model()
        model = TrainedModel(spec, initial_weights(spec.geometry, seed=0))
    rate = model.spec.features.sample_rate
    clips = list(read_clips([options.manifest], labelled=True))[: options.clips]
    recordings = [clip.read(rate) for clip in clips]
    audio_seconds = sum(map(len, recordings)) / rate
    print(f"{model.spec}; {len(clips)} clips, {audio_seconds:.0f} s")
    for name, content in forms(model, is_trained=bool(options.checkpoint)):
        outputs, seconds = streamed(content, recordings, rate)
        figures = [f"{len(content) / 1e6:.2f} MB", f"{audio_seconds / seconds:.1f} times real time"]
        for decoding, decoder in decoders.items():
            figures.append(f"{decoding} {error_rates(decoder, outputs, [clip.transcript for clip in clips])}")
        print(f"{name}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
