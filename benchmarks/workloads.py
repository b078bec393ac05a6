"""Writes what every side of a benchmark is given, and prints as JSON what the benchmark must know of it.

    python -m benchmarks.workloads train TRAIN.csv FOLDER BATCH_SIZE STEPS
    python -m benchmarks.workloads test TEST.csv FOLDER CHECKPOINT_DIR

Clips become plain WAV files, so that no side pays for decoding.
"""

import json
import sys
from pathlib import Path
from typing import Dict, List, Sequence

import numpy as np

from deepspeech_training.corpus.clips import Clip
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.prepare import alphabet_from_manifests, prepare_training_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Batch, Loader
from deepspeech_training.feeding.plan import plan_epoch
from deepspeech_training.feeding.settings import PlanSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.audio.reading import write_wav
from deepspeech_training.runtime.features import FeatureSettings, Framing

_SPARE_BATCHES = 2  # so that every loader still has work to do during the last timed step
_RATE = FeatureSettings().sample_rate


def chosen_clips(count: int, batch_size: int, steps: int) -> List[int]:
    """Of clips in order of length: a first batch, then `steps` batches spread evenly over the epoch, and spares.

    The first is the shortest, since it is not timed. The others have the padding of a real epoch in this order.
    """
    if count < batch_size:
        raise UserError(f"A batch of {batch_size} needs as many clips, and there are {count}.")
    batches = count // batch_size
    timed = [batches * (2 * step + 1) // (2 * steps) for step in range(steps)]
    spares = [min(timed[-1] + 1 + spare, batches - 1) for spare in range(_SPARE_BATCHES)]
    return [batch * batch_size + clip for batch in (0, *timed, *spares) for clip in range(batch_size)]


def _write_set(clips: Sequence[Clip], alphabet: Alphabet, folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "alphabet.txt").write_text(alphabet.to_text(), "utf-8")
    paths = [str(folder / f"{number}.wav") for number in range(len(clips))]
    rows = [(path, write_wav(path, clip.read(_RATE), _RATE), clip.transcript) for path, clip in zip(paths, clips)]
    write_csv(str(folder / "clips.csv"), rows)
    return str(folder / "clips.csv")


def training_batches(manifest: str, folder: Path, batch_size: int, steps: int) -> List[Batch]:
    """Write clips.csv and alphabet.txt, and give the batches that a trainer makes of them in its first epoch."""
    alphabet = alphabet_from_manifests([manifest])
    corpus = prepare_training_set([manifest], alphabet, Framing(), CheckSettings())
    numbers = np.argsort(corpus.durations, kind="stable")[chosen_clips(len(corpus), batch_size, steps)]
    written = _write_set([corpus[number] for number in numbers], alphabet, folder)
    clips = prepare_training_set([written], alphabet, Framing(), CheckSettings())
    with Loader(clips, alphabet, FeatureSettings()) as loader:
        return [batch for (batch,) in loader.steps(plan_epoch(clips.durations, PlanSettings(batch_size), epoch=0))]


def write_training(manifest: str, folder: str, batch_size: str, steps: str) -> Dict[str, object]:
    batches = training_batches(manifest, Path(folder), int(batch_size), int(steps))
    for number, batch in enumerate(batches):  # PyTorch is spared making features
        arrays = {name: getattr(batch, name) for name in ("features", "lengths", "labels", "label_lengths")}
        np.savez(Path(folder, f"batch-{number:06}.npz"), **arrays)
    classes = alphabet_from_manifests([manifest]).size + 1
    return {"audio_seconds": [batch.audio_seconds for batch in batches], "classes": classes}


def write_test(manifest: str, folder: str, checkpoint: str) -> Dict[str, object]:
    from deepspeech_training.checkpoints.load import load_model

    spec = load_model(checkpoint, "auto").spec
    clips = prepare_training_set([manifest], spec.alphabet, spec.framing, CheckSettings())
    _write_set(list(clips), spec.alphabet, Path(folder))
    geometry = spec.geometry
    return {"audio_seconds": clips.durations.sum(), "n_hidden": geometry.n_hidden, "layer_norm": geometry.layer_norm}


if __name__ == "__main__":
    kind, *arguments = sys.argv[1:]
    try:
        print(json.dumps(write_training(*arguments) if kind == "train" else write_test(*arguments)))
    except UserError as error:
        sys.exit(str(error))
