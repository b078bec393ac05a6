"""Our reader of TensorFlow's checkpoint files, against TensorFlow's own."""

import errno

import numpy as np
import pytest

from deepspeech_training.checkpoints.bundle import read_bundle, read_index, write_bundle
from deepspeech_training.checkpoints.names import DATA
from deepspeech_training.io import uncached
from deepspeech_training.io.folder import Folder
from tests.trainer import read_variables, write_variables


def assert_read_as_tensorflow_reads(prefix):
    expected = read_variables(prefix)
    variables, shapes = read_bundle(Folder(str(prefix.parent)), prefix.name)
    assert shapes == {name: np.shape(value) for name, value in expected.items()}
    for name, value in expected.items():
        assert variables[name].dtype == value.dtype and np.array_equal(variables[name], value), name


def test_every_type_and_size_in_an_index_of_several_blocks(tmp_path):
    random = np.random.RandomState(0)
    variables = {"layer_1/weights": random.rand(3, 2).astype("f"), "scalar": np.array(2**40), "empty": np.zeros((0, 2))}
    for size in range(1, 18):
        for dtype in ("f2", "f4", "f8", "i4", "i8", "?"):
            variables[f"{size}/{dtype}/{'é' * 2000}"] = (100 * random.randn(size)).astype(dtype)
    write_variables(tmp_path / "train-1", variables)
    assert (tmp_path / "train-1.index").stat().st_size > 256 << 10
    assert_read_as_tensorflow_reads(tmp_path / "train-1")


def test_released_checkpoints(reference_data):
    indexes = list(reference_data.glob("checkpoints/*/*.index"))
    assert indexes
    for index in indexes:
        assert_read_as_tensorflow_reads(index.with_suffix(""))


def test_no_damage_to_an_index_goes_unnoticed_or_crashes(tmp_path):
    write_variables(tmp_path / "train-1", {"a": np.zeros(3), "ab": np.ones((2, 2), "f")})
    table = (tmp_path / "train-1.index").read_bytes()
    sound = read_index(table)
    for place in range(len(table)):
        with pytest.raises(ValueError):
            read_index(table[:place])
        for flip in (1, 128):
            try:
                found = read_index(table[:place] + bytes([table[place] ^ flip]) + table[place + 1 :])
            except ValueError:
                continue
            assert found == sound  # padding, or a block that is not used


@pytest.mark.parametrize("refusal", ["none", "of the flag", "of the write"])
def test_what_we_write_is_tensorflows_data_file_and_opens_there(tmp_path, monkeypatch, refusal):
    monkeypatch.setattr(uncached, "_BUFFER_BYTES", 8191 if refusal == "of the write" else 8192)
    if refusal == "of the flag":

        def refuse(file, command, flags):
            if flags:
                raise OSError(errno.EINVAL, "Invalid argument")

        monkeypatch.setattr("fcntl.fcntl", refuse)
    random = np.random.RandomState(0)
    variables = {f"layer_{n}/weights": random.rand(n * 97, 130).astype("f") for n in (10, 1, 2)}
    variables.update({"global_step": np.array(2**40), "beta1_power": np.array(0.9, "f"), "bias": np.ones(3, "f")})
    write_bundle(str(tmp_path / "ours"), variables)
    write_variables(tmp_path / "theirs", variables)
    assert (tmp_path / f"ours{DATA}").read_bytes() == (tmp_path / f"theirs{DATA}").read_bytes()
    assert read_index((tmp_path / "ours.index").read_bytes()) == read_index((tmp_path / "theirs.index").read_bytes())
    found = read_variables(tmp_path / "ours")
    assert found.keys() == variables.keys()
    for name, value in variables.items():
        assert np.array_equal(found[name], value) and found[name].dtype == value.dtype
