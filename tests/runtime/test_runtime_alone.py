"""A recogniser needs nothing of the trainer, nor of the trainer's libraries."""

import shutil
import subprocess
import sys

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime import load_recognizer
from tests.tones import record
from tests.trainer import ROOT

pytestmark = pytest.mark.slow


BLOCK = "import sys; sys.modules.update(dict.fromkeys({!r}.split()))\n"
LIBRARIES = "tensorflow tensorboard pandas absl onnx"
USE = """
print(recognizer.transcribe("clip.wav").text)
stream = recognizer.stream()
stream.feed(open("clip.wav", "rb").read()[44:])
print(stream.finish().text)
"""


@pytest.fixture
def transcripts(tmp_path, exports, scorer):
    """Of a clip in which "cab" is said without its last letter, so that only the scorer gets it right."""
    shutil.copy(exports["onnx"], tmp_path / "model.onnx")
    record(tmp_path / "clip.wav", "ab ca")
    return lambda code: subprocess.check_output(
        [sys.executable, "-c", code + USE], cwd=tmp_path, text=True
    ).splitlines()


def test_the_api_without_the_trainers_libraries(transcripts):
    code = BLOCK.format(LIBRARIES) + "from deepspeech_training.api import load_recognizer\n"
    assert transcripts(code + "recognizer = load_recognizer('model.onnx')") == ["ab ca"] * 2
    assert (
        transcripts(code + "recognizer = load_recognizer('model.onnx', scorer_path='tones.scorer')") == ["ab cab"] * 2
    )


def test_a_copy_of_the_folder_under_another_name(transcripts, tmp_path):
    shutil.copytree(
        ROOT / "deepspeech_training/runtime", tmp_path / "copied", ignore=shutil.ignore_patterns("__pycache__")
    )
    code = BLOCK.format(f"{LIBRARIES} deepspeech_training tqdm fsspec rapidfuzz filelock") + "import copied\n"
    code += "recognizer = copied.load_recognizer('model.onnx', copied.DecoderSettings(scorer_path='tones.scorer'))"
    assert transcripts(code) == ["ab cab"] * 2


def test_the_runtime_says_that_it_opens_only_onnx(exports):
    with pytest.raises(UserError, match="--export_format onnx"):
        load_recognizer(exports["pb"])
