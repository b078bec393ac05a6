"""The entry point that users' own copies of DeepSpeech.py call."""

import sys

from deepspeech_training.cli.main import main
from deepspeech_training.util.replacements import explain_old_names

__getattr__ = explain_old_names(__name__)


def run_script() -> None:
    sys.exit(main(["train", *sys.argv[1:]]))


if __name__ == "__main__":
    run_script()
