"""A package against `evaluate` and the stock client: `python benchmarks/package.py CHECKPOINT SCORER TEST.csv`.

It exports a package and installs it with pip into a new environment of each Python that is named, so it downloads.
With --python, it prints the size of that environment, and how many transcripts equal `evaluate`'s. With --old_python,
which is 3.9, it installs `deepspeech` too and runs stock_program.py on both. The exit status is 1 if a text differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Sequence

import numpy as np

from deepspeech_training import api
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.export.facts import read_export_facts
from deepspeech_training.runtime.audio.reading import read_audio, write_wav

NAME = "benchmarked"
STOCK_PROGRAM = Path(__file__).with_name("stock_program.py")
_WITH_MODEL = f"""
import json, sys, numpy
from {NAME} import Model
model = Model()
print(json.dumps([model.stt(clip) for clip in numpy.load(sys.argv[1]).values()]))
"""


def run(*command: Any, site: Any = None) -> str:
    """With none of the trainer on its path, in the folder `site` or an empty one."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as elsewhere:
        result = subprocess.run(list(map(str, command)), capture_output=True, env=environment, cwd=site or elsewhere)
    if result.returncode:
        raise RuntimeError(result.stderr.decode("utf-8", "replace")[-3000:])
    return result.stdout.decode("utf-8")


def from_stock_program(python: Any, module: str, *arguments: Any, site: Any = None) -> Dict[str, Any]:
    source = STOCK_PROGRAM.read_text("utf-8").replace("from deepspeech import", f"from {module} import")
    return dict(json.loads(run(python, "-c", source, *arguments, site=site)))


def _install(python: str, folder: Path, wheel: str) -> Path:
    run(python, "-m", "venv", folder)
    installed = folder / "bin/python"
    run(installed, "-m", "pip", "install", wheel)
    size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    print(f"{run(installed, '-V').strip()}: the whole environment takes {size / 1e6:.0f} MB")
    print("  with", *run(installed, "-m", "pip", "freeze", "--exclude", NAME).split())
    return installed


def _agree(title: str, found: Sequence[Any], expected: Sequence[Any]) -> bool:
    different = [(one, other) for one, other in zip(found, expected) if one != other]
    print(f"  {title}: {len(found) - len(different)} of {len(expected)} are the same")
    for one, other in different[:2]:
        print(f"    {one!r:.200}\n    {other!r:.200}")
    return list(found) == list(expected)


def _against_evaluate(python: Path, texts: Dict[str, str], clips: Dict[str, np.ndarray], folder: Path) -> bool:
    np.savez(folder / "clips.npz", *clips.values())
    expected = [texts[path] for path in clips]
    from_model = json.loads(run(python, "-c", _WITH_MODEL, folder / "clips.npz"))
    lines = run(python, "-m", NAME, *clips).splitlines()
    is_same = _agree("Model().stt and evaluate", from_model, expected)
    return _agree(f"python -m {NAME} and evaluate", lines, [" ".join(text.split()) for text in expected]) and is_same


def _against_client(python: Path, arguments: List[Any]) -> bool:
    run(python, "-m", "pip", "install", "deepspeech==0.9.3")
    ours, stock = (from_stock_program(python, module, *arguments) for module in (NAME, "deepspeech"))
    is_same = _agree("statuses and settings", ours["calls"], stock["calls"])
    for name in stock["clips"][0]:
        agrees = _agree(name, *([clip[name] for clip in side["clips"]] for side in (ours, stock)))
        is_same &= agrees or not name.startswith("text")
    return is_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint", "scorer", "manifest"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--python")
    parser.add_argument("--old_python")
    arguments = parser.parse_args()
    is_same = True
    with tempfile.TemporaryDirectory() as temporary:
        folder, scorer = Path(temporary), arguments.scorer
        formats = ["package", "pbmm", "onnx"]
        flags: Dict[str, Any] = {"scorer_path": scorer, "show_progressbar": False}
        wheel, pbmm, onnx, _ = api.export(
            arguments.checkpoint, export_dir=folder, export_format=formats, export_model_name=NAME, **flags
        )
        rate = read_export_facts(onnx).metadata.features.sample_rate
        os.remove(onnx)  # so that the .pbmm has to lead to the packaged model
        print(f"The wheel takes {os.path.getsize(wheel) / 1e6:.1f} MB")
        clip_set = read_clips([arguments.manifest], labelled=True)
        paths = [clip_set[index].id for index in range(len(clip_set))]
        clips = {path: read_audio(path, rate) for path in paths}
        if arguments.python:
            (test,) = api.evaluate(arguments.checkpoint, test_files=arguments.manifest, **flags)
            python = _install(arguments.python, folder / "new", wheel)
            is_same &= _against_evaluate(python, {clip.clip_id: clip.hypothesis for clip in test.clips}, clips, folder)
        if arguments.old_python:
            wavs = [str(folder / f"{number}.wav") for number in range(len(clips))]
            for path, samples in zip(wavs, clips.values()):
                write_wav(path, samples, rate)
            is_same &= _against_client(_install(arguments.old_python, folder / "old", wheel), [pbmm, scorer, *wavs])
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main())
