"""The export flags, the folder that they write, and what is said before training."""

import zipfile
from dataclasses import replace

import pytest

from deepspeech_training.backends.exports import open_export
from deepspeech_training.errors import UserError
from deepspeech_training.export.exporter import check_export
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.network import Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import filesystem
from deepspeech_training.runtime.exports import RECORD
from tests.corpus.full_disk import room_for
from tests.export.models import SENTENCE, random_model
from tests.runtime.decoding.helpers import scorer_from_text
from tests.trainer import command, digests, saved, train

pytestmark = pytest.mark.slow


CARD = "author_model_0.0.1.md"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model [ŵ]"


@pytest.fixture
def run(trained, folder):
    def run(*flags, status=0):
        return command("train", "--checkpoint_dir", trained["plain"], "--export_dir", folder, *flags, status=status)

    return run


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorer")
    (folder / "text.txt").write_text(f"{SENTENCE}\n")
    command("scorer", "--text", folder / "text.txt", "--output", folder / "lm.scorer")
    return folder / "lm.scorer"


def names(folder):
    return {path.name for path in folder.iterdir()} - {RECORD}


@pytest.mark.parametrize(
    "flags, models, runtime",
    [
        ((), ["pb"], "tensorflow"),
        (("--export_tflite",), ["tflite"], "tflite"),
        (
            ("--export_format", "PBMM, .onnx", "pbmm", "--export_tflite"),
            ["pbmm", "onnx", "tflite"],
            "tensorflow, onnx, tflite",
        ),
    ],
)
def test_the_flags_choose_the_formats_and_nothing_else_is_printed(run, folder, flags, models, runtime, capfd):
    output = run(*flags)
    assert names(folder) == {CARD, *(f"output_graph.{kind}" for kind in models)}
    assert f"\nruntime: {runtime}\n" in (folder / CARD).read_text()
    assert output.endswith(f"I Models exported at {folder}\n")
    assert {line[:2] for line in output.splitlines()} == {"I "} and capfd.readouterr() == ("", "")


def test_the_card_holds_the_flags_and_no_prompt_reaches_the_model(run, folder):
    flags = ("--export_author_id", "a/b", "--export_license", "CC0-1.0\nx: y", "--export_description", "Croeso, ŵ")
    run(*flags, "--export_language", "<language the model was trained on>", "--export_file_name", "cy.pb")
    lines = (folder / "a-b_model_0.0.1.md").read_text("utf-8").splitlines()
    assert lines[:2] == ["---", "author: a/b"] and "license: CC0-1.0 x: y" in lines
    assert lines[-2:] == ["---", "Croeso, ŵ"]
    assert b"metadata_language" not in (folder / "cy.pb").read_bytes()


@pytest.mark.parametrize(
    "flags, line",
    [
        (("--noexport_quantize",), "--export_quantize has no effect"),
        (("--export_format", "onnx", "--n_steps", 4), "--n_steps has no effect"),
        (("--export_tflite", "--export_batch_size", -1), "--export_batch_size -1 has no effect on a .tflite"),
        (("--export_format", "onnx_audio", "--export_batch_size", 2), "--export_batch_size has no effect on a .onnx"),
        (("--export_zip",), "--export_zip has no --scorer_path"),
    ],
)
def test_a_flag_without_effect_says_so_in_one_line(run, flags, line):
    warnings = [found for found in run(*flags).splitlines() if found.startswith("W ")]
    assert len(warnings) == 1 and line in warnings[0]


@pytest.mark.parametrize(
    "flags, trap",
    [
        (("--export_batch_size", 2), "cannot run a model with --export_batch_size 2"),
        (("--export_file_name", "from.pbmm.v2"), "any path with .pbmm in it"),
        (("--feature_win_len", 16), "longer than its --feature_win_len"),
        (("--audio_sample_rate", 24000, "--feature_win_len", 36), "863 samples, not 864"),
    ],
)
def test_a_trap_of_the_stock_clients_is_said_before_training(tones, tmp_path, folder, flags, trap):
    output = train(tones, tmp_path / "run", "--export_dir", folder, *flags)
    assert output.index(trap) < output.index("STARTING Optimization") < output.index("Models exported")


@pytest.mark.parametrize("alphabet", [Alphabet(tuple("你好")), Alphabet.utf8_bytes()], ids=["no space", "bytes"])
def test_a_zipped_scorer_that_the_stock_clients_misread_is_one_too(tmp_path, folder, caplog, alphabet):
    scorer = scorer_from_text(tmp_path, "你好\n", alphabet, characters=True, open_vocabulary=True)
    settings = ExportSettings(str(folder), formats=("tflite",), zip=True, scorer_path=str(scorer))
    check_export(random_model(alphabet).spec, settings)
    assert ("for the built-in decoder alone" in caplog.text) == (not alphabet.bytes_mode)


def test_onnx_has_none_of_those_traps(run):
    assert "stock client" not in run("--export_format", "onnx", "--export_batch_size", 2)


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--export_format", "pb,tflight"), "choose from pb, pbmm, tflite, onnx"),
        (("--export_batch_size", 0), "1 or more, or -1"),
        (("--export_file_name", "a/b"), "without a folder"),
        (("--export_model_name", "x" * 300), "too long"),
        (("--export_file_name", "taken"), "has that name"),
        (("--export_dir", __file__), "it is a file"),
        (("--export_zip", "--scorer_path", "absent.scorer"), "absent.scorer does not exist"),
    ],
)
def test_an_export_that_cannot_be_made_stops_the_run_before_training(tones, tmp_path, folder, flags, message):
    (folder / "taken.pb").mkdir(parents=True)
    output = train(tones, tmp_path / "run", "--export_dir", folder, *flags, status=1)
    assert message in output and "STARTING Optimization" not in output


def test_a_model_too_large_for_its_format_is_refused_without_weights(folder):
    spec = replace(random_model().spec, geometry=Geometry(8192))
    check_export(spec, ExportSettings(str(folder), formats=("tflite",)))
    with pytest.raises(UserError, match="a .pb would take 3.0 GB"):
        check_export(spec, ExportSettings(str(folder)))


def test_a_zip_holds_the_tflite_the_card_and_the_scorer(run, folder, scorer):
    run("--export_zip", "--scorer_path", scorer, "--export_format", "onnx", "--export_dir", f"{folder}/")
    with zipfile.ZipFile(f"{folder}.zip") as archive:
        packed = {name: archive.read(name) for name in archive.namelist()}
    assert packed == {name: (folder / name).read_bytes() for name in ("output_graph.tflite", CARD, "lm.scorer")}
    assert packed["lm.scorer"] == scorer.read_bytes() and (folder / "output_graph.onnx").exists()


def test_remove_export_removes_what_exports_wrote_and_nothing_else(run, folder, scorer):
    run("--export_format", "pbmm,onnx", "--export_zip", "--scorer_path", scorer, "--export_model_name", "first")
    assert "Left from an earlier export" in run("--export_model_name", "second")
    (folder / "best.pbmm").write_bytes((folder / "output_graph.pbmm").read_bytes())
    (folder / "author_first_0.0.1.md").write_text("filled in")
    (folder / "data").mkdir()
    run("--remove_export")
    assert names(folder) == {"output_graph.pb", CARD, "best.pbmm", "author_first_0.0.1.md", "data"}
    assert scorer.exists() and not folder.with_suffix(".zip").exists()


def test_a_scorer_that_was_in_the_folder_already_stays_the_users(run, folder, scorer):
    folder.mkdir()
    (folder / "lm.scorer").write_bytes(scorer.read_bytes())
    run("--export_zip", "--scorer_path", folder / "lm.scorer")
    run("--remove_export")
    assert names(folder) == {"output_graph.pb", CARD, "lm.scorer"}


def test_a_file_in_the_way_is_kept_unless_an_export_wrote_it(run, folder):
    folder.mkdir()
    folder.with_suffix(".zip").write_text("a download")
    for text in ("first", "second"):
        (folder / CARD).write_text(text)
        assert "is kept as" in run("--export_zip", "--remove_export")
    assert "is kept as" not in run("--export_zip", "--export_beam_width", 7)
    assert [(folder / f"{CARD}{suffix}").read_text() for suffix in (".old", ".old1")] == ["first", "second"]
    assert folder.with_suffix(".zip.old").read_text() == "a download"
    with open_export(str(folder / "output_graph.tflite")) as runner:
        assert runner.beam_width == 7


@pytest.mark.parametrize("record", ["{", "[1]", '{"../outside.txt": "DIGEST"}'])
def test_a_damaged_record_removes_nothing(run, folder, tmp_path, record):
    run("--export_tflite")
    (tmp_path / "outside.txt").write_text("mine")
    (folder / RECORD).write_text(record.replace("DIGEST", digests(tmp_path)["outside.txt"]))
    run("--remove_export")
    assert (folder / "output_graph.tflite").exists() and (tmp_path / "outside.txt").exists()


def test_the_folder_may_be_remote(run, scorer, tmp_path):
    remote = f"memory://{tmp_path.name}/model"
    system, inner = filesystem(remote)
    run("--export_dir", remote, "--export_format", "onnx")
    system.pipe(f"{inner}/{CARD}", b"filled in")
    run("--export_dir", remote, "--export_zip", "--scorer_path", scorer, "--remove_export")
    found = {path.rpartition("/")[2] for path in system.ls(inner, detail=False)}
    assert found == {"output_graph.tflite", "lm.scorer", CARD, f"{CARD}.old", RECORD}
    with zipfile.ZipFile(system.open(f"{inner}.zip")) as archive:
        assert len(archive.namelist()) == 3
    with open_export(f"{remote}/output_graph.tflite") as runner:
        assert runner.alphabet.size == 28


def test_a_model_that_has_changed_since_its_export_gets_a_warning(run, folder, trained, tones):
    run()
    model = folder / "output_graph.pb"
    flags = ("evaluate", "--model", model, "--test_files", tones / "dev.csv", "--beam_width", 1)
    assert "SHA-256" not in command(*flags)
    content = bytearray(model.read_bytes())
    weights = saved(trained["plain"], "auto").mapped.weights["layer_2/weights"].tobytes()
    content[content.index(weights)] ^= 1
    model.write_bytes(content)
    assert f"W {model} has changed since it was exported" in command(*flags)
    (folder / RECORD).write_text("[1")
    assert "is not checked" in command(*flags)
    (folder / RECORD).unlink()
    assert "SHA-256" not in command(*flags)


def test_a_full_disk_names_the_file_and_removes_no_earlier_export(run, folder):
    run("--export_tflite")
    before = digests(folder)
    with room_for(2000):
        output = run("--remove_export", status=1)
    assert f"E {folder / 'output_graph.pb'}: File too large" in output
    assert digests(folder) == before and names(folder) == {CARD, "output_graph.tflite"}
