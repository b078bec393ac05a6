"""The names of a checkpoint's files and variables, as DeepSpeech has them."""

from typing import Tuple

INDEX = ".index"
DATA = ".data-00000-of-00001"
META = ".meta"
SIDECAR = ".json"
FLAGS_FILE = "flags.txt"
ALPHABET_FILE = "alphabet.txt"
EXPORTS = (".pb", ".pbmm", ".tflite", ".onnx")

BEST = "best"
LAST = "last"
STEMS = {BEST: "best_dev", LAST: "train"}
STATE_FILES = {BEST: "best_dev_checkpoint", LAST: "checkpoint"}

GLOBAL_STEP = "global_step"
LEARNING_RATE = "learning_rate"
BETA_POWERS = ("beta1_power", "beta2_power")


def adam_slots(variable: str) -> Tuple[str, str]:
    """The names of a variable's first and second moments."""
    return f"{variable}/Adam", f"{variable}/Adam_1"


def adam_age(variable: str) -> str:
    """Where the steps in a variable's moments are counted, if those began later than the run's other moments."""
    return f"{variable}/Adam_age"


def unaveraged(variable: str) -> str:
    """Where the weight that training goes on from is, when the variable's own name holds its moving average."""
    return f"{variable}/Unaveraged"


def is_weight(variable: str) -> bool:
    """Whether a variable of one of our own checkpoints is part of the network, and not of its training."""
    companions = (*adam_slots(""), adam_age(""), unaveraged(""))
    return not variable.endswith(companions) and variable not in (GLOBAL_STEP, LEARNING_RATE, *BETA_POWERS)


def kind_of(name: str) -> str:
    return BEST if name.startswith(STEMS[BEST]) else LAST
