"""Which clips a run uses, and how they are batched and loaded."""

import math
from dataclasses import dataclass, replace
from typing import Dict, Optional, Tuple

from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.settings import (
    DEV,
    FRACTION,
    POSITIVE,
    REQUIRED,
    SCORED,
    TRAIN,
    Settings,
    given_or,
    setting,
)

ORDERS = ("auto", "sorted")
MOST_WORKERS = 64
MOST_WEIGHT = 100
DEFAULT_SEED = 4568
HELD_OUT_SEED = 3_141_592_653  # augments dev and test sets, with made-up sounds that training has not seen


def _parse_weight(text: str) -> float:
    try:
        weight = float(text)
    except ValueError:
        weight = math.nan
    if not 0 < weight <= MOST_WEIGHT:
        raise UserError(f"--train_weights has {text!r}; a weight is above 0 and at most {MOST_WEIGHT}, as in 3,0.5.")
    return weight


def check_augmentations(specs: Tuple[str, ...]) -> None:
    if specs:
        from deepspeech_training.feeding.augment import parse_augmentations  # slow, for --help

        parse_augmentations(specs)


@dataclass(frozen=True)
class PlanSettings(Settings):
    """How clips are gathered into batches, and in what order those come."""

    GROUP = "Training"
    NEEDS = TRAIN

    batch_size: int = setting(
        1, "clips in a training batch, on each tower", POSITIVE, flag="train_batch_size", common=True
    )
    batch_seconds: float = setting(
        0.0, "padded seconds of audio in a batch, in place of a count", flag="train_batch_seconds"
    )
    order: str = setting("auto", "auto shuffles length buckets; sorted never does", flag="batch_order", choices=ORDERS)
    reverse: bool = setting(False, "longest training clips first, until shuffling starts", flag="reverse_train")
    shuffle_start: int = setting(1, "first epoch of a run that is shuffled")
    seed: Optional[int] = None  # None is the run's, or outside a run the default


@dataclass(frozen=True)
class LoaderSettings(Settings):
    """How clips become features: augmentation, caches and threads."""

    GROUP = "Data"
    NEEDS = TRAIN

    augment: Tuple[str, ...] = setting((), "an augmentation, NAME or NAME[key=value,...]; repeatable", repeats=True)
    feature_cache: str = setting("", "path prefix of a feature cache on disk")
    cache_for_epochs: int = setting(0, "draw cached augmentations anew every N epochs")
    workers: int = setting(
        0, "threads that load audio; 0 chooses by the cores and the GPU", (0, MOST_WORKERS), flag="loader_workers"
    )
    encoder_copies: Optional[int] = setting(
        None, "augmented copies of each clip that an encoder hears; by default, by the hours", (0, 100), shown=0
    )
    seed: Optional[int] = None  # None is the run's, or outside a run the default
    memory_bytes: int = 512 << 20  # a set whose cache would be no larger stays in memory
    scratch_gb: Optional[float] = setting(
        None, "most disk space for decoded audio during a run; by default half of what is free", shown=0.0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_augmentations(self.augment)


@dataclass(frozen=True)
class DataSettings(Settings):
    """A run's training, dev and metrics sets."""

    GROUP = "Data"
    NEEDS = TRAIN

    train_files: Tuple[str, ...] = setting(
        REQUIRED, "manifests to train on, separated by commas", shown=(), needs="", common=True
    )
    dev_files: Tuple[str, ...] = setting((), "manifests that choose the best checkpoint", common=True)
    metrics_files: Tuple[str, ...] = setting((), "manifests whose loss is shown each epoch and steers nothing")
    dev_split: float = setting(0.0, "fraction of the training clips to hold out, in place of --dev_files", FRACTION)
    plan: PlanSettings = PlanSettings()
    dev_batch_size: int = setting(1, "clips in a dev or metrics batch, on each tower", POSITIVE, needs=SCORED)
    limit_train: int = setting(0, "use only the N shortest training clips, judged by their sizes")
    limit_dev: int = setting(0, "as --limit_train, for each dev and metrics set", needs="dev_files|metrics_files")
    reverse_dev: bool = setting(False, "longest dev and metrics clips first", needs=SCORED)
    check: CheckSettings = CheckSettings()
    loader: LoaderSettings = LoaderSettings()
    train_weights: Tuple[str, ...] = setting(
        (), "for each of --train_files, how often its clips are used in an epoch, as in 3,0.5"
    )
    dev_augment: Tuple[str, ...] = setting(
        (), "as --augment; the dev sets are scored under these too, with one fixed draw", needs=DEV, repeats=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_augmentations(self.dev_augment)
        if self.dev_split and self.dev_files:
            raise UserError("--dev_split stands in for --dev_files. Leave one of them out.")
        if self.train_weights and len(self.train_weights) != len(self.train_files):
            raise UserError(
                f"--train_weights is {','.join(self.train_weights)}, and must have one weight for each training set: "
                f"{', '.join(self.train_files)}. Write decimals with a point."
            )
        if self.train_weights and len(self.set_weights) < len(self.train_files):
            raise UserError("--train_files names a manifest twice. With --train_weights, name it once.")

    @property
    def set_weights(self) -> Dict[str, float]:
        """By manifest; empty if no weights are given."""
        return dict(zip(self.train_files, map(_parse_weight, self.train_weights)))

    def seeded(self, seed: int) -> "DataSettings":
        """With a run's seed, wherever none has been given."""
        plan = replace(self.plan, seed=given_or(self.plan.seed, seed))
        return replace(self, plan=plan, loader=replace(self.loader, seed=given_or(self.loader.seed, seed)))
