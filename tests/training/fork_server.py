"""Starts the trainer many times for the price of one TensorFlow import: a fork for each line on standard input."""

import os
import sys
import traceback

import deepspeech_training.evaluation.evaluation
import deepspeech_training.training.run  # noqa: F401
from deepspeech_training.cli.main import main

if __name__ == "__main__":
    for line in sys.stdin:
        child = os.fork()
        if not child:
            try:
                os.dup2(os.open(line.strip(), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
                os._exit(main(sys.argv[1:]))
            except BaseException:
                traceback.print_exc()
                os._exit(99)
        print(child, flush=True)
        status = os.waitpid(child, 0)[1]
        print(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status), flush=True)
