"""The real gathering, on an environment laid out as pip and NVIDIA's installers lay one out."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.devices.facts import Card
from deepspeech_training.devices.probe import find_processor, machine_facts
from deepspeech_training.devices.versions import CUDA_10_0

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are Linux's")]

TENSORFLOW = """
import ctypes, types
from tensorflow.python.platform.build_info import is_cuda_build
__version__ = "{version}"
def _devices(kind):
    try:
        libraries = [ctypes.CDLL(name) for name in ("libcuda.so.1", "libcudart.so.10.0", "libcudnn.so.7")]
    except OSError:
        return []
    return ["GPU:0"] if is_cuda_build and libraries[0].cuInit(0) == 0 else []
test = types.SimpleNamespace(is_built_with_cuda=lambda: is_cuda_build)
config = types.SimpleNamespace(experimental=types.SimpleNamespace(list_physical_devices=_devices))
"""
# Drivers of this age refuse compute_cap.
NVIDIA_SMI = """#!/bin/sh
case "$1" in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;; esac
echo "470.57.02, Stand-in card"
"""


class Environment:
    """A Python with only the stand-ins' distributions, a PATH and a library path."""

    def __init__(self, folder):
        self.site, self.bin, self.lib = (folder / name for name in ("site", "bin", "lib"))
        for each in (self.site, self.bin, self.lib):
            each.mkdir()
        backports = ("importlib_metadata", "zipp", "typing_extensions") if sys.version_info < (3, 8) else ()
        for name in ("deepspeech_training", "absl", "tqdm", *backports):
            module = __import__(name)
            source = Path(getattr(module, "__path__", [module.__file__])[0])
            (self.site / source.name).symlink_to(source.resolve())
        (folder / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
        (folder / "python").chmod(0o755)
        self.python = folder / "python"
        self.variables = {
            "PATH": str(self.bin),
            "PYTHONPATH": str(self.site),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(self.lib), os.environ.get("LD_LIBRARY_PATH")])),
            "STAND_IN_CARDS": "1",
            "STAND_IN_CAPABILITY": "75",
            "STAND_IN_CUDA": "11040",
            "STAND_IN_CUDNN": "7605",
        }

    def install(self, name, version, files):
        """Unpack over whatever is there, as pip does."""
        info = self.site / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        with (info / "RECORD").open("w") as record:
            for path, text in files.items():
                (self.site / path).parent.mkdir(parents=True, exist_ok=True)
                (self.site / path).write_text(text)
                digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
                record.write(f"{path},sha256={digest},{len(text)}\n")

    def install_tensorflow(self, name, code=TENSORFLOW):
        files = {
            "tensorflow/__init__.py": code.format(version="1.15.4"),
            "tensorflow/python/platform/build_info.py": f"is_cuda_build = {name == 'tensorflow-gpu'}",
        }
        self.install(name, "1.15.4", files)

    def run(self, code, *arguments):
        # The doctor's child process must be as blind to the real site-packages as the doctor is.
        command = [self.python, "-c", f"import sys; sys.executable = {str(self.python)!r}; {code}", *arguments]
        return subprocess.run(command, env=self.variables, cwd=self.site, capture_output=True, text=True)

    def doctor(self, *arguments):
        return self.run("from deepspeech_training.cli.main import main; sys.exit(main())", "doctor", *arguments)

    def report(self):
        result = self.doctor("--json")
        report = json.loads(result.stdout)
        assert result.returncode == any(finding["blocks_gpu"] for finding in report["findings"])
        return {**report, "codes": [finding["code"] for finding in report["findings"]]}


@pytest.fixture
def bare(tmp_path):
    return Environment(tmp_path)


@pytest.fixture
def gpu(bare, stand_in_library):
    """An environment with a card, its driver, CUDA 10.0 and tensorflow-gpu."""
    (bare.bin / "nvidia-smi").write_text(NVIDIA_SMI)
    (bare.bin / "nvidia-smi").chmod(0o755)
    for name in ("libcuda.so.1", *CUDA_10_0.libraries):
        shutil.copy(stand_in_library, bare.lib / name)
    bare.install_tensorflow("tensorflow-gpu")
    return bare


def test_a_healthy_environment(gpu):
    report = gpu.report()
    assert (report["codes"], report["usable_gpus"]) == ([], ["Stand-in card"])
    facts = report["facts"]
    assert (facts["driver_version"], facts["cuda_ceiling"]) == ("470.57.02", "11.4")
    assert facts["tensorflow_cards"] == [{"name": "Stand-in card", "capability": "7.5"}]
    assert facts["libraries"][-1] == {"name": "libcudnn.so.7", "error": "", "version": "7.6.5", "found": []}


def test_the_build_without_cuda_installed_last(gpu):
    gpu.install_tensorflow("tensorflow")
    result = gpu.doctor()
    assert result.returncode == 1
    assert "tensorflow 1.15.4 (owns the import), tensorflow-gpu 1.15.4\n" in result.stdout
    assert "up to 11.4 (a ceiling" in result.stdout
    assert "pip uninstall -y tensorflow tensorflow-gpu\n" in result.stdout
    assert result.stdout.count("Problem: ") == 1


def test_the_build_with_cuda_installed_last(bare):
    bare.install_tensorflow("tensorflow")
    bare.install_tensorflow("tensorflow-gpu")
    owners = {each["name"]: each["owns_import"] for each in bare.report()["facts"]["distributions"]}
    assert owners == {"tensorflow": False, "tensorflow-gpu": True}


def test_another_version_of_a_library_is_found(gpu):
    (gpu.lib / "libcudart.so.10.0").rename(gpu.lib / "libcudart.so.10.1.243")
    (gpu.lib / "libcudart.so.10.1").symlink_to("libcudart.so.10.1.243")
    report = gpu.report()
    assert report["codes"] == ["missing_libraries"]
    found = report["facts"]["libraries"][0]["found"]
    assert [path for path in found if path.startswith(str(gpu.lib))] == [str(gpu.lib / "libcudart.so.10.1")]


def test_a_client_needs_other_libraries_than_tensorflow(gpu):
    gpu.install("deepspeech-gpu", "0.9.3", {"deepspeech/lib/libdeepspeech.so": "gpu"})
    gpu.install("deepspeech", "0.9.3", {"deepspeech/lib/libdeepspeech.so": "cpu"})
    report = gpu.report()
    assert (report["codes"], report["usable_gpus"]) == (["two_clients", "client_missing_libraries"], ["Stand-in card"])
    assert "those of deepspeech." in report["findings"][0]["cause"]
    assert "libcudart.so.10.1" in report["findings"][1]["cause"]


@pytest.mark.parametrize(
    "variable, value, code",
    [
        ("CUDA_VISIBLE_DEVICES", "-1", "cards_hidden"),
        ("STAND_IN_CAPABILITY", "86", "card_too_new"),
        ("STAND_IN_CUDNN", "7402", "cudnn_too_old"),
    ],
)
def test_what_the_libraries_answer_reaches_the_rules(gpu, variable, value, code):
    gpu.variables[variable] = value
    report = gpu.report()
    assert (report["codes"], report["usable_gpus"]) == ([code], [])


@pytest.mark.parametrize(
    "code, words",
    [
        (None, "TensorFlow is not installed"),
        ("raise ImportError('undefined symbol: _ZN10tensorflow')", "ImportError: undefined symbol"),
        ("import os; os.kill(os.getpid(), 9)", "ended with signal 9"),
    ],
)
def test_the_doctor_outlives_tensorflow(bare, code, words):
    if code:
        bare.install_tensorflow("tensorflow-gpu", code)
    result = bare.doctor()
    assert (result.returncode, result.stderr) == (1, "")
    assert words in result.stdout and "-m pip install" in result.stdout


def test_a_run_gets_the_diagnosis_when_tensorflow_cannot_be_imported(bare):
    bare.install_tensorflow("tensorflow-gpu", "raise TypeError('Descriptors cannot not be created directly.')")
    result = bare.run("from deepspeech_training.devices.hardware import find_hardware; find_hardware()")
    assert "UserError: TensorFlow 1.15 cannot be imported with protobuf" in result.stderr
    assert "install 'protobuf<3.21'" in result.stderr and "During handling" not in result.stderr


def test_the_real_tensorflow(capsys):
    from deepspeech_training.tf_compat import tf

    main(["doctor", "--json"])
    facts = json.loads(capsys.readouterr().out)["facts"]
    assert (facts["tensorflow_version"], facts["import_error"]) == (tf.__version__, "")
    assert facts["built_with_cuda"] == tf.test.is_built_with_cuda()
    assert [each["version"] for each in facts["distributions"]] == [tf.__version__]


def test_the_bus_the_processor_and_the_container(tmp_path, monkeypatch):
    devices = {"0": ("0x8086", "0x030000"), "1": ("0x10de", "0x030000"), "2": ("0x10de", "0x040300")}
    for address, (vendor, kind) in {**devices, "3": ("0x10de", "0x030200")}.items():
        device = tmp_path / "sys/bus/pci/devices" / address
        device.mkdir(parents=True)
        (device / "vendor").write_text(vendor + "\n")
        (device / "class").write_text(kind + "\n")
    (device / "driver").symlink_to("../../drivers/nouveau")
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text("model name\t: Old  CPU\nflags\t\t: sse2 amx_bf16\n")
    (tmp_path / ".dockerenv").touch()
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\necho "550.54, NVIDIA A100-SXM4-40GB, 8.0"\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    facts = machine_facts(tmp_path)
    assert (facts.pci_drivers, facts.in_container, facts.lacks_avx) == (("", "nouveau"), True, True)
    assert facts.smi_cards == (Card("NVIDIA A100-SXM4-40GB", "8.0"),)
    assert (find_processor(tmp_path).model, find_processor(tmp_path).bfloat16) == ("Old CPU", True)
