"""DeepSpeech.py with a progress line after every step, as Coqui STT has, for timing steps from outside."""

from deepspeech_training.io import progress
from deepspeech_training.train import run_script

if __name__ == "__main__":
    progress.SECONDS_BETWEEN_LINES = 0
    run_script()
