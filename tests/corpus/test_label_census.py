"""What is said of the labels of a generated alphabet."""

import csv
import re
from pathlib import Path

import pytest

from deepspeech_training.corpus.label_census import LabelCensus
from deepspeech_training.corpus.manifests import write_csv
from deepspeech_training.corpus.prepare import alphabet_from_manifests
from tests.corpus.sounds import make_set
from tests.trainer import command


def listed(folder, transcripts):
    write_csv(str(folder / "set.csv"), [(f"{number}.wav", 0, text) for number, text in enumerate(transcripts)])
    return str(folder / "set.csv")


def census(folder, transcripts):
    manifests = [listed(folder, transcripts)]
    return LabelCensus(manifests, alphabet_from_manifests(manifests))


@pytest.mark.parametrize(
    "transcripts, strangers",
    [
        (["žluťoučký kůň", "да"], "ад"),
        (["съешь ещё этих булок", "мoлоко"], "o"),
        (["東京都内の大学", "コーヒー", "人々"], ""),
        (["これはねこです", "犬", "パン", "ok"], "ko"),
        (["안녕하세요", "韓"], ""),
        (["今天天气很好我们去公园玩吧", "の"], "の"),
        (["don't", "o’z", "hawaiʻi", "ɔ\u0303ɔ\u0301 ŋ kʷ"], ""),
        (["नमस्ते दुनिया", "क्\u200dष"], ""),
        (["مَرْحَبًا", "می\u200cروم"], ""),
        (["12 + 3"], ""),
    ],
)
def test_only_a_script_that_does_not_belong_is_flagged(tmp_path, transcripts, strangers):
    assert "".join(census(tmp_path, transcripts).strangers) == strangers


def test_a_label_is_rare_only_in_a_set_that_could_tell(tmp_path):
    assert census(tmp_path, ["ab ba", "q"]).doubts() == []
    assert census(tmp_path, ["ab ba"] * 1000 + ["w" * 10, "q" * 9]).rare == ["q"]


def test_check_gives_counts_and_places_and_names_the_clips(tmp_path):
    first, second = (
        make_set(tmp_path, ["Ab ab a'b " * 2] * 20, "one.csv"),
        make_set(tmp_path, ["aq", "b Да"], "two.csv"),
    )
    printed = command("check", first, second, "--write_alphabet", tmp_path / "alphabet.txt")
    rows = {label: rest.split() for label, rest in re.findall(r"U\+\w+ +(\d+ +'.') +(.*)", printed)}
    assert rows["121  'a'"] == [f"{first}:2"] and rows["1  'q'"] == [f"{second}:2", "rare"]
    assert f"2 labels from another script (Cyrillic), in 1 clip: а д\n  {second}:3: {tmp_path}/two1.wav" in printed
    assert f"1 time, first at {second}:2: {tmp_path}/two0.wav: 'aq'" in printed and "not letters" not in printed


def test_thousands_of_labels_go_to_a_file(tmp_path):
    manifest = listed(tmp_path, ["我们的" * 9 + chr(0x5000 + number) for number in range(3000)] + ["="])
    printed = command("check", manifest, "--write_alphabet", tmp_path / "alphabet.txt", status=1)
    assert len(printed.partition("\n\n")[0].splitlines()) < 45 and "3001 rare labels" in printed
    table = Path(re.search(r"All labels are in (.*)", printed)[1])
    rows = {row[0]: row[1:] for row in csv.reader(table.read_text("utf-8").splitlines())}
    assert rows["\u5001"] == ["U+5001", "1", f"{manifest}:3", "rare"] and rows["我"][1] == "27000" and "'=" in rows


def test_build_gives_the_same_warning_before_it_trains(tmp_path):
    (tmp_path / "data").mkdir()
    make_set(tmp_path / "data", ["ab ba", "ba да"], "train.csv")
    for name in "dev", "test":
        listed(tmp_path, ["ab"])
        (tmp_path / "set.csv").rename(tmp_path / f"data/{name}.csv")
    printed = command("build", tmp_path / "data", tmp_path / "output", status=1)  # for the audio that dev lacks
    assert re.search(r"^W 2 labels from another script \(Cyrillic\).*\nW +\S+train.csv:3", printed, re.MULTILINE)
