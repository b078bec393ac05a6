"""Every flag of the trainer, in the groups that the help shows."""

from deepspeech_training.cli.flags.cluster import CLUSTER
from deepspeech_training.cli.flags.export import EXPORTING
from deepspeech_training.cli.flags.learning import LEARNING
from deepspeech_training.cli.flags.testing import TESTING, TUNING
from deepspeech_training.cli.flags.training import CHECKPOINTS, DATA, DEVICES, MODEL, OUTPUT, TRAINING

GROUPS = {
    "Data": DATA,
    "Training": TRAINING,
    "Learning better": LEARNING,
    "Model (a checkpoint's own values need no flag)": MODEL,
    "Checkpoints and fine-tuning": CHECKPOINTS,
    "Devices": DEVICES,
    "Many machines (with TF_CONFIG)": CLUSTER,
    "Testing": TESTING,
    "Export": EXPORTING,
    "Output": OUTPUT,
    "Tuning a scorer (lm_optimizer.py)": TUNING,
}
