"""A batch that the device could not run, explained: which batch, the likely cause, and what to try."""

import contextlib
import re
from typing import Iterator, Sequence

from deepspeech_training.errors import UserError
from deepspeech_training.feeding.loader import Batch
from deepspeech_training.tf_compat import tf

_NAMED_CLIPS = 5
_CUDNN_FAILURES = ("ThenRnnForward", "ThenRnnBackward", "DoRnnForward", "DoRnnBackward", "CUDNN_STATUS")
GPU_ADVICE = (
    "On a GPU, see with nvidia-smi whether another program holds its memory, try --use_allow_growth, "
    "and run `deepspeech-training doctor`."
)


def reason_of(error: tf.errors.OpError) -> str:
    """The line of TensorFlow's message that says what went wrong, from among its headings and stack frames."""
    noise = re.compile(r"\s*($|Graph execution error|Detected at node|Node: |File |\[\[|\d+ root error)")
    lines = error.message.splitlines()
    # A stack frame is followed by its line of source.
    facts = (line for before, line in zip(["", *lines], lines) if not noise.match(line) and "  File " not in before)
    return str(next(facts, type(error).__name__)).strip()


@contextlib.contextmanager
def explaining_device_errors() -> Iterator[None]:
    """For what goes wrong on the device whatever the batch."""
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise UserError(
            f"The model does not fit the device's memory. Try a smaller --n_hidden.\n{GPU_ADVICE}"
        ) from error
    except (tf.errors.InternalError, tf.errors.UnknownError, tf.errors.FailedPreconditionError) as error:
        raise UserError(f"TensorFlow failed on the device: {reason_of(error)}\n{GPU_ADVICE}") from error


def describe_batch(batch: Batch) -> str:
    clips, frames = batch.features.shape[:2]
    return f"{clips} clip{'s' * (clips != 1)} of up to {frames} frames"


def _advice(batch: Batch, size_flag: str) -> str:
    if len(batch.clips) == 1:
        return "Cut the longest clips or leave them out with --max_clip_seconds, or use a smaller --n_hidden."
    if size_flag.endswith("seconds"):
        return f"Try {size_flag} {max(clip.duration for clip in batch.clips) * (len(batch.clips) // 2):.0f}."
    same_steps = ", with twice the --gradient_accumulation for the same steps" if "train" in size_flag else ""
    return f"Try {size_flag} {len(batch.clips) // 2}{same_steps}."


def batch_failure(batches: Sequence[Batch], cause: str, size_flag: str) -> UserError:
    batch = max(batches, key=lambda batch: batch.features.size)
    longest = sorted(batch.clips, key=lambda clip: -clip.duration)[:_NAMED_CLIPS]
    listing = "".join(f"\n  {clip.id} ({clip.duration:.1f} s, {clip.origin})" for clip in longest)
    return UserError(
        f"A batch of {describe_batch(batch)} cannot be run. Its longest clips:{listing}\n"
        f"{cause}\n{_advice(batch, size_flag)}"
    )


@contextlib.contextmanager
def explaining_failures(batches: Sequence[Batch], size_flag: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise batch_failure(batches, "Cause: the device ran out of memory.", size_flag) from error
    except tf.errors.OpError as error:
        failure = next((name for name in _CUDNN_FAILURES if name in error.message), None)
        if failure is None:
            raise
        cause = f"cuDNN failed ({failure}). Likely cause: the card ran out of memory; does another program hold some?"
        raise batch_failure(batches, cause, size_flag) from error
