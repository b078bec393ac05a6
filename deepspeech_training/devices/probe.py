"""Gathers the facts: from the system, nvidia-smi, pip, NVIDIA's libraries and TensorFlow. None claims GPU memory.

Run as a program, it prints them for `gather_facts`, so that a crash in TensorFlow is one more fact.
"""

import base64
import csv
import ctypes
import glob
import hashlib
import os
import pickle
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, List, Sequence, Tuple

from deepspeech_training.devices.facts import Card, Distribution, Facts, Library
from deepspeech_training.devices.versions import client_needs, numbers, tensorflow_needs
from deepspeech_training.runtime.base.cores import usable_cores

NVIDIA_PCI_VENDOR = "0x10de"
DISPLAY_PCI_CLASS = "0x03"  # a card's audio and USB functions have the same vendor
SMI_SECONDS = 10  # it hangs when the driver does
PROBE_SECONDS = 120  # a first import from a network disk can take most of this
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # of CUdevice_attribute
USUAL_FOLDERS = ("/usr/local/cuda*/lib64", "/opt/cuda*/lib64", "/usr/lib/*-linux-gnu", "/usr/lib64")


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
        bfloat16=bool(flags & {"avx512_bf16", "amx_bf16"}) or (os.name == "nt" and _llvm_finds_bfloat16()),
        lacks_avx=bool(flags) and "avx" not in flags,
    )


def _llvm_finds_bfloat16() -> bool:
    try:
        from llvmlite.binding import get_host_cpu_features
    except ImportError:  # The doctor must work in a broken environment.
        return False
    return bool(get_host_cpu_features().get("avx512bf16"))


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
            reply = subprocess.run(command, capture_output=True, errors="replace", timeout=SMI_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            return replace(facts, smi_error=str(error))
        rows = [row for row in csv.reader(reply.stdout.splitlines(), skipinitialspace=True) if len(row) > 1]
        if reply.returncode == 0 and rows:
            return replace(facts, driver_version=rows[0][0], smi_cards=tuple(Card(*row[1:3]) for row in rows))
    return replace(facts, smi_error=" ".join((reply.stdout + reply.stderr).split()) or "it lists no card")


def tensorflow_distributions() -> Tuple[Distribution, ...]:
    names = ("tensorflow", "tensorflow-gpu", "tensorflow-cpu", "tensorflow-rocm", "tf-nightly")
    return _installed(names, "python/platform/build_info.py")


def client_distributions() -> Tuple[Distribution, ...]:
    return _installed(("deepspeech", "deepspeech-gpu", "deepspeech-tflite"), "lib/libdeepspeech.so")


def _installed(names: Sequence[str], telltale: str) -> Tuple[Distribution, ...]:
    """`telltale` ends the path of a file that every rival has, each with contents of its own."""
    # Not at the top: bin/environment.sh asks for the cards in a Python that has no packages yet.
    if sys.version_info >= (3, 8):
        from importlib import metadata
    else:
        import importlib_metadata as metadata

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


def _is_intact(distribution: Any, telltale: str) -> bool:
    records = distribution.read_text("RECORD") or ""
    record = re.search(rf"^(.*{re.escape(telltale)}),sha256=([^,]+),", records, re.MULTILINE)
    if not record:
        return False
    path = Path(str(distribution.locate_file(record.group(1))))
    digest = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""
    return base64.urlsafe_b64encode(digest).decode().rstrip("=") == record.group(2)


def ask_driver(facts: Facts) -> Facts:
    """Add what the driver's own library says, which is what every CUDA program in this environment is told."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if facts.system == "Windows" else "libcuda.so.1")
    except OSError:
        return facts
    status = driver.cuInit(0)
    ceiling, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(ceiling))
    if status == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return replace(
        facts,
        cuda_status=status,
        cuda_ceiling=f"{ceiling.value // 1000}.{ceiling.value % 1000 // 10}" if ceiling.value else "",
        cuda_cards=tuple(_card(driver, index) for index in range(count.value)),
    )


def _card(driver: ctypes.CDLL, index: int) -> Card:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    return Card(name.value.decode("utf-8", "replace"), f"{major.value}.{minor.value}")


def pip_library_folders() -> List[str]:
    """Where `tensorflow[and-cuda]` puts CUDA. TensorFlow 2 looks there; the system's loader does not."""
    return [folder for site in sys.path for folder in sorted(glob.glob(f"{glob.escape(site)}/nvidia/*/lib"))]


def load_library(name: str, extra_folders: Sequence[str] = ()) -> Library:
    """Try to load a library by name, then from `extra_folders`; failing that, list its versions on disk."""
    try:
        return _loaded(name, ctypes.CDLL(name))
    except OSError as error:
        complaint = str(error)
    for folder in extra_folders:
        with suppress(OSError):
            return _loaded(name, ctypes.CDLL(os.path.join(folder, name)))
    return Library(name, complaint, found=tuple(_versions_on_disk(name)))


def _loaded(name: str, library: ctypes.CDLL) -> Library:
    if not name.startswith("libcudnn.") or not hasattr(library, "cudnnGetVersion"):
        return Library(name)
    number = library.cudnnGetVersion()
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)  # cuDNN 9 made room for a minor version of 10
    return Library(name, version=f"{major}.{rest // 100}.{rest % 100}")


def _versions_on_disk(name: str) -> List[str]:
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep), *pip_library_folders()]
    folders += [os.path.join(prefix, "lib") for prefix in (sys.prefix, os.environ.get("CONDA_PREFIX")) if prefix]
    patterns = [glob.escape(folder) for folder in folders if folder] + list(USUAL_FOLDERS)
    stem = name.split(".so.")[0]
    # The shortest name of each file is the one that programs ask for; the longer ones are its full version.
    paths = [path for pattern in patterns for path in sorted(glob.glob(f"{pattern}/{stem}.so.*"))]
    paths.sort(key=lambda path: (path.endswith(name), -len(path)))
    by_file = {os.path.realpath(path): path for path in paths}
    return sorted(by_file.values())


def gather_facts() -> Facts:
    """All the facts. TensorFlow is imported in a child process, which it is free to kill."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        command = [sys.executable, "-m", __name__]
        child = subprocess.run(command, env=environment, capture_output=True, errors="replace", timeout=PROBE_SECONDS)
        if child.returncode == 0:
            return pickle.loads(bytes.fromhex(child.stdout.splitlines()[-1]))
        ending = f"signal {-child.returncode}" if child.returncode < 0 else f"status {child.returncode}"
        failure = " ".join([f"The process ended with {ending}.", *child.stderr.strip().splitlines()[-1:]])
    except subprocess.TimeoutExpired:
        failure = f"It gave no answer in {PROBE_SECONDS} seconds."
    facts = replace(machine_facts(), import_error=failure, clients=client_distributions())
    return add_installation(ask_driver(facts))


def add_tensorflow(facts: Facts) -> Facts:
    """Import TensorFlow into this process, and add what it and the driver say. No GPU memory is claimed."""
    facts = ask_driver(facts)
    try:
        import tensorflow as tf

        return replace(
            facts,
            tensorflow_version=tf.__version__,
            built_with_cuda=tf.test.is_built_with_cuda(),
            tensorflow_cards=_registered_cards(tf.config.experimental, facts.cuda_cards),
        )
    except Exception as error:  # a broken installation fails in every way there is
        return replace(facts, import_error=_summary(error))


def add_installation(facts: Facts) -> Facts:
    """Add TensorFlow's distributions, and try each library that it or one of `facts.clients` needs."""
    distributions = tensorflow_distributions()
    version = facts.tensorflow_version or next((each.version for each in distributions if each.owns_import), "")
    cudnns = _installed(("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"), "cudnn/lib/libcudnn.so.9")
    facts = replace(facts, distributions=distributions, cudnns=cudnns, tensorflow_version=version)
    if facts.system != "Linux":
        return facts
    needs = [tensorflow_needs(version), *map(client_needs, facts.clients)]
    names = dict.fromkeys(name for each in needs if each for name in each.libraries)
    # What TensorFlow has loaded answers to its bare name. If it got as far as cuDNN and still has no card, then the
    # libraries that do not answer are the ones that it could not find, wherever pip has put them.
    has_failed = not facts.tensorflow_cards and not load_library("libcudnn.so.9").error
    folders = [] if has_failed and facts.cuda_cards else pip_library_folders()
    return replace(facts, libraries=tuple(load_library(name, folders) for name in names))


def _registered_cards(config: Any, visible: Tuple[Card, ...]) -> Tuple[Card, ...]:
    devices = config.list_physical_devices("GPU")
    if hasattr(config, "get_device_details"):
        details = [config.get_device_details(device) for device in devices]
        return tuple(
            Card(each.get("device_name", "GPU"), ".".join(map(str, each.get("compute_capability", ()))))
            for each in details
        )
    # TensorFlow 1.15 names a card only once it has claimed it. The cards that it leaves out are the weakest.
    strongest_first = sorted(range(len(visible)), key=lambda index: numbers(visible[index].capability), reverse=True)
    return tuple(visible[index] for index in sorted(strongest_first[: len(devices)]))


def _summary(error: BaseException) -> str:
    # TensorFlow wraps a native library's one-line failure in a page of advice.
    while str(error).startswith("Traceback") and error.__context__:
        error = error.__context__
    return f"{type(error).__name__}: " + next(iter(str(error).strip().splitlines()), "")


if __name__ == "__main__":
    _facts = add_installation(add_tensorflow(replace(machine_facts(), clients=client_distributions())))
    print(f"\n{pickle.dumps(_facts).hex()}")
