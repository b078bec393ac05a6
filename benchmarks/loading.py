"""Audio-seconds per second that the loader delivers on one core, beside Coqui STT 1.4's input pipeline.

    python benchmarks/loading.py an4/train.csv [--coqui PYTHON]

The columns are with --feature_cache and --cache_for_epochs (held), with --feature_cache (cached), and with neither.
The manifest should list FLAC files. PYTHON is the interpreter of an environment with coqui-stt-training 1.4.0.
"""

import argparse
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Dict, Tuple

from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.prepare import prepare_training_set
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.feeding.augment.grammar import KINDS
from deepspeech_training.feeding.loader import Loader
from deepspeech_training.feeding.plan import plan_epoch
from deepspeech_training.feeding.settings import LoaderSettings, PlanSettings
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import FeatureSettings, Framing

BATCH_SIZE = 16
PASSES = 5
SPECTRAL = ("tempo[factor=1~0.1]", "pitch[pitch=1~0.1]", "frequency_mask[n=2,size=8~8]", "time_mask[n=2,size=60~60]")
WAVEFORM = ("overlay[p=0.5,source=SOURCE,snr=20~10]", "reverb[p=0.5,delay=50~30]", "volume[dbfs=-15~10]")
EVERYTHING = (
    "overlay[p=0.5,source=SOURCE,snr=20~10]",
    *(f"{name}[p=0.1]" for name in KINDS if name not in ("overlay", "vtlp", "codec")),
)
RECIPES: Dict[str, Tuple[str, ...]] = {
    "none": (),
    "spectral": SPECTRAL,
    "spectral + waveform": SPECTRAL + WAVEFORM,
    "all but codec": EVERYTHING,
    "all": (*EVERYTHING, "codec[p=0.1,bitrate=16000]"),
}

# Times the second pass, as for ours, so that starting TensorFlow does not count.
COQUI_PASS = """
import sys, time
import tensorflow.compat.v1 as tf
from coqui_stt_training.util.config import Config, initialize_globals_from_args
from coqui_stt_training.util.feeding import create_dataset
manifest, batch_size, alphabet, scratch, *augment = sys.argv[1:]
initialize_globals_from_args(alphabet_config_path=alphabet, checkpoint_dir=scratch, augment=augment)
dataset = create_dataset([manifest], int(batch_size), epochs=2, augmentations=Config.augmentations, train_phase=True)
iterator = tf.data.make_initializable_iterator(dataset)
batch = iterator.get_next()
with tf.Session() as session:
    for _ in range(2):
        start = time.perf_counter()
        session.run(iterator.initializer)
        try:
            while True:
                session.run(batch)
        except tf.errors.OutOfRangeError:
            seconds = time.perf_counter() - start
print(seconds)
"""


def our_rate(clips: ClipSet, augment: Tuple[str, ...], cache: str = "", hold: int = 0) -> float:
    """The median of some passes, after one that fills the cache. The cache in memory is off."""
    settings = LoaderSettings(augment, cache, hold, workers=1, memory_bytes=0)
    rates = []
    with Loader(clips, Alphabet.english(), FeatureSettings(), settings) as loader:
        for epoch in range(PASSES + 1):
            start = time.perf_counter()
            steps = loader.steps(plan_epoch(clips.durations, PlanSettings(BATCH_SIZE), epoch), epoch)
            rates.append(sum(batch.audio_seconds for (batch,) in steps) / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def coqui_rate(python: str, clips: ClipSet, augment: Tuple[str, ...], scratch: str) -> float:
    alphabet = str(Path(__file__).parents[1] / "data/alphabet.txt")
    command = [python, "-c", COQUI_PASS, clips.name, str(BATCH_SIZE), alphabet, scratch, *augment]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as peer:
        try:
            seconds = float(peer.communicate(timeout=30 + clips.durations.sum() / 20)[0].split()[-1])
        except (subprocess.TimeoutExpired, ValueError, IndexError):
            print(" (Coqui STT failed or hung; its codec needs the system's libopus)", end="", file=sys.stderr)
            seconds = math.nan
        finally:
            with suppress(ProcessLookupError):
                os.killpg(peer.pid, signal.SIGKILL)  # its pool of workers outlives an error
    return float(clips.durations.sum()) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest")
    parser.add_argument("--coqui", metavar="PYTHON")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--each", action="store_true", help="time each augmentation alone instead, at its defaults")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    clips = prepare_training_set([options.manifest], Alphabet.english(), Framing(), CheckSettings())
    print(f"{len(clips)} clips, {clips.durations.sum():.0f} s; audio-seconds per second on one core")
    if options.each:
        for name, kind in KINDS.items():
            spec = f"{name}[source={options.manifest}]" if kind.takes_source else name
            print(f"{name:<16}{our_rate(clips.select(range(0, len(clips), 4)), (spec,)):8.0f}", flush=True)
        return
    print(f"{'augmentation':<22}{'held':>8}{'cached':>8}{'audio':>8}{'Coqui':>8}{'ratio':>8}")
    for name in options.recipes:
        augment = tuple(spec.replace("SOURCE", options.manifest) for spec in RECIPES[name])
        with tempfile.TemporaryDirectory() as scratch:
            cached, direct = our_rate(clips, augment, scratch), our_rate(clips, augment)
            held = our_rate(clips, augment, scratch, hold=PASSES + 1)
            print(f"{name:<22}{held:8.0f}{cached:8.0f}{direct:8.0f}", end="", flush=True)
            if options.coqui:
                peer = coqui_rate(options.coqui, clips, augment, scratch)
                print(f"{peer:8.0f}{direct / peer:8.1f}", end="")
            print(flush=True)


if __name__ == "__main__":
    main()
