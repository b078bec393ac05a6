"""Which CUDA each TensorFlow release and each DeepSpeech client needs. docs/hardware.md names the sources."""

import re
from dataclasses import dataclass, replace
from typing import Optional, Tuple

from deepspeech_training.devices.facts import Card, Distribution


@dataclass(frozen=True)
class CudaNeeds:
    """What one build of TensorFlow needs of CUDA, of the driver and of the card."""

    cuda: str
    cudnn: str  # the least, within this major version
    driver: str  # the least, on Linux
    oldest_capability: str
    libraries: Tuple[str, ...]
    newest_capability: str = ""  # empty where newer cards can compile the build's kernels for themselves
    first_uncompiled_capability: str = ""  # from here on, they have to


def _libraries(**versions: str) -> Tuple[str, ...]:
    return tuple(f"lib{name}.so.{version}" for name, version in versions.items())


_MATHS = ("cublas", "cufft", "curand", "cusolver", "cusparse")
CUDA_10_0 = CudaNeeds(
    cuda="10.0",
    cudnn="7.6",
    driver="410.48",
    oldest_capability="3.5",
    newest_capability="7.5",
    libraries=_libraries(cudart="10.0", **dict.fromkeys(_MATHS, "10.0"), cudnn="7"),
)
CUDA_10_1 = replace(
    CUDA_10_0,
    cuda="10.1",
    driver="418.39",
    libraries=_libraries(cudart="10.1", **dict.fromkeys(_MATHS, "10"), cudnn="7"),
)
CUDA_12 = CudaNeeds(
    cuda="12.5",
    cudnn="9.3",
    driver="525",
    oldest_capability="6.0",
    first_uncompiled_capability="10.0",
    libraries=_libraries(cudart="12", cublas="12", cublasLt="12", cufft="11", cusolver="11", cusparse="12", cudnn="9"),
)

# From this release on, cuDNN has no code for cards before Turing. TensorFlow's requirements allow it all the same.
CUDNN_WITHOUT_OLD_CARDS = "9.11"
OLD_CARDS_CUDNN = f"nvidia-cudnn-cu12<{CUDNN_WITHOUT_OLD_CARDS}"
_TURING = (7, 5)

# From the first release up to, but not including, the second.
_TENSORFLOW = (
    ("1.15", "2.1", CUDA_10_0),
    ("2.1", "2.4", CUDA_10_1),
    ("2.18", "2.22", CUDA_12),
    ("2.22", "3", replace(CUDA_12, cudnn="9.10")),
)


def numbers(version: str) -> Tuple[int, ...]:
    """A version in a form that compares: "470.57.02" gives (470, 57, 2), and "" gives ()."""
    return tuple(int(part) for part in re.findall(r"\d+", version)[:3])


def is_supported(tensorflow_version: str) -> bool:
    """Whether the trainer runs on this TensorFlow, as setup.py has it."""
    release = numbers(tensorflow_version)[:2]
    return release == (1, 15) or (2, 20) <= release < (3,)


def is_too_new(card: Card, needs: CudaNeeds) -> bool:
    return bool(needs.newest_capability) and numbers(card.capability) > numbers(needs.newest_capability)


def needs_older_cudnn(card: Card) -> bool:
    """Whether the card needs `OLD_CARDS_CUDNN` with TensorFlow 2."""
    return () < numbers(card.capability) < _TURING


def tensorflow_needs(version: str) -> Optional[CudaNeeds]:
    return next((needs for first, end, needs in _TENSORFLOW if numbers(first) <= numbers(version) < numbers(end)), None)


def client_needs(client: Distribution) -> Optional[CudaNeeds]:
    """None for a client that does not use the GPU, or is too old to read our exports."""
    if client.name != "deepspeech-gpu" or numbers(client.version) < (0, 5):
        return None
    return CUDA_10_0 if numbers(client.version) < (0, 8) else CUDA_10_1
