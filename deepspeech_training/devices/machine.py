"""What the operating system, nvidia-smi and pip say: the processor, the PCI bus, the driver, rival distributions."""

import base64
import csv
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence, Tuple

from deepspeech_training.devices.facts import Card, Distribution, Facts
from deepspeech_training.runtime.cores import usable_cores

NVIDIA_PCI_VENDOR = "0x10de"
DISPLAY_PCI_CLASS = "0x03"  # a card's audio and USB functions have the same vendor
SMI_SECONDS = 10  # it hangs when the driver does


@dataclass(frozen=True)
class Processor:
    """The CPU, as far as it matters to training."""

    model: str
    cores: int
    bfloat16: bool
    lacks_avx: bool


def find_processor(root: Path = Path("/")) -> Processor:
    cpuinfo = root / "proc/cpuinfo"
    fields = dict(re.findall(r"^(model name|flags)\s*: (.+)", _read(cpuinfo), re.MULTILINE))
    flags = set(fields.get("flags", "").split())  # x86 alone has this line
    return Processor(
        model=" ".join(fields.get("model name", platform.machine()).split()),
        cores=usable_cores(),
        bfloat16=bool(flags & {"avx512_bf16", "amx_bf16"}),
        lacks_avx=bool(flags) and "avx" not in flags,
    )


def machine_facts(root: Path = Path("/")) -> Facts:
    """The facts that need neither TensorFlow nor CUDA. Without nvidia-smi, this starts no process."""
    facts = Facts(
        python=sys.executable,
        python_version=platform.python_version(),
        system=platform.system(),
        lacks_avx=find_processor(root).lacks_avx,
        in_container=any((root / marker).exists() for marker in (".dockerenv", "run/.containerenv", ".singularity.d"))
        or "KUBERNETES_SERVICE_HOST" in os.environ,
        in_gpu_image=bool(os.environ.get("DEEPSPEECH_GPU_IMAGE")),  # the Dockerfile sets it
        cuda_visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        pci_drivers=_pci_drivers(root),
    )
    return _ask_nvidia_smi(facts) if shutil.which("nvidia-smi") else facts


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:  # not Linux, or a sandbox that hides the file
        return ""


def _pci_drivers(root: Path) -> Tuple[str, ...]:
    return tuple(
        (device / "driver").resolve().name if (device / "driver").is_symlink() else ""
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if _read(device / "vendor").strip() == NVIDIA_PCI_VENDOR
        and _read(device / "class").startswith(DISPLAY_PCI_CLASS)
    )


def _ask_nvidia_smi(facts: Facts) -> Facts:
    # Older drivers refuse the whole query for not knowing compute_cap.
    for columns in ("driver_version,name,compute_cap", "driver_version,name"):
        command = ["nvidia-smi", f"--query-gpu={columns}", "--format=csv,noheader"]
        try:
            reply = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=SMI_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return replace(facts, smi_error=str(error))
        rows = [row for row in csv.reader(reply.stdout.splitlines(), skipinitialspace=True) if len(row) > 1]
        if reply.returncode == 0 and rows:
            return replace(facts, driver_version=rows[0][0], smi_cards=tuple(Card(*row[1:3]) for row in rows))
    return replace(facts, smi_error=" ".join((reply.stdout + reply.stderr).split()) or "it lists no card")


if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata


def tensorflow_distributions() -> Tuple[Distribution, ...]:
    names = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu", "tensorflow-rocm", "tf-nightly")
    return _installed(names, "python/platform/build_info.py")


def client_distributions() -> Tuple[Distribution, ...]:
    return _installed(("deepspeech", "deepspeech-gpu", "deepspeech-tflite"), "lib/libdeepspeech.so")


def _installed(names: Sequence[str], telltale: str) -> Tuple[Distribution, ...]:
    """`telltale` ends the path of a file that every rival has, each with contents of its own."""
    # Folder by folder, in the order that `import` looks.
    folders = dict.fromkeys(str(Path(folder).resolve()) for folder in sys.path)
    found = [
        (name, each)
        for folder in folders
        for name in names
        for each in metadata.distributions(name=name, path=[folder])
    ]
    owner = next((each for _, each in found if len(found) == 1 or _is_intact(each, telltale)), None)
    return tuple(Distribution(name, each.version, each is owner) for name, each in found)


def _is_intact(distribution: metadata.Distribution, telltale: str) -> bool:
    record = re.search(
        rf"^(.*{re.escape(telltale)}),sha256=([^,]+),", distribution.read_text("RECORD") or "", re.MULTILINE
    )
    if not record:
        return False
    path = Path(str(distribution.locate_file(record.group(1))))
    digest = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""
    return base64.urlsafe_b64encode(digest).decode().rstrip("=") == record.group(2)
