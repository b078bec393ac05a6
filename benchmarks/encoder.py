"""A pretrained encoder beside transformers' own forward pass over the same layers, and what fine-tuning it would cost.

    PYTHON -m benchmarks.encoder CHECKPOINT MANIFEST [--clips 40] [--errors] [--fine_tuning_steps 3]

CHECKPOINT is a model that `--encoder` has trained, and the Python needs the extra [teacher]. Both sides take each clip
in turn, from its samples, on as many threads as the process has cores. transformers runs in float32 and in bfloat16,
a clip at a time and in sorted batches of 8, and its best figure is the peer's. `--errors` gives the greedy CER of the
checkpoint's head on the whole set, over our 8-bit rows and over those of transformers in float32. The fine-tuning is
of all the layers with a CTC loss and AdamW, in bfloat16, on batches of 4 clips.
"""

import argparse
import time
from dataclasses import replace
from typing import Any, Callable, Dict, List, Sequence

import numpy as np
import torch
import transformers

from benchmarks.races import print_table
from deepspeech_training.backends.native.model import NativeModel
from deepspeech_training.checkpoints.load import load_model
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.evaluation.results import ErrorCounts, count_errors, greedy_text
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.spec import TrainedModel
from deepspeech_training.teachers.encoder_on_card import TorchEncoder

RATE = 16000
BATCH = 8
Run = Callable[[Sequence[np.ndarray]], object]


def forward_pass(model: Any, extractor: Any, batch_size: int) -> Run:
    @torch.inference_mode()
    def run(clips: Sequence[np.ndarray]) -> None:
        for start in range(0, len(clips), batch_size):
            inputs = extractor(clips[start : start + batch_size], sampling_rate=RATE, padding=True, return_tensors="pt")
            model(**inputs.to(dtype=model.dtype))

    return run


def print_speeds(sides: Dict[str, Run], clips: List[np.ndarray]) -> None:
    seconds = dict.fromkeys(sides, 0.0)
    for run in sides.values():
        run(clips[:1])
    for start in range(0, len(clips), BATCH):
        for name, run in sides.items():
            started = time.perf_counter()
            run(clips[start : start + BATCH])
            seconds[name] += time.perf_counter() - started
    audio, ours = sum(map(len, clips)) / RATE, next(iter(seconds.values()))
    rows = ([name, f"{audio / each:.1f}", f"{each / ours:.2f}"] for name, each in seconds.items())
    print_table([["Encoder", "Times real time", "Time, with ours as 1"], *rows])


def character_errors(model: TrainedModel, features: EncoderFeatures, manifest: str) -> str:
    errors = ErrorCounts()
    with NativeModel(replace(model, spec=replace(model.spec, features=features))) as network:
        for clip in read_manifest(manifest)[0]:
            (probabilities,) = network.run_on_audio([clip.read(RATE)])
            errors += count_errors(clip.transcript, greedy_text(probabilities.argmax(axis=1), network.alphabet))
    return f"{100 * errors.cer:.2f}"


def print_fine_tuning(name: str, extractor: Any, clips: List[np.ndarray], steps: int) -> None:
    model = transformers.AutoModelForCTC.from_pretrained(name, vocab_size=32, layerdrop=0.0).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    seconds = audio = 0.0
    for step in range(steps + 1):  # The first allocates, and is not counted.
        batch, started = clips[4 * step :][:4], time.perf_counter()
        inputs = extractor(batch, sampling_rate=RATE, padding=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16):
            model(**inputs, labels=torch.randint(1, 32, (len(batch), 20))).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        seconds += (time.perf_counter() - started) * bool(step)
        audio += sum(map(len, batch)) / RATE * bool(step)
    print(f"Fine-tuning takes {seconds / audio:.2f} hours for each epoch over an hour of speech.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", metavar="CHECKPOINT")
    parser.add_argument("manifest", metavar="MANIFEST")
    parser.add_argument("--clips", type=int, default=40)
    parser.add_argument("--errors", action="store_true")
    parser.add_argument("--fine_tuning_steps", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(usable_cores())
    transformers.logging.set_verbosity_error()
    model = load_model(options.checkpoint)
    features = model.spec.features
    assert isinstance(features, EncoderFeatures)
    rows = list(read_manifest(options.manifest)[0])[: options.clips]
    clips = sorted((row.read(RATE) for row in rows), key=len)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(features.name)
    sides: Dict[str, Run] = {"Ours, in 8 bits": lambda batch: [features.rows(clip) for clip in batch]}
    for precision in ("bfloat16", "float32"):
        peer = transformers.AutoModel.from_pretrained(
            features.name, num_hidden_layers=max(features.layers), dtype=precision
        )
        sides.update({f"transformers, {precision}, by {size}": forward_pass(peer, extractor, size) for size in (1, 8)})
    print_speeds(sides, clips)
    if options.errors:
        in_floats = features.running(TorchEncoder(b"", peer, extractor, [features.layers], "cpu"))
        rates = [character_errors(model, each, options.manifest) for each in (features, in_floats)]
        print_table([["Greedy CER in 8 bits", "In float32"], rates])
    if options.fine_tuning_steps:
        print_fine_tuning(features.name, extractor, clips[len(clips) // 3 :], options.fine_tuning_steps)


if __name__ == "__main__":
    main()
