"""What a training run is asked to do. No TensorFlow."""

import itertools
import logging
import os
import re
from dataclasses import dataclass, replace
from typing import Dict, List, Optional, Tuple, Union

from deepspeech_training.checkpoints.catalog import folder_for_saving
from deepspeech_training.errors import UserError
from deepspeech_training.feeding.settings import DEFAULT_SEED, DataSettings
from deepspeech_training.io.storage import cache_folder
from deepspeech_training.network import NETWORKS, Geometry
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.base.files import is_remote
from deepspeech_training.runtime.base.settings import (
    ABOVE_ZERO,
    ANY,
    DEV,
    FRACTION,
    POSITIVE,
    REQUIRED,
    SCORED,
    TRAIN,
    Settings,
    setting,
)
from deepspeech_training.runtime.features import FeatureSettings

DEFAULT_LEARNING_RATE = 0.001
DROPOUT_FLAGS = ("dropout_rate", "dropout_rate2", "dropout_rate3", "dropout_rate6")  # of `dropout_rates`, in order
SIZE_FLAGS = ("epochs", "validate_every", "train_batch_size", "train_batch_seconds", "weight_decay", "dropout_rate")


@dataclass(frozen=True)
class StepSettings(Settings):
    """What one step minimises, and how it changes the weights."""

    GROUP = "Each step"
    NEEDS = TRAIN

    dropout_rates: Tuple[float, ...] = (0.05, 0.05, 0.05, 0.05)  # after the hidden layers, in order
    beta1: float = setting(0.9, "decay of Adam's first moment", FRACTION)
    beta2: float = setting(0.999, "decay of Adam's second moment", FRACTION)
    epsilon: float = setting(1e-8, "constant in Adam's denominator", ABOVE_ZERO)
    gradient_accumulation: int = setting(1, "batches that each tower adds up for one step", POSITIVE)
    frozen_layers: Tuple[Union[int, str], ...] = setting(
        (), "layers not to train, by number; DeepSpeech's are 1,2,3,lstm,5,6", flag="freeze_layers"
    )
    clip_gradient_norm: float = setting(0.0, "scale a gradient down to this global norm; 0 for no limit")
    weight_decay: float = setting(0.0, "each step shrinks the matrices by this times its rate, as in AdamW", (0, 10))
    normalize_features: bool = setting(False, "learn as if the input had mean 0 and variance 1; exports are as ever")
    average_weights: float = setting(0.0, "validate, test and export a moving average over about N epochs", (0, 1e6))
    optimizer: str = setting(
        "adam", "muon learns in fewer steps; on a CPU, for narrow models", choices=("adam", "muon")
    )
    recurrent_dropout: float = setting(
        0.0, "fraction of the LSTM's recurrent weights that each step leaves out", FRACTION
    )
    confidence_penalty: float = setting(0.0, "reward for entropy in each frame's output; helps a scorer", FRACTION)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 <= rate < 1 for rate in self.dropout_rates):
            raise UserError(f"The dropout rates are {self.dropout_rates}; each must be 0 or more and below 1.")
        names = (re.sub("^layer_", "", str(layer).lower()) for layer in self.frozen_layers)
        self.settle("frozen_layers", tuple(int(name) if name.isdecimal() else name for name in names))

    def dropout_in(self, geometry: Geometry) -> Dict[int, float]:
        """By layer number. Hidden layers beyond the four rates take the first, which is --dropout_rate."""
        rates = itertools.chain(self.dropout_rates, itertools.repeat(self.dropout_rates[0]))
        return dict(zip(Outline(geometry).activated, rates))

    def frozen_in(self, geometry: Geometry) -> Tuple[int, ...]:
        """The numbers of the frozen layers. `lstm` stands for every LSTM."""
        lstms = [layer.number for layer in Outline(geometry).lstms]
        known: Dict[Union[int, str], List[int]] = {layer.number: [layer.number] for layer in geometry.layers}
        known.update({"lstm": lstms} if lstms else {})
        if not set(self.frozen_layers) <= set(known):
            choices = ",".join("lstm" if lstms == [layer.number] else str(layer.number) for layer in geometry.layers)
            raise UserError(f"--freeze_layers is {','.join(map(str, self.frozen_layers))}; list some of {choices}.")
        return tuple(sorted({number for name in self.frozen_layers for number in known[name]}))


@dataclass(frozen=True)
class ScheduleSettings(Settings):
    """How long a run goes on, and how its learning rate changes."""

    GROUP = "Training"
    NEEDS = TRAIN

    epochs: int = setting(75, "passes over the training clips in this command", common=True)
    learning_rate: Optional[float] = setting(
        None, "the step size; if given, it wins over a source's", ABOVE_ZERO, shown=DEFAULT_LEARNING_RATE, common=True
    )
    force_learning_rate: bool = setting(
        False, "never take the learning rate from a checkpoint", flag="force_initialize_learning_rate"
    )
    early_stop: bool = setting(False, "stop after --es_epochs without a gain on dev", needs=DEV, common=True)
    es_epochs: int = setting(25, "stalled epochs in a row that stop the run", POSITIVE, needs="early_stop")
    es_min_delta: float = setting(
        0.05, "an epoch that gains less dev loss has stalled", needs="early_stop|reduce_lr_on_plateau"
    )
    reduce_lr_on_plateau: bool = setting(False, "on a plateau, go back to the best weights at a lower rate", needs=DEV)
    plateau_epochs: int = setting(10, "stalled epochs that make a plateau", POSITIVE, needs="reduce_lr_on_plateau")
    plateau_reduction: float = setting(
        0.1, "factor on the rate at each plateau", (1e-30, 1), needs="reduce_lr_on_plateau"
    )
    warmup_steps: int = setting(0, "steps over which the rate rises from 0, at the start of this command")
    lr_schedule: str = setting("constant", "cosine lowers the rate to 0 over --epochs", choices=("constant", "cosine"))
    best_by: str = setting(
        "loss",
        "what chooses the best checkpoint; wer and cer are greedy",
        needs=SCORED,
        choices=("loss", "wer", "cer"),
    )
    validate_every: int = setting(1, "validate and save after every Nth epoch, and the last", POSITIVE)
    learning_rate_width: int = setting(0, "a model wider than this gets --learning_rate lowered in proportion")
    first_dev_step: int = setting(
        0, "show dev figures after this many steps, if none have come; they steer nothing", needs=DEV
    )


@dataclass(frozen=True)
class CheckpointSettings(Settings):
    """Where a run starts from, and where and how often it saves."""

    GROUP = "Checkpoints and fine-tuning"
    NEEDS = TRAIN

    save_dir: str = setting(
        REQUIRED,
        "where this run saves, and continues from",
        flag="save_checkpoint_dir",
        shown="",
        needs="",
        common=True,
    )
    load_dir: str = setting(
        "", "a source to fine-tune from, test or export", flag="load_checkpoint_dir", needs="", common=True
    )
    load_train: str = setting("auto", "what training starts from", choices=("auto", "best", "last", "init"))
    must_load: bool = False  # whether finding nothing in load_dir is an error
    has_rounds: bool = False  # whether going on without `resume` is a round on new clips, with a best of its own
    require_source: bool = setting(False, "stop if there is no checkpoint to start from")
    resume: bool = setting(False, "start the run, finish it, or find it done: safe to repeat", common=True)
    drop_source_layers: int = setting(0, "start the source's top N layers afresh; all but one at most", common=True)
    checkpoint_secs: float = setting(600.0, "seconds between saves within an epoch; 0 for none", ANY)
    max_to_keep: int = setting(5, "recent checkpoints to keep, besides the best; 0 for all")

    def dropped_from(self, geometry: Geometry) -> int:
        """Layer 1 is always kept."""
        return min(self.drop_source_layers, len(geometry.layers) - 1)


@dataclass(frozen=True)
class TrainSettings(Settings):
    """All the settings of a training run."""

    GROUP = "Training"
    NEEDS = TRAIN

    data: DataSettings
    checkpoints: CheckpointSettings
    step: StepSettings = StepSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    seed: int = setting(DEFAULT_SEED, "seeds the weights, dropout, shuffling and augmentation", ANY, flag="random_seed")
    skip_batch_test: bool = setting(False, "do not try the largest batch before the first epoch")
    summary_dir: str = setting(
        "", "TensorBoard folder; by default the run's own in $XDG_DATA_HOME/deepspeech/summaries", group="General"
    )
    show_progress: bool = True
    flag_lines: str = ""  # recorded in flags.txt
    from_recipe: Tuple[str, ...] = ()  # the flags whose values are a recipe's
    summary_dir_is_shared: bool = False  # whether each run gets a folder of its own in summary_dir
    size_from_data: bool = setting(False, "choose the width, epochs, batch, decay and dropout by the hours of speech")
    given_sizes: Tuple[str, ...] = ()  # those of `SIZE_FLAGS` and `DROPOUT_FLAGS` that were given, and are kept

    def __post_init__(self) -> None:
        super().__post_init__()
        # Only a checkpoint may say which network this is for, but what suits none can be refused at once.
        refusals = []
        for network in NETWORKS:
            try:
                self._frozen_in(Geometry(network=network))
                return
            except UserError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def level_for(self, flag: str) -> int:
        """Of a line that says that this flag has no effect. A recipe's flag is no mistake of the user's."""
        return logging.DEBUG if flag in self.from_recipe else logging.WARNING

    def _frozen_in(self, geometry: Geometry) -> Tuple[int, ...]:
        frozen = self.step.frozen_in(geometry)
        if len(frozen) == len(geometry.layers):
            raise UserError("--freeze_layers leaves nothing to train.")
        if frozen and frozen[-1] > len(geometry.layers) - self.checkpoints.dropped_from(geometry):
            raise UserError(f"--freeze_layers would keep layer {frozen[-1]} as --drop_source_layers leaves it: random.")
        return frozen

    def data_for(self, features: FeatureSettings) -> DataSettings:
        """With the run's seed. An encoder's rows are always cached, by default among the checkpoints."""
        data, folder = self.data.seeded(self.seed), self.checkpoints.save_dir
        if features.are_mfccs or data.loader.feature_cache:
            return data
        cache = os.path.join(cache_folder() if is_remote(folder) else folder_for_saving(folder), "")
        return replace(data, loader=replace(data.loader, feature_cache=cache))

    def for_network(self, geometry: Geometry) -> "TrainSettings":
        """With the frozen layers checked against this network, and given by number."""
        return replace(self, step=replace(self.step, frozen_layers=self._frozen_in(geometry)))
