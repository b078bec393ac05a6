"""Size, WER and speed of exports in their clients: `python benchmarks/exports.py TEST.csv MODEL... [--scorer F]`.

The models may be anybody's, so one from another trainer is the peer; the ratio is to the first model's time.
A .tflite runs in the Python named by DEEPSPEECH_TFLITE_CLIENT_PYTHON, and a .pb or .pbmm in DEEPSPEECH_CLIENT_PYTHON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile

import numpy as np

from deepspeech_training.data.prepare import read_clips
from deepspeech_training.evaluation.results import ErrorCounts, count_errors

# With no scorer, a narrow beam leaves most of the time to the network. With one, the export's own width is used.
CLIENT = """
import json, sys, time, deepspeech, numpy
model = deepspeech.Model(sys.argv[1])
if sys.argv[3]:
    model.enableExternalScorer(sys.argv[3])
else:
    model.setBeamWidth(8)
clips = list(numpy.load(sys.argv[2]).values())
started = time.perf_counter()
texts = [model.stt(clip) for clip in clips]
print(json.dumps([texts, time.perf_counter() - started]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--scorer", default="")
    arguments = parser.parse_args()
    clip_set = read_clips([arguments.manifest], labelled=True)
    clips = [clip_set[index] for index in range(len(clip_set))]
    times = []
    with tempfile.TemporaryDirectory() as scratch:
        audio = os.path.join(scratch, "audio.npz")
        np.savez(audio, *(np.clip(clip.read(16000) * 32768, -32768, 32767).astype(np.int16) for clip in clips))
        for model in arguments.models:
            python = os.environ.get(f"DEEPSPEECH{'_TFLITE' * model.endswith('.tflite')}_CLIENT_PYTHON", sys.executable)
            command = [python, "-c", CLIENT, model, audio, arguments.scorer]
            texts, seconds = json.loads(subprocess.check_output(command))
            errors = sum((count_errors(clip.transcript, text) for clip, text in zip(clips, texts)), ErrorCounts())
            times.append(seconds)
            print(
                f"{model}: {os.path.getsize(model) / 1e6:.2f} MB, WER {errors.wer:.2%}, CER {errors.cer:.2%}, "
                f"{seconds:.2f} s, {times[0] / seconds:.2f} times the first's speed"
            )


if __name__ == "__main__":
    main()
