"""The lists of flags, and their readers, as they were before the settings declared them."""

from typing import Collection, Optional, Sequence

from deepspeech_training.cli.trainer_commands import command_flags
from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.evaluation.settings import TuningSettings
from deepspeech_training.flags import table
from deepspeech_training.flags.table import GROUPS, Command, Groups
from deepspeech_training.flags.values import Flags
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.settings import CheckpointSettings

DATA, TRAINING, LEARNING, TESTING = GROUPS["Data"], GROUPS["Training"], GROUPS["Each step"], GROUPS["Testing"]
MODEL, CHECKPOINTS, DEVICES = GROUPS[ModelRequest.GROUP], GROUPS[CheckpointSettings.GROUP], GROUPS["Devices"]
CLUSTER, EXPORTING, OUTPUT = GROUPS[ClusterSettings.GROUP], GROUPS["Export"], GROUPS["General"]
TRANSCRIBING, TUNING, OUTLIERS = table.TRANSCRIBING.groups["Transcribing"], GROUPS[TuningSettings.GROUP], table.OUTLIERS


def read_flags(
    argv: Sequence[str], usage: str, shown: Groups = GROUPS, unused: Collection[str] = (), implied: Collection[str] = ()
) -> Optional[Flags]:
    return command_flags(argv, usage, Command(shown, unused, implied))


def read_running_flags(
    argv: Sequence[str], usage: str, own: Groups, stage: str, without: Collection[str] = ()
) -> Optional[Flags]:
    return command_flags(argv, usage, table.running_a_model(own, stage, without))


def decoder_settings(flags: Flags) -> DecoderSettings:
    return flags.make(DecoderSettings)
