"""Peak memory to load a checkpoint of the released size (2048 units, cuDNN form) and take its first step.

python -m benchmarks.full_size_checkpoint
"""

import multiprocessing
import sys
import tempfile

import numpy as np

from benchmarks.races import ROOT, timed
from deepspeech_training.backends import cudnn_layout
from deepspeech_training.checkpoints.mapping import LSTM_BIAS, LSTM_KERNEL
from deepspeech_training.checkpoints.names import adam_slots
from deepspeech_training.network import Geometry, initial_weights


def write_checkpoint(prefix: str) -> None:
    """Random weights, laid out as a release is: the LSTM twice, and its Adam slots only in cuDNN's form."""
    from deepspeech_training.tf_compat import tf

    values = initial_weights(Geometry(), seed=0)
    values["cudnn_lstm/opaque_kernel"] = cudnn_layout.pack(values[LSTM_KERNEL], values[LSTM_BIAS])
    for name in set(values) - {LSTM_KERNEL, LSTM_BIAS}:
        values.update(dict.fromkeys(adam_slots(name), np.full_like(values[name], 1e-4)))
    values.update(beta1_power=np.zeros((), "f"), beta2_power=np.zeros((), "f"), global_step=np.array(1000))
    with tf.Graph().as_default(), tf.Session() as session:
        feeds = [tf.placeholder(value.dtype) for value in values.values()]
        save = tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=list(values), shape_and_slices=[""] * len(feeds), tensors=feeds
        )
        session.run(save, dict(zip(feeds, values.values())))


def main() -> None:
    with tempfile.TemporaryDirectory() as source:
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_checkpoint, args=(f"{source}/best_dev-1000",))
        writer.start()
        writer.join()
        start = [sys.executable, ROOT / "DeepSpeech.py", "--train_files", ROOT / "data/smoke/synthesised.csv"]
        run = timed(
            lambda scratch: [*start, "--load_checkpoint_dir", source, "--checkpoint_dir", scratch, "--epochs", 1]
        )
    print(f"{run.output}Whole command: {run.seconds:.1f} s, peak memory {run.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
