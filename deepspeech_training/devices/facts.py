"""What is known about a machine, as plain data that survives JSON. Gathering fills it in; diagnosis reads it."""

from dataclasses import dataclass
from typing import Optional, Tuple


@dataclass(frozen=True)
class Card:
    """One NVIDIA card."""

    name: str
    capability: str = ""  # "7.5"; empty where the source does not tell


@dataclass(frozen=True)
class Distribution:
    """One installed pip distribution, and whether the files that Python imports are its."""

    name: str
    version: str
    # Rival distributions unpack into one folder, so the files on disk are those of the last one installed.
    owns_import: bool = True


@dataclass(frozen=True)
class Library:
    """One of CUDA's shared libraries, and whether it loads."""

    name: str  # "libcudart.so.10.0"
    error: str = ""  # the loader's words; empty when the library loads
    version: str = ""  # cuDNN alone, since its file name leaves out the minor version
    found: Tuple[str, ...] = ()  # when it does not load: its files on disk, of any version


@dataclass(frozen=True)
class Facts:
    """All that has been found out about a machine and its installation."""

    python: str = "python"
    python_version: str = ""
    system: str = "Linux"
    lacks_avx: bool = False
    in_container: bool = False
    in_gpu_image: bool = False
    cuda_visible_devices: Optional[str] = None

    pci_drivers: Tuple[str, ...] = ()  # the kernel driver of each NVIDIA card on the bus; "" for none
    smi_cards: Tuple[Card, ...] = ()
    smi_error: str = ""
    driver_version: str = ""

    cuda_status: Optional[int] = None  # what cuInit returned; None when the driver's library does not load
    cuda_ceiling: str = ""  # the newest CUDA that the driver can run
    cuda_cards: Tuple[Card, ...] = ()  # those that CUDA_VISIBLE_DEVICES lets through

    distributions: Tuple[Distribution, ...] = ()
    tensorflow_version: str = ""
    import_error: str = ""
    built_with_cuda: bool = False
    tensorflow_cards: Tuple[Card, ...] = ()

    cudnns: Tuple[Distribution, ...] = ()
    clients: Tuple[Distribution, ...] = ()
    libraries: Tuple[Library, ...] = ()  # all that TensorFlow and the clients need

    @property
    def has_card(self) -> bool:
        """Whether there is, or should be, an NVIDIA card here, usable or not."""
        return bool(self.pci_drivers or self.smi_cards or self.cuda_cards or self.tensorflow_cards or self.in_gpu_image)

    @property
    def cards(self) -> Tuple[Card, ...]:
        """The cards that a run would get, from the closest source that knows of any."""
        return self.tensorflow_cards or self.cuda_cards or self.smi_cards
