"""The set-up that bin/run-ldc93s1.sh and bin/run-tests.sh share, with stand-in Pythons that only take notes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.devices.versions import OLD_CARDS_CUDNN

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins are shell scripts")

PYTHON = """#!/bin/sh
case "$*" in
    *ensurepip*) echo {version} ;;
    -c*) exec "{real}" "$@" ;;
    "-m venv"*) echo "{version} venv" >>"$NOTES"; rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
    *) echo "{version} $*" >>"$NOTES"; [ -z "$PIP_FAILS" ] ;;
esac
"""


class Machine:
    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "my checkout"
        shutil.copytree(ROOT / "bin", self.checkout / "bin")
        (self.checkout / "setup.py").touch()
        (self.checkout / "deepspeech_training").symlink_to(ROOT / "deepspeech_training")
        self.program("path/uname", "#!/bin/sh\necho Linux x86_64")
        for tool in ("cat", "cksum", "cp", "dirname", "grep", "mkdir", "rm"):
            (folder / "path" / tool).symlink_to(shutil.which(tool))
        self.python("path/python3", "3.11")

    def program(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def python(self, name, version):
        self.program(name, PYTHON.format(version=version, real=sys.executable))

    def run(self, script, *arguments, **variables):
        """What the script printed, and what it asked of any Python."""
        notes = self.folder / "notes"
        notes.write_text("")
        variables.update(PATH=str(self.folder / "path"), HOME=str(self.folder), NOTES=str(notes))
        result = subprocess.run(
            [self.checkout / "bin" / script, *arguments], env=variables, cwd=self.folder, capture_output=True, text=True
        )
        return result.stdout + result.stderr, notes.read_text().splitlines()


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_python_that_has_tensorflow_comes_before_a_newer_one(machine):
    machine.python("path/python3", "3.15")
    assert "Python 3.15 and" in machine.run("run-tests.sh")[0]
    machine.python("path/python3.13", "3.13")
    assert "Python 3.13 and" in machine.run("run-tests.sh")[0]


def test_pyenvs_3_7_is_found_behind_a_shim_that_does_not_run(machine):
    machine.program("path/python3.7", "#!/bin/sh\nexit 127")
    assert "Python 3.11 and TensorFlow 2: no Python 3.7 was found" in machine.run("run-tests.sh")[0]
    machine.python(".pyenv/versions/3.7.16/bin/python", "3.7")
    output, calls = machine.run("run-tests.sh", "-k", "word")
    assert "Python 3.7 and TensorFlow 1.15" in output
    assert calls[-2].endswith("deepspeech==0.9.3") and calls[-1] == "3.7 -m pytest -n 2 -k word"
    assert machine.run("run-tests.sh", PYTHON="python3")[1] == ["3.11 -m pytest -n 2"]


@pytest.mark.parametrize("capability, version", [("7.5", "3.7"), ("8.6", "3.11")])
def test_an_ampere_card_takes_tensorflow_2_with_cuda(machine, capability, version):
    if shutil.which("nvidia-smi"):
        pytest.skip("a real card would answer before the stand-in")
    machine.python("path/python3.7", "3.7")
    machine.program("path/nvidia-smi", f"#!/bin/sh\necho 550.54, Card, {capability}")
    calls = machine.run("run-ldc93s1.sh")[1]
    assert calls[0] == f"{version} venv"
    assert calls[-2].endswith("[gpu]") == (version == "3.11")


@pytest.mark.parametrize("capabilities, is_held_back", [(["7.0"], True), (["7.5"], False), (["8.6", "6.1"], True)])
def test_a_card_before_turing_gets_a_cudnn_that_has_code_for_it(machine, capabilities, is_held_back):
    if shutil.which("nvidia-smi"):
        pytest.skip("a real card would answer before the stand-in")
    machine.program("path/nvidia-smi", "#!/bin/sh\n" + "".join(f"echo 550.54, Card, {each}\n" for each in capabilities))
    installation = machine.run("run-ldc93s1.sh")[1][-2]
    assert installation.endswith(f"[gpu] {OLD_CARDS_CUDNN}" if is_held_back else "[gpu]")


def test_other_processors_take_tensorflow_2(machine):
    machine.python("path/python3.7", "3.7")
    machine.program("path/uname", "#!/bin/sh\necho Linux aarch64")
    assert machine.run("run-ldc93s1.sh")[1][0] == "3.11 venv"


def test_a_python_without_a_stack_is_refused(machine):
    machine.python("path/python3", "3.9")
    assert machine.run("run-tests.sh", PYTHON="python3") == (
        "E PYTHON=python3 is Python 3.9. Use 3.7, or 3.10 or newer.\n",
        [],
    )
    assert "no Python 3.10 or newer" in machine.run("run-tests.sh")[0]


def test_set_up_is_redone_only_when_unfinished_or_out_of_date(machine):
    machine.run("run-ldc93s1.sh")
    assert len(machine.run("run-ldc93s1.sh")[1]) == 1
    assert "pip failed" in machine.run("run-tests.sh", PIP_FAILS="yes")[0]
    assert machine.run("run-ldc93s1.sh")[1][0] == "3.11 venv"
    (machine.checkout / "setup.py").write_text("changed")
    calls = machine.run("run-ldc93s1.sh")[1]
    assert "3.11 venv" not in calls and "--editable" in calls[-2]
    machine.checkout = Path(shutil.move(str(machine.checkout), machine.folder / "moved"))
    assert machine.run("run-ldc93s1.sh")[1][0] == "3.11 venv"


@pytest.mark.parametrize("script", ["run-ldc93s1.sh", "run-tests.sh"])
def test_a_link_to_the_scripts_folder_leads_to_the_checkout(machine, script):
    real, machine.checkout = machine.checkout, machine.folder / "work"
    machine.checkout.mkdir()
    (machine.checkout / "bin").symlink_to(real / "bin")
    machine.run(script)
    assert (real / ".venv-3.11/finished").exists() and not (machine.checkout / ".venv-3.11").exists()


def test_the_recording_is_used_once_it_is_there(machine):
    output, calls = machine.run("run-ldc93s1.sh", "--epochs", "3")
    assert "synthesised clip" in output and "synthesised.csv" in calls[-1] and calls[-1].endswith("--epochs 3")
    machine.program("my checkout/data/ldc93s1/LDC93S1.wav", "")
    assert "recorded.csv" in machine.run("run-ldc93s1.sh")[1][-1]


def test_the_bundled_clip_is_three_seconds_of_sound():
    (clip,), faults = read_manifest(str(ROOT / "data/smoke/synthesised.csv"))
    samples = clip.read(16000)
    assert faults == [] and 3 < len(samples) / 16000 < 4 and samples.std() > 0.01
