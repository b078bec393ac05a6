"""What a corpus and a build remember: corrections, removals and sets. Noise stands in for speech."""

import csv
import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.corpus.clips import ClipSet
from deepspeech_training.corpus.copies import shares_speech
from deepspeech_training.corpus.drafts import make_mark
from deepspeech_training.corpus.folder import Corpus, update
from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.corpus.prepare import read_clips
from deepspeech_training.corpus.spans import sound_id
from deepspeech_training.corpus.splits import Shares, split
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.overlap import find_overlap
from deepspeech_training.runtime.base.settings import split_list
from deepspeech_training.transcription.outputs import write_draft
from tests.corpus.building import choose, note_training, stand_in_runs, texts
from tests.importers.corpora import column, lay_out, noise, sound
from tests.trainer import command

WORDS = [first + second for first in "abcdefghijklmnop" for second in "aeiou"]


def add(folder, speaker, *numbers):
    for number in numbers:
        lay_out(Path(folder, speaker), {f"{number}.wav": sound(seed=number), f"{number}.txt": WORDS[number]})


def imported(source="rec", *flags):
    return command("import", "folder", source, "corpus", *flags)


def sets():
    return {name: sorted(column(Path(f"corpus/rec-{name}.csv"))) for name in ("train", "dev", "test")}


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def save(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def mend(path):
    """Corrects the first row and removes the second. Gives the texts that must never come back."""
    first, second, *rest = rows_of(path)
    save(path, [{**first, "transcript": "mended"}, *rest])
    return {first["transcript"], second["transcript"]}


def plain_set(path, numbers, mark=""):
    lay_out(Path(path).parent, {f"{number}.wav": sound(seed=number) for number in numbers})
    rows = [(f"{number}.wav", 0, "guess" if mark else WORDS[number], mark) for number in numbers]
    write_csv(path, rows, ("wav_filename", "wav_filesize", "transcript", "labelled_by"))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in_runs(monkeypatch)


@pytest.fixture
def first():
    """The sets of ten speakers with two clips each."""
    for speaker in range(10):
        add("rec", f"speaker{speaker}", 2 * speaker, 2 * speaker + 1)
    imported()
    return sets()


def test_a_recording_is_known_by_its_sound():
    soundfile.write("a.wav", noise(1), 22050)
    soundfile.write("b.flac", noise(1), 22050)
    write_csv("set.csv", [("a.wav", 0, "a")])
    assert sound_id("a.wav") == sound_id("b.flac") == f"{read_clips(['set.csv']).columns['checksum'][0]:016x}"


def test_the_same_recordings_get_the_same_sets_in_any_folder(monkeypatch):
    found = []
    for place in Path("here").absolute(), Path("there").absolute():
        add(place / "rec", "eva", *range(30))
        monkeypatch.chdir(place)
        imported()
        found.append(sets())
    assert found[0] == found[1] and all(found[0].values())


def test_a_new_speaker_moves_nobody_and_a_held_out_voice_stays_held_out(first):
    tested = column(Path("corpus/rec-test.csv"), "speaker")[0]
    add("rec", "eva", 20, 21, 22, 23, 24)
    add("rec", tested.upper(), 25)
    assert "In no set: 1 clip" in imported()
    assert sets() == {**first, "train": sorted(first["train"] + WORDS[20:25])}
    (waiting,) = [row for row in rows_of("corpus/rec.csv") if row["transcript"] == WORDS[25]]
    assert waiting["speaker"] == tested
    save("corpus/rec-test.csv", [*rows_of("corpus/rec-test.csv"), waiting])
    assert "In no set" not in imported() and sets()["test"] == sorted([*first["test"], WORDS[25]])


@pytest.mark.parametrize("name", ["rec.csv", "rec-train.csv", "rec-test.csv"])
def test_edits_stand_in_whichever_manifest_they_were_made(first, name):
    wrong = mend(f"corpus/{name}")
    expected = sorted({*WORDS[:20], "mended"} - wrong)
    assert sorted(sum(texts(choose("corpus", "result")).values(), [])) == expected
    for path in list(Path("rec").rglob("*.wav")):
        soundfile.write(str(path.with_name(f"x{path.stem}.flac")), *soundfile.read(str(path), dtype="int16"))
        path.with_suffix(".txt").rename(path.with_name(f"x{path.stem}.txt"))
        path.unlink()
    assert "changed or added 1 row, and removed 1" in imported()
    assert sorted(sum(sets().values(), [])) == sorted(column(Path("corpus/rec.csv"))) == expected
    Path("rec").rename("again")
    imported("again")
    assert sorted(sum(texts(choose("corpus", "result")).values(), [])) == expected


def test_edits_stand_when_the_cues_move():
    cues = "".join(f"00:00:0{start},000 --> 00:00:0{start + 1},800\n{WORDS[start]}\n\n" for start in (0, 2, 4))
    lay_out(Path("rec"), {"talk.wav": sound(6), "talk.srt": cues})
    imported()
    mend("corpus/rec.csv")
    Path("rec/talk.srt").write_text(cues.replace(",800", ",900"))
    imported()
    assert sorted(column(Path("corpus/rec.csv"))) == sorted(sum(sets().values(), [])) == [WORDS[4], "mended"]


def test_a_renamed_source_is_still_corrected_at_its_source(first):
    Path("rec").rename("again")
    assert "goes on under that name" in imported("again")
    by_text = {path.read_text(): path for path in Path("again").rglob("*.txt")}
    by_text[first["test"][0]].write_text("better")
    by_text[first["train"][0]].unlink()
    imported("again")
    expected = {**first, "train": first["train"][1:], "test": sorted(["better", *first["test"][1:]])}
    assert sets() == texts(choose("corpus", "result")) == expected


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.encode().decode("cp1252"),
        lambda text: text.encode().decode("mac_roman"),
        lambda text: text.encode("ascii", "replace").decode(),
        lambda text: text.encode("cp1252", "replace").decode("cp1252"),
    ],
)
def test_letters_that_a_spreadsheet_has_spoilt_are_no_corrections(spoil):
    written = ["ŋá ɔ", "ɛ ɔ ba", "àŋ"]
    add("rec", "Éva", 0, 1, 2)
    for number, text in enumerate(written):
        Path(f"rec/Éva/{number}.txt").write_text(text, "utf-8")
    flags = "rec", "--dev_fraction", 0, "--test_fraction", 0
    imported(*flags)
    manifest = Path("corpus/rec.csv")
    manifest.write_text(spoil(manifest.read_text("utf-8")).replace(" ba,", " bo,"), "utf-8")
    said = imported(*flags)
    assert "spoilt its letters" in said and "changed or added 1 row, and removed 0" in said
    assert column(manifest) == [written[0], "ɛ ɔ bo", written[2]] and set(column(manifest, "speaker")) == {"Éva"}


def test_a_correction_counts_in_a_manifest_that_was_copied_before_it(first):
    shutil.copy("corpus/rec-train.csv", "corpus/train.csv")
    wrong, *rest = rows_of("corpus/rec-train.csv")
    save("corpus/rec-train.csv", [{**wrong, "transcript": "mended"}, *rest])
    assert texts(choose("corpus", "result"))["train"] == sorted(["mended", *(row["transcript"] for row in rest)])


def test_a_removal_counts_in_a_copy_but_not_in_a_set_made_of_rows_cut_out(first):
    shutil.copy("corpus/rec-train.csv", "corpus/rec-train copy.csv")
    wrong = mend("corpus/rec-train.csv")
    assert set(texts(choose("corpus", "out"))["train"]) == set(first["train"]) - wrong | {"mended"}
    os.remove("corpus/rec-train copy.csv")
    *rest, one, two = rows_of("corpus/rec-train.csv")
    save("corpus/rec-train.csv", rest)
    save("corpus/test.csv", [one, two])
    assert texts(choose("corpus", "other"))["test"] == sorted([one["transcript"], two["transcript"]])


def test_the_first_import_leaves_a_build_the_sets_that_it_held_out():
    plain_set("corpus/aligned.csv", range(30, 60))
    earlier = choose("corpus", "out")
    before = {name: column(Path(earlier.files[name][0])) for name in ("dev", "test")}
    for speaker in range(10):
        add("rec", f"speaker{speaker}", 2 * speaker, 2 * speaker + 1)
    imported()
    for _ in range(2):
        chosen = choose("corpus", "out")
        for name, held_out in before.items():
            assert [sorted(column(Path(path))) for path in chosen.files[name]] == [sets()[name], sorted(held_out)]
    assert len(texts(chosen)["train"]) == 30 - sum(map(len, before.values())) + len(sets()["train"])
    assert texts(choose("corpus", "out", "--test_files", "rec-test.csv"))["test"] == sets()["test"]


def test_drafts_in_a_folder_of_the_same_name_leave_a_persons_texts(first):
    shutil.copytree("rec", "drafts/rec")
    for path in Path("drafts").rglob("*.txt"):
        write_draft(str(path), b"guess", [make_mark("x", "guess")])
    imported("drafts/rec")
    assert sets() == first


def test_a_copy_of_the_labels_comes_back_as_a_models_except_where_it_is_corrected():
    lay_out(Path("corpus/labelled-wav"), {f"{number}.wav": sound(seed=number) for number in range(2)})
    rows = [{"wav_filename": f"labelled-wav/{number}.wav", "transcript": "guess"} for number in range(2)]
    rows = [{**row, "labelled_by": "model:x"} for row in rows]
    save("corpus/labelled.csv", rows)
    Path("corpus/labelled-work").mkdir()
    written = {"written": {row["wav_filename"]: row for row in rows}, "removed": []}
    Path("corpus/labelled-work/written.json").write_text(json.dumps(written))
    save("returned.csv", [rows[0], {**rows[1], "transcript": "mended"}])
    for target in ("other", "corpus"):
        command("import", "table", "returned.csv", target, "--audio_dir", "corpus")
    assert rows_of("other/returned.csv")[0]["labelled_by"] == "model:x"
    cells = [(row["transcript"], row.get("labelled_by")) for row in rows_of("corpus/returned.csv")]
    assert cells == [("mended", None)] and len(rows_of("corpus/labelled.csv")) == 1


def test_a_later_table_with_splits_does_not_take_the_place_of_dev_and_test(first):
    add("clips", "anna", 20, 21)
    rows = [(f"clips/anna/{number}.wav", WORDS[number], name) for number, name in ((20, "train"), (21, "test"))]
    write_csv("more.csv", rows, ("file", "text", "split"))
    command("import", "table", "more.csv", "corpus")
    added = {"train": [WORDS[20]], "dev": [], "test": [WORDS[21]]}
    assert texts(choose("corpus", "result")) == {name: sorted(first[name] + added[name]) for name in first}


@pytest.mark.parametrize("is_read_first", [False, True])
def test_edits_to_a_builds_manifests_stand_when_the_folders_move(is_read_first):
    plain_set("here/data/train.csv", range(20))
    before = texts(choose("here/data", "here/result"))
    mend("here/result/sets/test.csv")
    if is_read_first:
        choose("here/data", "here/result")
    for old, new in ("here", "there"), ("there", "yonder"):
        Path(old).rename(new)
        assert texts(choose(f"{new}/data", f"{new}/result")) == {**before, "test": ["mended"]}


def test_edits_to_the_list_of_what_was_trained_on_stand(first):
    def trained_on():
        chosen = choose("corpus", "result")
        chosen.written.write_trained_on(read_clips(chosen.files["train"], labelled=True))
        return sorted(column(Path("result/sets/trained-on.csv")))

    assert trained_on() == first["train"]
    wrong = mend("result/sets/trained-on.csv")
    assert trained_on() == trained_on() == sorted({*first["train"], "mended"} - wrong)


def test_another_part_of_a_recording_adds_up_when_the_first_source_is_gone():
    for start, name in enumerate(("anna", "ben")):
        cue = f"00:00:0{2 * start},000 --> 00:00:0{2 * start + 1},800\n{WORDS[start]}\n"
        lay_out(Path(name), {"talk.wav": sound(4, seed=0), "talk.srt": cue})
        imported(name)
        shutil.rmtree(name)
    assert sorted(each.transcript for each in Corpus(Path("corpus")).supervisions) == WORDS[:2]


def test_a_column_of_ones_own_stays_and_a_spreadsheets_numbers_are_no_edits():
    add("rec", "007", 0, 1)
    imported()
    save("corpus/rec.csv", [{**row, "speaker": "7", "note": "=noisy"} for row in rows_of("corpus/rec.csv")])
    Path("rec/007/0.txt").write_text("better")
    imported()
    cells = [(row["transcript"], row["speaker"], row["note"]) for row in rows_of("corpus/rec.csv")]
    assert cells == [("better", "007", "'=noisy"), (WORDS[1], "007", "'=noisy")]


def test_a_source_that_is_corrected_too_is_named(first):
    mend("corpus/rec.csv")
    Path("rec/speaker0/0.txt").write_text("otherwise")
    assert "it has 'otherwise'" in imported() and column(Path("corpus/rec.csv"))[0] == "mended"


def test_a_row_can_be_moved_and_a_copy_of_a_test_row_is_not_trained_on(first):
    (moved, *train), test = rows_of("corpus/rec-train.csv"), rows_of("corpus/rec-test.csv")
    save("corpus/rec-train.csv", [*train, test[0]])
    save("corpus/rec-dev.csv", [*rows_of("corpus/rec-dev.csv"), moved])
    expected = {**first, "dev": sorted([*first["dev"], moved["transcript"]])}
    expected["train"] = sorted(row["transcript"] for row in train)
    assert texts(choose("corpus", "result")) == expected
    imported()
    assert sets() == expected


def test_a_copy_that_was_open_during_a_run_removes_nothing_of_that_run(first):
    shutil.copy("corpus/rec-train.csv", "open.csv")
    add("rec", "eva", 20, 21)
    imported()
    wrong = mend("open.csv")
    shutil.copy("open.csv", "corpus/rec-train.csv")
    assert "older than the last run" in imported()
    expected = {*first["train"], *WORDS[20:22], "mended"} - wrong
    assert sets()["train"] == sorted(expected)
    save("corpus/rec-train.csv", [row for row in rows_of("corpus/rec-train.csv") if row["speaker"] != "eva"])
    imported()
    assert sets()["train"] == sorted(expected - set(WORDS[20:22]))


def test_a_kill_at_any_moment_loses_nothing_and_invents_no_edit(first, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(source, target):
        if not str(target).endswith(".wav") and not next(lives):
            raise Killed
        replace(source, target)

    wrong = mend("corpus/rec-train.csv")
    add("rec", "eva", 20, 21)
    shutil.copytree("corpus", "before")
    replace, moment = os.replace, 0
    while True:
        lives = iter([True] * moment + [False] * 99)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            try:
                imported()
                break
            except Killed:
                moment += 1
        rows = rows_of("corpus/rec-train.csv")
        save("corpus/rec-train.csv", [*rows[:3], {**rows[3], "transcript": "after the kill"}, *rows[4:]])
        imported()
        expected = {*first["train"], *WORDS[20:22], "mended", "after the kill"} - wrong - {rows[3]["transcript"]}
        assert sets() == {**first, "train": sorted(expected)}
        shutil.rmtree("corpus")
        shutil.copytree("before", "corpus")
    assert moment > 6


def test_an_edit_that_is_saved_while_a_command_writes_is_kept(first):
    wrong = []

    def change(corpus):
        corpus.supervisions[-1].edit({"speaker": "another"})
        wrong[:] = wrong or mend("corpus/rec.csv")

    update(Path("corpus"), change)
    rows = rows_of("corpus/rec.csv")
    assert (rows[0]["transcript"], rows[-1]["speaker"], len(rows)) == ("mended", "another", 19)


def test_deleting_an_imports_manifests_starts_it_afresh(first):
    mend("corpus/rec.csv")
    imported()
    for path in Path("corpus").glob("rec*.csv"):
        path.unlink()
    assert not Corpus(Path("corpus")).supervisions
    imported("rec", "--test_fraction", 0.2)
    assert len(sets()["test"]) == 4 and sorted(column(Path("corpus/rec.csv"))) == WORDS[:20]


def test_every_import_is_trained_on_less_what_is_held_out(first, caplog):
    add("test day", "eva", 20, 21, 22, WORDS.index(first["test"][0]))
    assert "as good or better: 1 clip" in imported("test day")
    assert texts(choose("corpus", "result")) == {**first, "train": sorted(first["train"] + WORDS[20:23])}


def test_an_import_of_held_out_voices_alone_is_not_trained_on(first):
    add("later", column(Path("corpus/rec-dev.csv"), "speaker")[0], 20)
    imported("later")
    assert texts(choose("corpus", "result")) == first


def test_the_voices_of_given_dev_and_test_sets_are_trained_on():
    add("clips", "anna", *range(5))
    for name, numbers in {"dev": [0], "test": [1], "first": [2, 3], "second": [4]}.items():
        write_csv(
            f"{name}.csv",
            [(f"clips/anna/{each}.wav", WORDS[each], "anna") for each in numbers],
            ("file", "text", "speaker"),
        )
        command("import", "table", f"{name}.csv", "corpus")
    assert texts(choose("corpus", "result")) == {"train": WORDS[2:5], "dev": WORDS[:1], "test": WORDS[1:2]}


def test_a_few_unequal_speakers_are_trained_on_and_leave_useful_sets(caplog):
    speakers = ["anna"] * 35 + ["Anna"] * 35 + ["ben"] * 27 + ["cyril"] * 3
    names = [str(number) for number in range(100)]
    chosen = split(speakers, names, names, Shares(0.1, 0.1))
    assert Counter(chosen) == {"train": 80, "dev": 10, "test": 10} and "flatter" in caplog.text
    assert {speaker.lower() for speaker, name in zip(speakers, chosen) if name == "train"} == {"anna", "ben"}


@given(st.lists(st.sampled_from("aAbcdefg"), min_size=1, max_size=60), st.floats(0, 0.3), st.floats(0, 0.3))
def test_every_set_is_filled_whatever_the_order(speakers, dev, test):
    asked = {"train", *(name for name, share in (("dev", dev), ("test", test)) if share)}
    names = [str(number) for number in range(len(speakers))]
    chosen = split(speakers, names, names, Shares(dev, test))
    backwards = split(speakers[::-1], names[::-1], names[::-1], Shares(dev, test))
    assert chosen is None if len(speakers) < len(asked) else set(chosen) == asked and chosen == backwards[::-1]


def test_a_build_holds_out_once_and_keeps_edits_to_its_own_manifests():
    plain_set("data/train.csv", range(20))
    plain_set("data/dev.csv", [])
    plain_set("data/labelled.csv", range(15, 25), "model:x")
    before = texts(choose("data", "a, b"))
    assert [len(before[name]) for name in ("train", "dev", "test")] == [16 + 5, 2, 2]
    assert before["train"].count("guess") == 5
    wrong = mend("a, b/sets/test.csv")
    plain_set("data/train.csv", [*range(40, 60), *range(20)])
    for _ in range(2):
        after = texts(choose("data", "a, b"))
        assert after == {"train": sorted(before["train"] + WORDS[40:60]), "dev": before["dev"], "test": ["mended"]}
    assert wrong == set(before["test"])


def test_edits_to_a_builds_manifests_stand_for_audio_outside_the_manifests_folder():
    plain_set("audio/all.csv", range(20))
    os.mkdir("data")
    rows = rows_of("audio/all.csv")
    save("data/train.csv", [{**row, "wav_filename": f"../audio/{row['wav_filename']}"} for row in rows])
    choose("data", "out")
    mend("out/sets/test.csv")
    assert texts(choose("data", "out"))["test"] == ["mended"]


def test_a_call_on_the_wrong_data_does_not_change_the_sets():
    plain_set("data/train.csv", range(20))
    plain_set("other/train.csv", range(20, 40))
    chosen = choose("data", "result")
    before = texts(chosen)
    note_training(chosen, "result")
    choose("other", "result")
    assert texts(choose("data", "result")) == before


def test_a_test_sentence_inside_a_longer_training_clip_is_noticed():
    def clips(*transcripts):
        return ClipSet("set", path=transcripts, transcript=transcripts, line=range(len(transcripts)))

    test = clips("the cat sat on the mat", "the cat sat on the hat", "the cat")
    assert find_overlap(test, clips("then the cat sat on the mat again"), []).known_sentences == 1


def test_a_build_from_a_checkpoint_does_not_test_on_what_that_was_trained_on(caplog):
    plain_set("data/train.csv", range(20))
    chosen = choose("data", "first")
    note_training(chosen, "first")
    before, flags = texts(chosen), ("--load_checkpoint_dir", "first/checkpoints")
    plain_set("data/train.csv", range(40))
    after = texts(choose("data", "second", *flags))
    assert (after["dev"], after["test"]) == (before["dev"], before["test"])
    plain_set("data/test.csv", [WORDS.index(before["train"][0]), 50])
    assert texts(choose("data", "third", *flags))["test"] == [WORDS[50]]
    assert "Left out of test, since the model has been trained on that speech: 1 clip" in caplog.text


def voice(seed):
    """Two seconds of harmonics that glide and swell, with some breath."""
    chance, steps = np.random.RandomState(seed), np.linspace(0, 15, 32000)
    pitch = np.interp(steps, range(16), chance.uniform(100, 220, 16))
    phase = 2 * np.pi * np.cumsum(pitch) / 16000
    parts = (np.interp(steps, range(16), chance.rand(16) ** 4) * np.sin(number * phase) for number in range(1, 25))
    return 0.03 * sum(parts) + chance.normal(0, 0.002, 32000)


@pytest.mark.parametrize("form", ["flac", "mp3", "m4a"])
def test_test_speech_is_found_by_its_sound_in_other_cuts_and_codecs(caplog, form):
    Path("data").mkdir()
    for number in range(4):
        soundfile.write(f"data/{number}.wav", voice(number), 16000)
    soundfile.write("long.wav", np.concatenate([voice(0)[9001:], voice(5), voice(4)[:4321]]), 16000)
    subprocess.run(
        [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", "long.wav", "-ar", "44100", f"data/copy.{form}"],
        check=True,
    )
    for name, clips in {"test": ["0.wav"], "dev": ["1.wav"], "train": ["2.wav", f"copy.{form}", "3.wav"]}.items():
        write_csv(f"data/{name}.csv", [(clip, 0, clip) for clip in clips])
    assert texts(choose("data", "result"))["train"] == ["2.wav", "3.wav"]
    assert "Left out of training, as dev or test speech: 1 clip, 0:00:04" in caplog.text


def test_other_speech_over_the_same_background_is_no_copy():
    for number in range(2):
        soundfile.write(
            f"{number}.wav", 0.1 * voice(9) + np.where(np.arange(32000) % 8000 < 2000, voice(number), 0), 16000
        )
    one, other = (ClipSet("set", path=[f"{number}.wav"]) for number in range(2))
    assert shares_speech(one, one).all() and not shares_speech(one, other).any()


def test_one_corrected_label_does_not_stop_a_build():
    plain_set("data/labelled.csv", range(10), "model:x")
    first, *rest = rows_of("data/labelled.csv")
    save("data/labelled.csv", [{**first, "labelled_by": ""}, *rest])
    assert [len(each) for each in texts(choose("data", "result")).values()] == [8, 1, 1]


def test_sets_that_leave_nothing_are_refused():
    plain_set("data/train.csv", [0])
    with pytest.raises(UserError, match="too few different clips .* Give --dev_files and --test_files"):
        choose("data", "result")
    plain_set("data/dev.csv", [1])
    plain_set("data/test.csv", [0])
    with pytest.raises(UserError, match="Nothing is left to train on"):
        choose("data", "result")


def test_an_sdb_is_divided_and_its_clips_are_listed():
    plain_set("clips/all.csv", range(10))
    command("convert", "clips/all.csv", "data/all.sdb", "--audio-type", "wav")
    chosen = choose("data", "result")
    assert {name: len(clips) for name, clips in texts(chosen).items()} == {"train": 8, "dev": 1, "test": 1}
    chosen.written.write_trained_on(read_clips(chosen.files["train"], labelled=True))
    assert list(rows_of("result/sets/trained-on.csv")[0].values())[::3] == [f"{chosen.files['train'][0]}:0", ""]


@pytest.mark.parametrize("text", ["=1+1", "+a", "-ing", "@anna", "'=a", "''-a", "'a", "a=b"])
def test_no_cell_is_a_formula_and_each_reads_back(text):
    write_csv("set.csv", [(f"{text}.wav", 0, text, text)], ("wav_filename", "wav_filesize", "transcript", "speaker"))
    assert not any(cell[0] in "=+-@" for cell in rows_of("set.csv")[0].values())
    (clip,) = read_manifest("set.csv")[0]
    assert (clip.id, clip.transcript, clip.speaker) == (os.path.abspath(f"{text}.wav"), text, text)


def test_a_comma_in_a_path_is_no_list():
    lay_out(Path("Brno, 2024"), {"a,b.csv": "", "c.csv": ""})
    assert split_list("Brno, 2024/a,b.csv, d.csv,Brno, 2024/c.csv,") == (
        "Brno, 2024/a,b.csv",
        "d.csv",
        "Brno, 2024/c.csv",
    )
