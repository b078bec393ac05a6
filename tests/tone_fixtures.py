"""Fixtures for the model that understands tones."""

import pytest

from deepspeech_training.cli.main import main
from deepspeech_training.loading import open_recognizer
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from tests import tones


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The model of `tones`, saved as DeepSpeech saves."""
    from deepspeech_training.tf_compat import tf

    folder = tmp_path_factory.mktemp("tones")
    with tf.Graph().as_default(), tf.Session() as session:
        variables = [tf.Variable(value, name=name) for name, value in tones.weights().items()]
        session.run(tf.variables_initializer(variables))
        tf.train.Saver(variables).save(session, str(folder / "train"), 1, write_meta_graph=False)
    return folder


@pytest.fixture(scope="session")
def exports(checkpoint, tmp_path_factory):
    """A path for each format."""
    folder, formats = tmp_path_factory.mktemp("exports"), ("pb", "pbmm", "tflite", "onnx")
    flags = ["--checkpoint_dir", str(checkpoint), "--export_dir", str(folder), "--export_format", ",".join(formats)]
    assert main(["train", *flags]) == 0
    return {name: folder / f"output_graph.{name}" for name in formats}


@pytest.fixture(scope="session")
def recognizer(checkpoint):
    with open_recognizer(checkpoint, DecoderSettings(beam_width=16)) as loaded:
        yield loaded


@pytest.fixture
def run(capsys):
    """Runs a command, checks its exit status and gives its output."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found, output = main(list(map(str, arguments))), capsys.readouterr().out
        assert found == status, output
        return output

    return run


@pytest.fixture
def scorer(tmp_path, run):
    """It knows the words ab, abc and cab."""
    text, alphabet, path = tmp_path / "text.txt", tmp_path / "alphabet.txt", tmp_path / "tones.scorer"
    text.write_text("ab abc\ncab ab\nabc cab ab\nab\n")
    alphabet.write_text(tones.Alphabet.english().to_text())
    run("scorer", "--text", text, "--alphabet_config_path", alphabet, "--output", path)
    return path
