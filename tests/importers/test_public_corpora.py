import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from deepspeech_training.corpus.manifests import read_manifest
from tests.importers.corpora import archive, column, lay_out, noise, rows, run_import, samples, sound, stamps

BIN = Path(__file__).parents[2] / "bin"


def tsv(*lines):
    return "client_id\tpath\tsentence\tup_votes\n" + "".join("\t".join([*line, "2"]) + "\n" for line in lines)


TEST = ("ann", "a.mp3", '"Well-met," she said!')
DEV = ("ben", "b", "Déjà vu.")
TRAIN = ("cat", "c.mp3", "It's NA")


@pytest.fixture
def release(tmp_path):
    others = [("ann", "d.mp3", "Her again"), ("dan", "e.mp3", "déjà vu"), ("dan", "f.mp3", "Unheard of")]
    clips = {f"clips/{name}.mp3": sound(1, "MP3") for name in "abcdef"}
    tables = {"test.tsv": tsv(TEST), "dev.tsv": tsv(DEV), "train.tsv": tsv(TRAIN)}
    return lay_out(tmp_path / "cy", {**clips, **tables, "validated.tsv": tsv(TEST, DEV, TRAIN, *others)})


def test_common_voice_is_written_as_deepspeech_wrote_it(release):
    assert run_import("common_voice", release) == 0
    (row,) = rows(release / "clips/test.csv")
    assert row == {
        "wav_filename": "a.wav",
        "wav_filesize": "32044",
        "transcript": "well met she said",
        "speaker": "ann",
    }
    assert column(release / "clips/dev.csv") == ["déjà vu"]
    assert column(release / "clips/train-all.csv") == ["it's na", "unheard of"]
    before = stamps(release)
    assert run_import("cv2", release) == 0
    assert stamps(release) == before


def test_common_voice_with_other_folders_leaves_the_release_alone(release, tmp_path):
    (release / "clips").rename(tmp_path / "mp3")
    (tmp_path / "mp3/a.mp3").write_bytes(sound(1, "MP3", rate=48000))
    before = stamps(tmp_path / "mp3")
    assert run_import("common_voice", release, "--audio_dir", tmp_path / "mp3", tmp_path / "out") == 0
    assert column(tmp_path / "out/test.csv", "wav_filesize") == ["32044"]
    assert stamps(tmp_path / "mp3") == before


def test_another_spelling_of_a_dev_sentence_stays_out_of_train_all(release):
    lay_out(release, {"validated.tsv": tsv(("eve", "c.mp3", "de\u0301ja\u0300 vu"), ("eve", "d.mp3", "other words"))})
    assert run_import("common_voice", release) == 0
    assert column(release / "clips/train-all.csv") == ["other words"]


def test_space_after_every_character_has_its_effect(release):
    assert run_import("common_voice", release, "--space_after_every_character", "--normalize") == 0
    assert column(release / "clips/dev.csv") == ["d e j a v u"]


def test_the_alphabet_filters_and_sets_the_letter_case(release, tmp_path):
    lay_out(release, {"train.tsv": tsv(("cat", "c.mp3", "ISI İş"), ("cat", "d.mp3", "wış"))})
    (tmp_path / "alphabet.txt").write_text(" \ni\nı\ns\nş\n", "utf-8")
    assert run_import("common_voice", release, "--filter_alphabet", tmp_path / "alphabet.txt") == 0
    assert column(release / "clips/train.csv") == ["ısı iş"]
    assert "train.tsv:3: rejected transcript: the alphabet has no 'w'" in skipped(release / "clips")


def skipped(folder):
    (report,) = folder.glob("*-skipped.log")
    return report.read_text("utf-8")


def test_a_locale_file_takes_the_place_of_the_default_rule(release, tmp_path):
    (tmp_path / "cy.py").write_text("def validate_label(text):\n    return None if 'Well' in text else text + ' 2'\n")
    assert run_import("common_voice", release, "--validate_label_locale", tmp_path / "cy.py") == 0
    assert (column(release / "clips/test.csv"), column(release / "clips/train.csv")) == ([], ["It's NA 2"])


@pytest.mark.parametrize(
    "code, words",
    [
        ("def (", "SyntaxError"),
        ("", "must define validate_label"),
        ("validate_label = lambda text: 1 / 0", "ZeroDivisionError"),
        ("validate_label = len", "not text or None"),
    ],
)
def test_a_faulty_locale_file_is_explained(release, tmp_path, capsys, code, words):
    (tmp_path / "cy.py").write_text(code)
    assert run_import("common_voice", release, "--validate_label_locale", tmp_path / "cy.py") == 1
    assert words in capsys.readouterr().out


def test_each_skipped_row_is_accounted_for(release):
    clips = {"long": sound(18.5, "MP3"), "short": sound(0.1, "MP3"), "bad": b"not audio", "digit": sound(1, "MP3")}
    lines = [("x", name, "4 of them" if name == "digit" else "a few words") for name in [*clips, "absent"]]
    lay_out(release, {"other.tsv": tsv(*lines), **{f"clips/{name}.mp3": clip for name, clip in clips.items()}})
    assert run_import("common_voice", release) == 0
    kinds = sorted(line.split("other.tsv:")[1].split(": ")[:2] for line in skipped(release / "clips").splitlines())
    assert [kind for _, kind in kinds] == ["too long", "too short", "undecodable", "rejected transcript", "missing"]


def test_a_row_cannot_overwrite_its_audio_or_write_elsewhere(release):
    original = sound(1, rate=8000)
    lines = [("x", "own.wav", "one"), ("x", "../outside.mp3", "two")]
    lay_out(release, {"other.tsv": tsv(*lines), "clips/own.wav": original, "outside.mp3": sound(1, "MP3")})
    assert run_import("common_voice", release) == 0
    assert column(release / "clips/other.csv", "wav_filename") == ["own.16k.wav", "%2E.%2Foutside.wav"]
    assert (release / "clips/own.wav").read_bytes() == original


def test_an_original_beside_its_mp3_is_not_overwritten(release):
    lay_out(release, {"clips/a.wav": sound(1, rate=48000)})
    assert run_import("common_voice", release) == 0
    assert column(release / "clips/test.csv", "wav_filename") == ["a.16k.wav"]
    assert (release / "clips/a.wav").read_bytes() == sound(1, rate=48000)


def test_the_folder_above_a_release_points_to_it(release, capsys):
    assert run_import("common_voice", release.parent) == 1
    assert f"Try {release}." in capsys.readouterr().out


def test_the_longest_clip_that_common_voice_accepts_is_imported(release):
    lay_out(release, {"clips/c.mp3": sound(17.1, "MP3")})
    assert run_import("", "common_voice", release, "", "--audio_dir", "", "--normalize", "") == 0
    assert column(release / "clips/train.csv") == ["it's na"]


def test_spontaneous_speech_keeps_its_splits_and_loses_its_wordless_tags(tmp_path, capsys):
    answers = [
        ('"Well," [disfluency] I think[Noise]so.', "train"),
        ('"It ran on\nto ""two"" lines"', "dev"),
        ("<disfluency> A long answer", "test"),
        ('"Not yet validated', ""),
        ("Nor this", "unassigned"),
        ("", ""),
        ("It was [unclear] there", "train"),
        ("Where to", "holdout"),
    ]
    table = "client_id\taudio_id\taudio_file\tprompt\ttranscription\tsplit\tquality_tags\n"
    for index, (answer, split) in enumerate(answers):
        table += f"x\t{index}\t{index}.mp3\tWhy?\t{answer}\t{split}\ttranscription-length\n"
    audio = {f"audios/{index}.mp3": sound(35 if index == 2 else 1, "MP3") for index in range(len(answers))}
    release = lay_out(
        tmp_path / "sps-corpus[3]-cy", {"ss-corpus-cy.tsv": table, "ss-reported-audios-cy.tsv": "", **audio}
    )
    assert run_import("common_voice", release) == 0
    assert {path.stem: column(path) for path in (release / "audios").glob("*.csv")} == {
        "train": ["well i think so"],
        "dev": ["it ran on to two lines"],
        "test": ["a long answer"],
        "other": ["not yet validated", "nor this"],
    }
    kinds = sorted(line.split("cy.tsv:")[1].split(": ")[:2] for line in skipped(release / "audios").splitlines())
    assert kinds == [["10", "malformed row"], ["8", "empty transcript"], ["9", "rejected transcript"]]
    assert run_import("common_voice", tmp_path) == 1
    assert f"Try {release}." in capsys.readouterr().out


def librispeech_part(part):
    chapter = f"LibriSpeech/{part}/84/121123/84-121123"
    return {
        "LibriSpeech/README.TXT": "",
        f"{chapter}.trans.txt": "84-121123-0000 GO DO YOU HEAR\n84-121123-0001 CAFÉ'S OPEN\n",
        f"{chapter}-0000.flac": sound(1, "FLAC", seed=1),
        f"{chapter}-0001.flac": sound(1, "FLAC", seed=2),
    }


def test_librispeech_is_downloaded_and_converted_once(server, tmp_path):
    server.files["/dev-clean.tar.gz"], server.cuts = archive(librispeech_part("dev-clean")), [9000]
    assert run_import("librispeech", server.url, tmp_path, "--parts", "dev-clean") == 0
    manifest = tmp_path / "librivox-dev-clean.csv"
    assert column(manifest) == ["go do you hear", "cafe's open"]
    assert column(manifest, "wav_filename")[0] == "LibriSpeech/dev-clean-wav/84-121123-0000.wav"
    np.testing.assert_array_equal(samples(manifest)[1], noise(1, seed=2))
    assert len(read_manifest(str(manifest))[0][0].read(16000)) == 16000

    (tmp_path / "dev-clean.tar.gz").unlink()
    before = stamps(tmp_path)
    assert run_import("librivox", server.url, tmp_path, "--parts", "dev-clean") == 0
    assert (stamps(tmp_path), len(server.requests)) == (before, 2)


def test_librispeech_takes_the_parts_that_a_folder_has(tmp_path):
    files = {**librispeech_part("dev-other"), "test-clean.tar.gz": archive(librispeech_part("test-clean"))}
    assert run_import("librispeech", lay_out(tmp_path / "in", files), tmp_path / "out") == 0
    counts = {path.name: len(rows(path)) for path in (tmp_path / "out").glob("*.csv")}
    assert counts == {"librivox-dev-other.csv": 2, "librivox-test-clean.csv": 2}


def test_voxforge_keeps_a_speakers_sittings_together(server, tmp_path):
    names = [f"{user}-2008010{day}-abc" for user in ("Ann", "ben", "cat", "anonymous") for day in (1, 2)]
    for name in names:
        prompts = f"{name}/mfc/a1 DON'T-STOP, 2 NOW\n\n{name}/mfc/a2 {'FAR TOO MUCH ' * 2}\n"
        form = "flac" if name.startswith("cat") else "wav"
        audio = {f"{name}/{form}/a{index}.{form}": sound(1, form) for index in (1, 2)}
        server.files[f"/{name}.tgz"] = archive({f"{name}/etc/PROMPTS": prompts, **audio})
    server.files["/torn.tgz"] = b"\x1f\x8b"
    server.files["/"] = "".join(f'<a href="{name}.tgz">' for name in [*names, "torn", "..%2Fup"]).encode()

    assert run_import("voxforge", server.url, tmp_path) == 0
    assert column(tmp_path / "voxforge.csv") == ["don't stop now"] * 8
    speakers = [set(column(tmp_path / f"voxforge-{name}.csv", "speaker")) for name in ("train", "dev", "test")]
    assert sorted(speaker for each in speakers for speaker in each) == ["ann", "anonymous", "ben", "cat"]
    assert skipped(tmp_path).count("too short") == 8 and "torn.tgz is damaged" in skipped(tmp_path)
    before, requests = stamps(tmp_path), len(server.requests)
    assert run_import("voxforge", server.url, tmp_path) == 0
    assert (stamps(tmp_path), len(server.requests)) == (before, requests)


def serve_voxforge(server, alive, dead):
    for name in alive:
        own_sound = sound(seed=sum(name.encode()))
        server.files[f"/{name}.tgz"] = archive({"x/etc/PROMPTS": "a YES", "x/wav/a.wav": own_sound})
    server.files["/"] = "".join(f'<a href="{name}.tgz">' for name in [*alive, *dead]).encode()


def test_dead_links_are_named_passed_over_and_tried_again(server, tmp_path):
    serve_voxforge(server, ["b", "d"], [f"{letter}{number}" for letter in "ac" for number in range(15)])
    for _ in range(2):
        assert run_import("voxforge", server.url, tmp_path) == 0
        assert column(tmp_path / "voxforge.csv", "speaker") == ["b", "d"]
        assert skipped(tmp_path).count("dead link: ") == 30 and "a0.tgz: HTTP Error 404" in skipped(tmp_path)
    serve_voxforge(server, ["a0"], [])
    assert run_import("voxforge", server.url, tmp_path) == 0
    assert column(tmp_path / "voxforge.csv", "speaker") == ["a0", "b", "d"]


def test_a_server_that_fails_stops_the_import_at_once(server, tmp_path, capsys):
    serve_voxforge(server, ["a"], [f"b{number}" for number in range(1000)])
    assert run_import("voxforge", server.url, tmp_path) == 1
    assert "server is failing" in capsys.readouterr().out and len(server.requests) < 50
    server.files, server.requests = {}, []
    assert run_import("voxforge", server.url, tmp_path) == 1
    assert len(server.requests) == 2 and not (tmp_path / "voxforge.csv").exists()


def test_a_connection_that_fails_on_the_last_archive_is_no_success(server, tmp_path):
    serve_voxforge(server, ["a", "b"], [])
    server.cuts = [None, None, 0]
    assert run_import("voxforge", server.url, tmp_path) == 1


@pytest.mark.parametrize(
    "kind, name", [("librispeech", "dev-clean.tar.gz"), ("folder", "a.wav"), ("folder", "a.txt"), ("kaldi", "text")]
)
def test_a_git_lfs_pointer_is_named(tmp_path, capsys, kind, name):
    files = {"a.wav": sound(), "a.txt": "one", "wav.scp": "a a.wav", name: "version https://git-lfs.github.com/spec/v1"}
    assert run_import(kind, lay_out(tmp_path / "in", files), tmp_path / "out") == 1
    assert "is a Git LFS pointer" in capsys.readouterr().out


def test_voxforge_keeps_the_marks_of_other_languages(tmp_path):
    files = {"x/etc/PROMPTS": "a İYİ, E\u0301TÉ L’AN हिन्दी", "x/wav/a.wav": sound(2)}
    assert run_import("voxforge", lay_out(tmp_path, {"x.tgz": archive(files)}), tmp_path) == 0
    assert column(tmp_path / "voxforge.csv") == ["iyi e\u0301té l'an हिन्दी"]


LDC93S1 = {"LDC93S1.wav": sound(2), "LDC93S1.txt": "0 46797 She had your dark suit.\n"}


def test_ldc93s1_is_downloaded(server, tmp_path):
    server.files = {"/LDC93S1.wav": LDC93S1["LDC93S1.wav"], "/LDC93S1.txt": LDC93S1["LDC93S1.txt"].encode()}
    assert run_import("ldc93s1", server.url, tmp_path) == 0
    assert list(rows(tmp_path / "ldc93s1.csv")[0].values()) == ["LDC93S1.wav", "64044", "she had your dark suit"]


def test_ldc93s1_is_taken_from_a_folder_by_its_old_script(tmp_path):
    command = [sys.executable, BIN / "import_ldc93s1.py", lay_out(tmp_path / "in", LDC93S1), tmp_path / "out"]
    subprocess.run(command, check=True)
    assert (tmp_path / "out/LDC93S1.wav").read_bytes() == LDC93S1["LDC93S1.wav"]
    assert column(tmp_path / "out/ldc93s1.csv") == ["she had your dark suit"]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["timit", "a", "b"], "no importer 'timit'"),
        (["kaldi", ".", "out"], "no file named text"),
        (["folder", "absent", "out"], "absent is not a folder"),
        (["folder", ".", "out"], "no audio file"),
        (["folder", ".", "out", "--dev_fraction", "10"], "add up to less than 1"),
        (["folder", ".", "out", "--max_seconds", "nan"], "--max_seconds is nan"),
        (["librispeech", ".", "out", "--parts", "dev"], "no part 'dev'"),
        (["voxforge", ".", "out"], "no .tgz"),
        (["ldc93s1", ".", "out"], "has no LDC93S1.wav"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(tmp_path, monkeypatch, capsys, arguments, words):
    monkeypatch.chdir(tmp_path)
    assert run_import(*arguments) == 1
    assert words in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


def test_typographic_marks_become_plain_unless_the_alphabet_spells_with_them(release, tmp_path):
    lay_out(release, {"train.tsv": tsv(("cat", "c.mp3", "« C’hoa—ha… »"))})
    assert run_import("common_voice", release) == 0
    assert column(release / "clips/train.csv") == ["c'hoa ha"]
    (tmp_path / "alphabet.txt").write_text("\n".join(" acho’"), "utf-8")
    assert run_import("common_voice", release, "--filter_alphabet", tmp_path / "alphabet.txt") == 0
    assert column(release / "clips/train.csv") == ["c’hoa ha"]


def test_a_public_corpus_gives_the_channel_that_is_asked_for(tmp_path):
    (tmp_path / "in").mkdir()
    channels = np.stack([noise(1, seed=1), noise(1, seed=2)], axis=1)
    soundfile.write(tmp_path / "in/LDC93S1.wav", channels, 16000)
    (tmp_path / "in/LDC93S1.txt").write_text("0 16000 yes")
    for number in (2, 1):
        assert run_import("ldc93s1", tmp_path / "in", tmp_path / f"out{number}", "--channel", number) == 0
        (wav,) = column(tmp_path / f"out{number}/ldc93s1.csv", "wav_filename")
        samples, _ = soundfile.read(tmp_path / f"out{number}" / wav, dtype="int16")
        assert np.array_equal(samples, channels[:, number - 1])
