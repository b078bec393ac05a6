"""Other people's checkpoints in every state, made here so that no reference data is needed."""

import io
import os
import tarfile

import numpy as np
import pytest

from deepspeech_training.backends import cudnn_layout
from deepspeech_training.checkpoints.identify import FlagsEvidence, GraphEvidence, identify_features
from deepspeech_training.checkpoints.load import load_checkpoint, load_model
from deepspeech_training.checkpoints.mapping import LSTM_BIAS, LSTM_KERNEL, map_variables
from deepspeech_training.checkpoints.transfer import transfer
from deepspeech_training.errors import UserError
from deepspeech_training.network import Geometry, initial_weights
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelRequest
from tests.trainer import loss_on, train, write_variables

ABC = Alphabet(tuple(" abc"))


def variables(classes=29, step=5):
    random = np.random.RandomState(0)
    shapes = Geometry(8, classes).shapes
    values = {name + slot: random.rand(*shape) for name, shape in shapes.items() for slot in ("", "/Adam", "/Adam_1")}
    values.update(beta1_power=0.5, beta2_power=0.75, learning_rate=0.0001)
    return {**{name: np.float32(value) for name, value in values.items()}, "global_step": np.int64(step)}


def as_cudnn(stored):
    for slot in ("", "/Adam", "/Adam_1"):
        buffer = cudnn_layout.pack(stored.pop(LSTM_KERNEL + slot), stored.pop(LSTM_BIAS + slot))
        if slot:
            buffer[-32:] = buffer[-64:-32]
        stored["cudnn_lstm/opaque_kernel" + slot] = buffer


def as_mixed_precision(stored):
    stored.update({f"cond_1/{name}": stored.pop(name) for name in ("beta1_power", "beta2_power")})


def as_0_5(stored):
    stored[LSTM_BIAS][16:24] -= 1
    for name in [name for name in stored if name.startswith("cudnn_lstm")]:
        stored["lstm_fused_cell/" + name.split("lstm_cell/")[1]] = stored.pop(name)


@pytest.mark.parametrize("changes", [[as_cudnn], [as_mixed_precision], [as_cudnn, as_mixed_precision], [as_0_5]])
def test_every_form_maps_to_the_same_variables(changes):
    stored, expected = variables(), variables()
    for change in changes:
        change(stored)
    mapped = map_variables(stored, "prefix")
    assert mapped.report and (mapped.step, mapped.learning_rate, len(mapped.optimizer)) == (5, 0.0001, 26)
    for name, value in {**mapped.weights, **mapped.optimizer}.items():
        np.testing.assert_allclose(value, expected[name], atol=1e-6)


@pytest.mark.parametrize("changes", [[as_cudnn], [as_mixed_precision], [as_cudnn, as_mixed_precision], [as_0_5]])
def test_the_files_of_every_form_give_the_same_loss_and_train_on_alike(tones, tmp_path, changes):
    def losses(name, changes):
        stored = variables()
        stored.update(initial_weights(Geometry(8, 29), 0))
        del stored["learning_rate"]  # which would mark it as of 0.7 or later
        for change in changes:
            change(stored)
        write_variables(tmp_path / name / "best_dev-5", stored)
        with tarfile.open(tmp_path / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / name, "release")
        same_features = ("--feature_mel_limit", 4000)  # which 0.5's names imply
        before = loss_on(tones / "dev.csv", tmp_path / f"{name}.tar.gz", *same_features)
        train(tones, tmp_path / name, "--n_hidden", 8, "--learning_rate", 0.1, *same_features)
        return before, loss_on(tones / "dev.csv", tmp_path / name)

    expected = losses("plain", [])
    assert losses("old", changes) == pytest.approx(expected, rel=1e-5) and expected[0] != pytest.approx(expected[1])


def test_partial_adam_state_is_left_out_aloud():
    stored = variables()
    del stored["layer_2/bias/Adam"]
    mapped = map_variables(stored, "prefix")
    assert mapped.optimizer == {} and "incomplete" in mapped.report[0]


@pytest.mark.parametrize(
    "names, graph, flags, asked, expected, assumed",
    [
        (["learning_rate"], {}, {}, {}, (16000, 32, 20, 8000), 3),
        ([], {}, {}, {}, (16000, 32, 20, 8000), 4),
        (["learning_rate"], {}, {}, {"audio_sample_rate": 8000}, (8000, 32, 20, 4000), 2),
        (["lstm_fused_cell/kernel"], {}, {}, {}, (16000, 32, 20, 4000), 3),
        ([], {}, {"lm_trie_path": "", "audio_sample_rate": "48000"}, {}, (48000, 32, 20, 4000), 2),
        (
            [],
            {"upper_mel_hz": 4000, "window_samples": 512, "step_samples": 320},
            {"load_train": ""},
            {},
            (16000, 32, 20, 4000),
            1,
        ),
        (
            ["learning_rate"],
            {"upper_mel_hz": 4000, "window_samples": 200, "step_samples": 80},
            {},
            {},
            (8000, 25, 10, 4000),
            0,
        ),
        ([], {"upper_mel_hz": 24000, "window_samples": 1536, "step_samples": 480}, {}, {}, (48000, 32, 10, 24000), 0),
    ],
)
def test_feature_settings_from_evidence(names, graph, flags, asked, expected, assumed):
    features, assumptions = identify_features(
        names, GraphEvidence(**graph), FlagsEvidence(flags), ModelRequest(**asked)
    )
    assert (features, len(assumptions)) == (FeatureSettings(*expected), assumed)


@pytest.mark.parametrize(
    "state_file, step",
    [(None, 20), ('"/cluster/best_dev-3"', 3), (r'"C:\\runs\\best_dev-3"', 3), ('"best_dev-7"', 20), ("\0\xff", 20)],
)
def test_the_state_file_is_a_hint(tmp_path, state_file, step):
    for name in ("best_dev-3", "best_dev-20", "train-30"):
        write_variables(tmp_path / name, variables(step=int(name.split("-")[1])))
    if state_file:
        (tmp_path / "best_dev_checkpoint").write_text(f"model_checkpoint_path: {state_file}\r\n", "utf-8")
    assert load_checkpoint(str(tmp_path)).mapped.step == step
    assert load_checkpoint(str(tmp_path), "last").mapped.step == 30
    assert load_checkpoint(str(tmp_path / "best_dev-3.index")).mapped.step == 3


@pytest.mark.parametrize(
    "asked, message",
    [
        ({"n_hidden": 2048}, r"--n_hidden is 2048, but the checkpoint has 8 .*\[8, 8\], not \[2048, 2048\]"),
        ({"layer_norm": True}, "--layer_norm is true, but the checkpoint has false"),
        ({"audio_sample_rate": 8000}, "--audio_sample_rate is 8000, but the checkpoint has 16000"),
        ({"alphabet": ABC}, "has 28 labels and the file has 4"),
        ({"bytes_output_mode": True}, "--bytes_output_mode contradicts"),
        ({"source_alphabet": ABC}, "--source_alphabet has 4 labels"),
    ],
)
def test_a_contradiction_gets_both_values(tmp_path, asked, message):
    write_variables(tmp_path / "best_dev-5", variables())
    (tmp_path / "flags.txt").write_text('{"audio_sample_rate": 16000}')
    with pytest.raises(UserError, match=message):
        load_model(str(tmp_path), request=ModelRequest(**asked))


def test_an_unknown_alphabet_is_asked_for(tmp_path):
    write_variables(tmp_path / "train-5", variables(classes=5))
    with pytest.raises(UserError, match=r"\(4 labels\) as --alphabet_config_path"):
        load_model(str(tmp_path))
    assert load_model(str(tmp_path), request=ModelRequest(alphabet=ABC)).spec.alphabet == ABC

    def fine_tune(drop=0, **asked):
        request = ModelRequest(alphabet=Alphabet.english(), **asked)
        return transfer(load_checkpoint(str(tmp_path), request=request), request, drop, 0)[1]["layer_6/bias"]

    with pytest.raises(UserError, match="--source_alphabet"):
        fine_tune()
    assert not fine_tune(drop=1).any()
    assert np.flatnonzero(fine_tune(source_alphabet=ABC)).tolist() == [0, 1, 2, 3, 28]
    (tmp_path / "alphabet.txt").write_text(ABC.to_text())
    assert load_model(str(tmp_path)).spec.alphabet == ABC


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
@pytest.mark.parametrize(
    "damage", [flip_a_byte, os.remove, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 99)]
)
def test_damage_is_named(tmp_path, suffix, damage):
    write_variables(tmp_path / "best_dev-5", variables())
    damage(tmp_path / f"best_dev-5{suffix}")
    with pytest.raises(UserError, match="best_dev-5 is (torn or corrupt|incomplete)"):
        load_checkpoint(str(tmp_path))


def test_foreign_files_are_named(tmp_path):
    write_variables(tmp_path / "other/model.ckpt", {"conv/kernel": np.zeros(3)})
    write_variables(tmp_path / "changed/train-5", {**variables(), "layer_1/weights": np.zeros((26, 8))})
    write_variables(tmp_path / "diverged/train-5", {**variables(), "layer_2/bias": np.full(8, np.nan)})
    (tmp_path / "model.pbmm").write_bytes(b"x")
    (tmp_path / "page.tar.gz").write_bytes(b"<html>")
    for name, message in {
        "other": "not one of DeepSpeech",
        "changed": r"layer_1/weights has the shape \[26, 8\]",
        "diverged": "NaN",
        ".": "name its file: .*model.pbmm",
        "model.pbmm": "an exported model",
        "page.tar.gz": "not a tar archive",
    }.items():
        with pytest.raises(UserError, match=message):
            load_checkpoint(str(tmp_path / name))


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    write_variables(tmp_path / "source/train-5", variables())
    outside = tmp_path / "flags.txt"
    with tarfile.open(tmp_path / "release.tgz", "w:gz") as tar:
        link = tarfile.TarInfo("flags.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo(f"../../../../../..{outside}"), io.BytesIO())
        tar.add(tmp_path / "source", "release")
    assert load_checkpoint(str(tmp_path / "release.tgz")).mapped.step == 5
    assert not outside.exists()


def test_the_output_of_build_points_to_its_checkpoints(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(UserError) as error:
        load_model(str(tmp_path), "auto", ModelRequest())
    assert f"Name {tmp_path / 'checkpoints'}." in str(error.value)
