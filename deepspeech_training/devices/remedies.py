"""A finding, and the commands that several findings share."""

import shlex
from dataclasses import dataclass
from typing import Tuple

from deepspeech_training.devices.facts import Facts
from deepspeech_training.devices.versions import OLD_CARDS_CUDNN, CudaNeeds, needs_older_cudnn, numbers


@dataclass(frozen=True)
class Finding:
    """One reason why a GPU is not usable, or is at risk, with its fix."""

    code: str  # stable, for scripts
    cause: str
    fix: Tuple[str, ...] = ()  # lines for a shell: commands, and advice as comments
    blocks_gpu: bool = True  # otherwise it is a warning

    def __str__(self) -> str:
        return "\n".join([self.cause, *(f"    {line}" for line in self.fix)])


TENSORFLOW_2_STACK = (
    "# Use the TensorFlow 2 stack, with the same commands and checkpoints. In the checkout, with Python 3.10 or newer:",
    "python3 -m venv .venv-gpu && .venv-gpu/bin/pip install -e '.[gpu]'",
)
TENSORFLOW_1_STACK = (
    "# Use the TensorFlow 1.15 stack, with the same commands and checkpoints. In the checkout:",
    "docker build --target tf1 --tag deepspeech-training:tf1 .",
)


def pip(facts: Facts, *arguments: str) -> str:
    """A pip command for the Python that was examined, which a bare `pip` may not be."""
    return " ".join(map(shlex.quote, [facts.python, "-m", "pip", *arguments]))


def _install_with_cuda(facts: Facts, version: str) -> str:
    cudnn = [OLD_CARDS_CUDNN] if any(map(needs_older_cudnn, facts.cards)) else []
    return pip(facts, "install", f"tensorflow[and-cuda]{version}", *cudnn)


def install_tensorflow(facts: Facts) -> str:
    if numbers(facts.python_version)[:2] == (3, 7):
        return pip(facts, "install", "tensorflow-gpu==1.15.5", "protobuf<3.21")
    return _install_with_cuda(facts, ">=2.20") if facts.has_card else pip(facts, "install", "tensorflow>=2.20")


def reinstall_tensorflow(facts: Facts) -> Tuple[str, ...]:
    """All must go first: removing one distribution deletes the files that it shares with the others."""
    names = dict.fromkeys(each.name for each in facts.distributions)
    return (*([pip(facts, "uninstall", "-y", *names)] if names else []), install_tensorflow(facts))


def install_cuda(facts: Facts, needs: CudaNeeds) -> Tuple[str, ...]:
    if numbers(needs.cuda) >= (12,):
        return (_install_with_cuda(facts, f"=={facts.tensorflow_version}"),)
    folder = f"$HOME/cuda-{needs.cuda}"
    return (
        "# This goes beside any other CUDA, and needs no root:",
        f'conda create -y -p "{folder}" -c conda-forge cudatoolkit={needs.cuda} cudnn={needs.cudnn}',
        f'export LD_LIBRARY_PATH="{folder}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',
    )


def install_driver(version: str) -> Tuple[str, ...]:
    return (f"# Install NVIDIA's driver, {version} or newer, and reboot. On Ubuntu:", "sudo ubuntu-drivers install")
