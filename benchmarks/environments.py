"""The Pythons that benchmarks run: our two stacks and the peers, each in an environment of its own."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Dict, Sequence

from benchmarks.races import ROOT

NAMES = {"tf1": "ours, TensorFlow 1.15", "tf2": "ours, TensorFlow 2", "coqui": "Coqui STT 1.4", "torch": "PyTorch"}
_COQUI = [["coqui-stt-training==1.4.0", "protobuf<3.21"]]
_COQUI_GPU = [*_COQUI, ["--force-reinstall", "--no-deps", "tensorflow-gpu==1.15.4"]]
_TORCH = [["torch==2.13.0", "numpy", "audiomentations"]]
_VERSIONS = {"tf1": ["3.7"], "tf2": ["3.11", "3.12", "3.13", "3.10"]}
_VERSIONS.update(coqui=_VERSIONS["tf1"], torch=_VERSIONS["tf2"])


def add_python_options(parser: argparse.ArgumentParser, names: Sequence[str] = tuple(NAMES)) -> None:
    group = parser.add_argument_group("existing environments (the others are made in the checkout on first use)")
    for name in names:
        group.add_argument(f"--{name}_python", metavar="PYTHON", help=NAMES[name])


def _base_python(name: str) -> str:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    for version in _VERSIONS[name]:
        for python in (shutil.which(f"python{version}"), *map(str, pyenv.glob(f"{version}.*/bin/python"))):
            # A pyenv shim can be on PATH and not run.
            if python and not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
                return python
    sys.exit(f"{NAMES[name]} needs Python {' or '.join(_VERSIONS[name])}. Install it, or give --{name}_python.")


def _our_environment(base_python: str) -> str:
    """The one that the scripts in bin/ make and use."""
    script = 'set -eu; root=$0; . "$root/bin/environment.sh" >&2; echo "$python"'
    variables = {**os.environ, "PYTHON": base_python}
    return subprocess.check_output(["sh", "-c", script, str(ROOT)], env=variables, text=True).strip()


def _peer_environment(name: str, installs: Sequence[Sequence[str]], base_python: str) -> str:
    environment = ROOT / f".venv-{name}"
    python, finished = str(environment / "bin/python"), environment / "finished"
    if not finished.exists():
        print(f"Installing {installs[0][0]} into {environment}. This is done once.", file=sys.stderr)
        subprocess.run([base_python, "-m", "venv", "--clear", str(environment)], check=True)
        for packages in (["--upgrade", "pip", "wheel"], *installs):
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--prefer-binary", *packages], check=True)
        finished.touch()
    return python


def find_pythons(options: argparse.Namespace, names: Sequence[str], gpu: bool = False) -> Dict[str, str]:
    """The Python of each environment: the one that its option names, or one made in the checkout."""

    def find(name: str) -> str:
        given = getattr(options, f"{name}_python")
        if given:
            return os.path.abspath(shutil.which(given) or sys.exit(f"--{name}_python {given} is not a program."))
        if name == "torch":
            return _peer_environment(name, _TORCH, _base_python(name))
        if name == "coqui":
            return _peer_environment("coqui-gpu" if gpu else name, _COQUI_GPU if gpu else _COQUI, _base_python(name))
        return _our_environment(_base_python(name))

    return {name: find(name) for name in names}
