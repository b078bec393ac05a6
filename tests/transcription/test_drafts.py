"""Drafts go to ELAN, Praat or a spreadsheet and come back. pympi and praatio stand in for the first two."""

import csv
import shutil

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from pympi import Eaf, TextGrid

from deepspeech_training.jobs.listen import _GrowingFile
from deepspeech_training.runtime.transcripts import Segment
from deepspeech_training.transcription.draft import Draft
from deepspeech_training.transcription.outputs import write_segments
from tests.importers.corpora import rows
from tests.tones import RATE, record, say

SPEECH = 1.0, "ab cab", 2.0, "cc", 1.0
TURNS = 1.0, "ab", 1.0, "ca", 1.0, "bb", 1.0, "c", 1.0  # from 1, 2.4, 3.8 and 5.2 s


@pytest.fixture
def transcribe(run, exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def transcribe(source, *flags, status=0):
        return run("transcribe", "--model", exports["onnx"], "--beam_width", 16, "--src", source, *flags, status=status)

    return transcribe


@pytest.fixture
def imported(run, tmp_path):
    """Each text that an import gives, and whether it is model-labelled."""

    def imported(kind, source):
        shutil.rmtree(tmp_path / "corpus", ignore_errors=True)
        run("import", kind, source, tmp_path / "corpus", "--dev_fraction", 0, "--test_fraction", 0)
        (manifest,) = (tmp_path / "corpus").glob("*.csv")
        return {row["transcript"]: row.get("labelled_by", "").startswith("model:") for row in rows(manifest)}

    return imported


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def intervals(path, tier):
    return [tuple(each) for each in textgrid.openTextgrid(str(path), False).getTier(tier).entries]


def test_other_libraries_read_new_drafts(transcribe, tmp_path):
    transcribe(record(tmp_path / "in/a b.wav", *SPEECH), "--output_format", "eaf,TextGrid,csv", "--output_dir", "out")
    eaf = Eaf("out/a b.eaf")
    first, second = sorted(eaf.get_annotation_data_for_tier("transcription"))
    assert first == (pytest.approx(820, abs=50), pytest.approx(2300, abs=50), "ab cab") and second[2] == "cc"
    (link,) = eaf.media_descriptors
    assert (link["MEDIA_URL"], link["RELATIVE_MEDIA_URL"]) == (f"file://{tmp_path}/in/a b.wav", "../in/a b.wav")
    spoken = [(start / 1000, end / 1000, text) for start, end, text in (first, second)]
    assert intervals("out/a b.TextGrid", "transcription") == spoken
    grid = TextGrid("out/a b.TextGrid")
    assert grid.xmax == 5.6 and [text for *_, text in grid.get_tier(1).intervals] == ["", "ab cab", "", "cc", ""]
    assert [(float(row["start"]), float(row["end"]), row["text"]) for row in table("out/a b.csv")] == spoken
    assert table("out/a b.csv")[0]["audio"] == "../in/a b.wav"


@pytest.mark.parametrize("texts", [[], ['=1 "é" <&> 語', "a\x01b"]])
def test_text_stays_text(tmp_path, texts):
    paths = {name: str(tmp_path / f"a.{name}") for name in ("eaf", "textgrid", "csv")}
    drafts = {name: Draft(path, '=<"model">', str(tmp_path / "=a&b.wav")) for name, path in paths.items()}
    write_segments([Segment(at, at + 1, text) for at, text in enumerate(texts)], drafts, force=False)
    texts = [text.replace("\x01", "\ufffd") for text in texts]
    assert [text for *_, text in sorted(Eaf(paths["eaf"]).get_annotation_data_for_tier("transcription"))] == texts
    assert [text for *_, text in intervals(paths["textgrid"], "transcription")] == texts
    assert [row["text"].lstrip("'") for row in table(paths["csv"])] == texts
    assert not any(cell.startswith("=") for row in table(paths["csv"]) for cell in row.values())


def save_as_its_editor_would(path):
    """With one utterance corrected."""
    path.write_bytes(path.read_bytes().replace(b"ab cab", b"ab cob"))
    if path.suffix == ".eaf":
        Eaf(str(path)).to_file(str(path))
    elif path.suffix == ".TextGrid":
        textgrid.openTextgrid(str(path), True).save(str(path), "short_textgrid", True)
        path.write_text(path.read_text(), "utf-16")
    elif path.suffix == ".csv":
        path.write_bytes(path.read_bytes().replace(b",", b";").replace(b"\n", b"\r\n"))


@pytest.mark.parametrize("extension", ["eaf", "TextGrid", "csv", "srt", "vtt", "txt"])
def test_what_comes_back_uncorrected_is_model_labelled(transcribe, imported, tmp_path, extension):
    path = tmp_path / f"in/a.{extension}"
    transcribe(record(tmp_path / "in/a.wav", *SPEECH), "--dst", path)
    source = ("table", path) if extension == "csv" else ("folder", "in")
    assert imported(*source) == ({"ab cab cc": True} if extension == "txt" else {"ab cab": True, "cc": True})
    save_as_its_editor_would(path)
    assert imported(*source) == ({"ab cob cc": False} if extension == "txt" else {"ab cob": False, "cc": True})


@pytest.mark.parametrize("extension", ["eaf", "TextGrid", "csv", "srt", "txt"])
def test_force_replaces_only_an_untouched_draft(transcribe, tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    transcribe(record(tmp_path / "a.wav", 0.3, "c"), "--dst", path)
    transcribe(record(tmp_path / "a.wav", *SPEECH), "--dst", path, "--force")
    corrected = path.read_bytes().replace(b"ab cab", b"ab cob")
    assert corrected != path.read_bytes()
    path.write_bytes(corrected)
    assert "a person may have worked" in transcribe("a.wav", "--dst", path, "--force", status=1)
    (tmp_path / f".{path.name}.draft").unlink()
    assert "which are kept" in transcribe(".", "--output_format", f"{extension},tlog", "--force")
    assert path.read_bytes() == corrected and (tmp_path / "a.tlog").exists()


def test_a_tlog_replaces_only_a_tlog_under_another_name(transcribe, tmp_path):
    flags = record(tmp_path / "a.wav", 0.3, "c"), "--dst", "a.log", "--output_format", "tlog", "--force"
    transcribe(*flags)
    transcribe(*flags)
    (tmp_path / "a.log").write_text("my notes")
    transcribe(*flags, status=1)


@pytest.mark.parametrize("force", [False, True])
def test_a_file_that_appears_while_the_model_works_is_kept(tmp_path, force):
    path = tmp_path / "a.txt"
    live = _GrowingFile(str(path), "txt", "run", force)
    path.write_text("first")
    live.add(Segment(0, 1, "second"))
    live.close(even_if_empty=True)
    write_segments([Segment(0, 1, "third")], {"txt": Draft(str(path), "run")}, force)
    texts = {each.name: each.read_text() for each in tmp_path.glob("a*")}
    assert texts == {"a.txt": "first", "a-2.txt": "second\n", "a-3.txt": "third\n"}


def segmented_eaf(folder):
    """The annotations' time starts half a second into the recording."""
    record(folder / "audio/take 1.wav", *TURNS)
    eaf = Eaf()
    eaf.add_linked_file("file:///C:/gone/take 1.wav", "./audio/take 1.wav", "audio/x-wav", time_origin=500)
    eaf.add_linguistic_type("text", "Symbolic_Association", timealignable=False)
    eaf.add_tier("Ann", part="Ann")
    eaf.add_tier("ref@Ben", part="Ben")
    eaf.add_tier("notes")
    eaf.add_tier("French", "text", parent="Ann")
    eaf.add_tier("tx@Ben", "text", parent="ref@Ben")
    for tier, start, text in ("Ann", 400, ""), ("ref@Ben", 1800, ""), ("Ann", 3200, "ab"), ("notes", 4600, ""):
        eaf.add_annotation(tier, start, start + 700, text)
    eaf.add_annotation("Ann", 9000, 9500, "")
    eaf.add_ref_annotation("French", "Ann", 500, "")
    eaf.add_ref_annotation("tx@Ben", "ref@Ben", 1900, "")
    eaf.to_file(str(folder / "talk.eaf"))
    path = folder / "talk.eaf"
    path.write_text(path.read_text().replace("<TIME_ORDER", "<!-- mine --><TIME_ORDER"))
    return path


def values(path):
    eaf = Eaf(str(path))
    return {name: [each[2] or "" for each in eaf.get_annotation_data_for_tier(name)] for name in eaf.get_tier_names()}


def test_only_the_empty_transcripts_of_an_elan_file_are_filled_in_a_copy(transcribe, tmp_path):
    path = segmented_eaf(tmp_path / "in")
    before = path.read_bytes()
    assert "The annotation at 9.50 s stays empty" in transcribe(path, "--dst", "out/copy.eaf")
    assert path.read_bytes() == before and "<!-- mine -->" in (tmp_path / "out/copy.eaf").read_text()
    assert values("out/copy.eaf") == {**values(path), "Ann": ["ab", "ab", ""], "tx@Ben": ["ca"]}
    old, new = Eaf(str(path)), Eaf("out/copy.eaf")
    assert (new.timeslots, new.linguistic_types) == (old.timeslots, old.linguistic_types)
    assert new.media_descriptors == [{**old.media_descriptors[0], "RELATIVE_MEDIA_URL": "../in/audio/take 1.wav"}]
    transcribe(path, "--dst", "out/copy.eaf", "--force", "--tier", "notes")
    assert values("out/copy.eaf") == {**values(path), "notes": ["c"]}
    transcribe("in/audio/take 1.wav", "--dst", "out/copy.eaf", "--force", status=1)


@pytest.mark.parametrize(
    "flags, complaint",
    [
        (["--dst", "talk.eaf", "--force"], "replace an input"),
        (["--dst", "talk.srt"], "a .eaf too"),
        (["--tier", "Eve"], "'Ann' (2 of 3 empty)"),
        (["--tier", "default"], "has an empty annotation"),
        (["--recording", "gone.wav"], "There is no gone.wav"),
    ],
)
def test_mistakes_in_filling_are_named_before_the_model_is_loaded(transcribe, tmp_path, flags, complaint):
    output = transcribe(segmented_eaf(tmp_path), *flags, status=1)
    assert complaint in output and "Device" not in output


@pytest.mark.parametrize("is_stereo", [False, True])
def test_people_who_talk_at_once_are_each_heard_on_their_own_microphone(transcribe, is_stereo):
    voices = {"Ann": say(1.0, "abab", 1.6), "Ben": say(1.6, "caca", 1.0)}
    files = {"both": np.stack(list(voices.values()), 1)} if is_stereo else voices
    eaf = Eaf()
    for name, samples in files.items():
        soundfile.write(f"{name}.wav", samples, RATE)
        eaf.add_linked_file(f"file:///gone/{name}.wav", mimetype="audio/x-wav")
    for name, start in ("Ann", 900), ("Ben", 1500):
        eaf.add_tier(name, part=name)
        eaf.add_annotation(name, start, start + 1000)
    eaf.to_file("talk.eaf")
    transcribe("talk.eaf")
    assert values("talk.draft.eaf") == {"default": [], "Ann": ["abab"], "Ben": ["caca"]}


def segmented_grid(path, tiers, form="long_textgrid"):
    record(path.with_suffix(".wav"), *TURNS)
    grid = textgrid.Textgrid(0, 6.4)
    grid.addTier(textgrid.PointTier("claps", [(0.123456789012, 'say "1" ! 2')], 0, 6.4))
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 6.4))
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_text(path.read_text("utf-8"), "utf-16")
    return path


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_speakers_turns_are_filled_and_not_the_pauses_in_which_others_speak(transcribe, imported, tmp_path, form):
    tiers = {"Ann": [(0.9, 1.6, ""), (3.7, 4.4, "bé")], "Ben": [(2.3, 3.0, ""), (5.1, 5.6, "")], "notes": []}
    path = segmented_grid(tmp_path / "in/talk.TextGrid", tiers, form)
    transcribe(path)
    copy = tmp_path / "in/talk.draft.TextGrid"
    assert intervals(copy, "Ann") == [(0.9, 1.6, "ab"), (3.7, 4.4, "bé")]
    assert intervals(copy, "Ben") == [(2.3, 3.0, "ca"), (5.1, 5.6, "c")]
    assert intervals(copy, "notes") == [] and intervals(copy, "claps") == intervals(path, "claps")
    assert len(TextGrid(str(copy)).tiers) == 5
    assert imported("folder", "in") == {"ab": True, "ca": True, "bé": False, "c": True}


def test_a_translation_with_the_same_times_is_not_filled_by_a_guess(transcribe, tmp_path):
    tiers = {"Mboshi": [(0.9, 1.6, ""), (2.3, 3.0, "")], "French": [(0.9, 1.6, "oui"), (2.3, 3.0, "")]}
    path = segmented_grid(tmp_path / "talk.TextGrid", tiers)
    assert "--tier NAME" in transcribe(path, status=1)
    transcribe(path, "--tier", "mboshi")
    assert intervals("talk.draft.TextGrid", "Mboshi")[:2] == [(0.9, 1.6, "ab"), (2.3, 3.0, "ca")]
    assert intervals("talk.draft.TextGrid", "French") == [(0.9, 1.6, "oui")]
