"""Our reader of TensorFlow's checkpoint files, against TensorFlow's own."""

import numpy as np
import pytest

from deepspeech_training.checkpoints.bundle import read_bundle
from deepspeech_training.checkpoints.bundle_index import read_index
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
