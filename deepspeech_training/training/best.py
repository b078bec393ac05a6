"""The measure that chooses the best checkpoint, and what is said of a fine-tuning's result. No TensorFlow."""

import math
from typing import List, Optional, Tuple

from deepspeech_training.checkpoints.sidecar import DevFigures, RunState
from deepspeech_training.runtime.base.settings import given_or

# With nearly every word wrong, the WER mostly counts the words that a model puts out, and rewards one that says less.
HIGHEST_USEFUL_WER = 0.75
_MEASURES = {"loss": "", "wer": " by wer, then cer", "cer": " by cer"}
_AUGMENTED = " augmented "


def rank(figures: Optional[DevFigures], best_by: str) -> Tuple[float, float, float]:
    """Lower is better. Each number breaks the ties of the one before it, and the last is the loss."""
    if figures is None or not math.isfinite(figures.loss):
        return math.inf, math.inf, math.inf
    wer = min(given_or(figures.wer, math.inf), HIGHEST_USEFUL_WER) if best_by == "wer" else 0.0
    cer = given_or(figures.cer, math.inf) if best_by != "loss" else 0.0
    return wer, cer, figures.loss


def dev_identity(clips: str, augmentations: str, best_by: str) -> str:
    """For `RunState.dev_sets`, from two digests. Figures can be compared only where this is the same."""
    return clips and clips + _MEASURES[best_by] + (augmentations and _AUGMENTED + augmentations)


def same_clips(identity: str, other: str) -> bool:
    return identity.partition(" ")[0] == other.partition(" ")[0]


def best_by(state: RunState) -> str:
    return next((name for name in ("wer", "cer") if f" by {name}" in state.dev_sets), "loss")


def measure_name(name: str) -> str:
    return name if name == "loss" else name.upper()


def describe_best(state: RunState) -> str:
    """The figure that chose the best checkpoint, as in `CER 0.100000`."""
    name = best_by(state)
    return f"{measure_name(name)} {getattr(state.best, name):f}"


def _describe(figures: DevFigures) -> str:
    rates = "" if figures.cer is None else f"WER {figures.wer:.1%}, CER {figures.cer:.1%}, "
    return f"{rates}loss {figures.loss:.2f}"


def before_and_after(state: RunState) -> List[str]:
    """No lines, unless the run has measured a source."""
    if state.before is None:
        return []
    conditions = ", as recorded and augmented together" if _AUGMENTED in state.dev_sets else ""
    lines = [f"Fine-tuning, on dev with no scorer{conditions}:", f"  Before: {_describe(state.before)}"]
    return [*lines, f"  After:  {_describe(state.after)}"] if state.after else lines


def lack_of_gain(state: RunState) -> str:
    """Empty, unless the source is still the best."""
    if state.before is None or state.best != state.before:
        return ""
    return (
        f"Fine-tuning did not help: no epoch beat the source's dev {measure_name(best_by(state))}, "
        "so the best checkpoint holds the source's weights.\nTry more speech, or another --learning_rate."
    )
