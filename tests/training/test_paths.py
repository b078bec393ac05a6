"""A whole job in folders whose names would be patterns, beside folders that those patterns would match."""

import uuid
import zipfile

import pytest

from deepspeech_training.io.storage import names_in, replacing
from deepspeech_training.runtime.base.files import open_file
from tests.trainer import command, loss_on, reported_loss, train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("remote", [False, True])
def test_no_path_is_a_pattern(tones, tmp_path, remote):
    root = f"memory://{uuid.uuid4().hex}" if remote else tmp_path
    place, bystander = f"{root}/[a]*?", f"{root}/a12"
    for name in ("run/train-3.index", "model/output_graph.pb", "model.zip"):
        with replacing(f"{bystander}/{name}") as file:
            file.write(b"somebody else's")
    with replacing(f"{place}/model/author_model_0.0.1.md") as file:
        file.write(b"my card")
    command("convert", tones / "dev.csv", f"{place}/dev.csv")
    flags = [
        *("--dev_files", f"{place}/dev.csv", "--max_to_keep", 1, "--summary_dir", f"{place}/curves"),
        *("--feature_cache", tmp_path / "[a]*?" / "cache", "--export_dir", f"{place}/model"),
    ]
    train(tones, f"{place}/run", *flags)
    more = ("--resume", "--epochs", 2, "--export_zip", "--remove_export", "--test_files", f"{place}/dev.csv")
    output = train(tones, f"{place}/run", *flags, *more, "--beam_width", 1)

    assert "Continued run" in output and reported_loss(output) == loss_on(f"{place}/dev.csv", f"{place}/run")
    assert [name for name in names_in(f"{place}/run") if name.startswith("train") and ".index" in name] == [
        "train-6.index"
    ]
    card = "author_model_0.0.1.md"
    assert names_in(f"{place}/model") == [".exported.json", card, f"{card}.old", "output_graph.tflite"]
    with open_file(f"{place}/model.zip") as file:
        assert "output_graph.tflite" in zipfile.ZipFile(file).namelist()
    assert names_in(f"{place}/curves/train") and (tmp_path / "[a]*?" / "cache.features.sqlite").exists()
    assert names_in(bystander) == ["model", "model.zip", "run"]
    assert names_in(f"{bystander}/run") + names_in(f"{bystander}/model") == ["train-3.index", "output_graph.pb"]
