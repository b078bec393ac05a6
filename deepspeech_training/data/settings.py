"""Which clips a run uses, and how they are checked, batched and loaded."""

import math
import re
from dataclasses import dataclass, replace
from typing import Dict, Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS
from deepspeech_training.runtime.settings import (
    DEV,
    FRACTION,
    POSITIVE,
    REQUIRED,
    SCORED,
    SETS,
    TRAIN,
    Settings,
    given_or,
    setting,
)

BAD_CLIP_POLICIES = ("auto", "skip", "stop")
ORDERS = ("auto", "sorted")
MOST_WORKERS = 64
MOST_WEIGHT = 100
DEFAULT_SEED = 4568
HELD_OUT_SEED = 3_141_592_653  # augments dev and test sets, with made-up sounds that training has not seen


def _parse_size(text: str) -> int:
    size = re.fullmatch(r"(\d{1,12})\s*([KMGT]?)B?", text.strip().upper())
    if not size:
        raise UserError(f"--read_buffer is {text!r}; it must be a size such as 1MB or 4096.")
    return int(size[1]) << 10 * " KMGT".index(size[2] or " ")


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
        from deepspeech_training.data.augment import parse_augmentations  # slow, for --help

        parse_augmentations(specs)


@dataclass(frozen=True)
class CheckSettings(Settings):
    """What counts as a bad clip, and what is done about one."""

    GROUP = "Data"
    NEEDS = SETS

    bad_clips: str = setting(
        "auto", "unusable clips: auto skips up to 5% of a set", needs=TRAIN, choices=BAD_CLIP_POLICIES
    )
    drop_unknown_characters: bool = setting(False, "remove characters that the alphabet lacks from transcripts")
    max_clip_seconds: float = setting(60.0, "longer clips are unusable for training", (1e-30, MAX_CLIP_SECONDS))
    report_dir: str = ""  # Where findings are written; by default, the cache folder.
    read_buffer: int = setting(1 << 20, "buffer for reading an SDB, such as 512KB", shown="1MB", parse=_parse_size)
    channel: Optional[int] = channel_setting(needs=f"{SETS}|one_shot_infer")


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
