"""Run as a script, in a process of its own: imports an unpacked package as an application would, and tries it.

Its arguments are the folder to import from, the package's name, a .npy of samples, and the .npz to write.
"""

import importlib
import os
import sys

_ABSENT = ("deepspeech_training", "tensorflow", "pandas", "absl", "onnx", "fsspec", "tqdm")


def main(site: str, name: str, clip: str, results: str) -> None:
    sys.path[:] = [site, *(folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__)))]
    sys.modules.update(dict.fromkeys(_ABSENT))  # type: ignore[arg-type]  # so that importing one fails
    import numpy as np

    package = importlib.import_module(name)
    importlib.import_module(f"{name}.runtime.package.command")
    samples = np.load(clip)
    with package.Recognizer() as recognizer:
        stream = recognizer.stream()
        probabilities = np.concatenate([stream.feed(samples), stream.flush()])
        has_scorer = recognizer.decoder.scorer is not None
    package.Model().sttWithMetadata(samples)
    np.savez(results, probabilities=probabilities, has_scorer=has_scorer)


if __name__ == "__main__":
    main(*sys.argv[1:])
