import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepspeech_training.corpus.manifests import read_manifest, write_csv
from deepspeech_training.errors import UserError

HEADER = "wav_filename,wav_filesize,transcript\n"


def read(tmp_path, content, name="set.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode("utf-8"))
    return read_manifest(str(tmp_path / name))


@pytest.mark.parametrize(
    "content, lines",
    [
        (HEADER + 'd/a.wav,1,"né, oui"\nb.wav,2,two', [2, 3]),
        ("\ufeff" + HEADER.replace("\n", "\r\n") + 'd/a.wav,1,"né, oui"\r\nb.wav,2,two\r\n', [2, 3]),
        (HEADER.replace("\n", "\r") + 'd/a.wav,1,"né, oui"\rb.wav,2,two\r', [2, 3]),
        ("sep=;\nwav_filename;wav_filesize;transcript\nd\\a.wav;1,5E+03;né, oui\nb.wav;;two\n", [3, 4]),
        ("Transcript\tDuration\tWAV Filename\nné, oui\t9\td/a.wav\ntwo\t9\tb.wav\n", [2, 3]),
        ("My corpus, 2021,,\n\n" + HEADER + ',,\nd/a.wav,1,"né, oui",\n\n  \nb.wav,2,two\n,,\n', [5, 8]),
        ('"wav_filename", "transcript"\n"d/a.wav", "né, oui"\nb.wav , two\n', [2, 3]),
        (',wav_filename,transcript\n0,d/a.wav,"né, oui"\n1,b.wav,two\n', [2, 3]),
        (HEADER + 'd/a.wav,1,"né, oui"\nb.wav,2,two\nTotal,3,\n', [2, 3]),
        (HEADER + 'd/a.wav,1,"né, oui"\n' + HEADER + "b.wav,2,two\n", [2, 4]),
        ('wav_filename,note,transcript\nd/a.wav,"x\n\ny","né, oui"\nb.wav,,two\n', [2, 5]),
        (
            '{"audio_filepath": "d/a.wav", "text": "n\\u00e9, oui"}\n\n{"audio_filepath": "b.wav", "text": "two"}',
            [1, 3],
        ),
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same_clips(tmp_path, content, lines):
    clips, findings = read(tmp_path, content)
    assert not findings
    assert [(clip.id, clip.transcript, clip.origin) for clip in clips] == [
        (f"{tmp_path}/d/a.wav", "né, oui", f"{tmp_path}/set.csv:{lines[0]}"),
        (f"{tmp_path}/b.wav", "two", f"{tmp_path}/set.csv:{lines[1]}"),
    ]


def test_transcripts_that_look_like_other_things_stay_text(tmp_path):
    for texts in (["nan", "null", "NA", "None", ""], ["007", "1.50"], ["true", "false"]):
        clips, _ = read(tmp_path, HEADER + "".join(f"a.wav,1,{text}\n" for text in texts))
        assert list(clips.transcripts) == texts


def test_common_voice_as_downloaded_and_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "clips").mkdir()
    rows = ['s1\ta.mp3\t"Go, he said.\t2', 's2\tb\t"Stay."\t0', 's2\tc.mp3\t"A ""big"" one"\t0']
    clips, _ = read(tmp_path, "\n".join(["client_id\tpath\tsentence\tup_votes", *rows]), "train.tsv")
    assert [(clip.id, clip.transcript, clip.speaker) for clip in clips] == [
        (f"{tmp_path}/clips/a.mp3", '"Go, he said.', "s1"),
        (f"{tmp_path}/clips/b.mp3", '"Stay."', "s2"),
        (f"{tmp_path}/clips/c.mp3", 'A "big" one', "s2"),
    ]


def test_json_lines_have_spans_and_bad_rows_are_reported(tmp_path):
    good = {"audio_filepath": "/a.wav", "offset": 1.5, "duration": 2, "text": 7}
    bad = [{**good, "offset": -1}, {**good, "duration": "long"}, {"text": "x"}, {**good, "text": "\ud800"}, [1]]
    clips, findings = read(tmp_path, "\n".join([*map(json.dumps, [good, *bad]), "{oops"]))
    assert [(clip.id, clip.source.seconds, clip.transcript) for clip in clips] == [("/a.wav#t=1.5,3.5", 2, "7")]
    assert [finding.line for finding in findings] == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("name", ["10.15\u202fAM.wav", "می\u200cروم.wav", "会議\u3000一.wav"])
def test_json_lines_may_name_files_with_unusual_spaces(tmp_path, name):
    clips, findings = read(tmp_path, json.dumps({"audio_filepath": name, "text": "a"}))
    assert not findings and clips[0].id == f"{tmp_path}/{name}"


def test_an_unquoted_separator_does_not_cut_a_transcript_silently(tmp_path):
    clips, findings = read(tmp_path, HEADER + "a.wav,1,one, two, three, four, five\n,1,no audio\nb.wav,1,fine\n")
    assert list(clips.transcripts) == ["fine"]
    assert [(finding.line, finding.reason[:18]) for finding in findings] == [
        (2, "it has more fields"),
        (3, "it names no audio "),
    ]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "is empty"),
        ("a.wav,1,one\n", "no header with a wav_filename column; it starts with 'a.wav,1,one'"),
        ("wav_filename,wav_filesize\na.wav,1\n", "no transcript column"),
        ('path\tsentences\na.wav\t""\n', "no transcript column"),
        ("wav_filename,transcript,Transcript\n", "two columns named transcript"),
        (HEADER + 'a.wav,1,one\nb.wav,1,"two\nc.wav,1,three\n', ":3 opens a double quote"),
        (HEADER + 'a.wav,1,"one\nb.wav,1,two\nc.wav,1,"three"\n', ":2 opens a double quote"),
        (HEADER.encode() + b"a.wav,1,caf\xe9\n", ":2 is not UTF-8"),
        (HEADER.encode("utf-16"), "not UTF-8"),
        (HEADER + "a.wav,1," + "x" * 70000, ":2 is over 64 KB"),
        ('[{"audio_filepath": "a.wav"}]', "JSON array"),
        (b"PK\x03\x04....", "spreadsheet"),
        (b"RIFF....WAVE", "is audio"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_is_explained(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("manifests")


@given(st.lists(st.text('ab é,;"\t\n#\\', max_size=12), max_size=6))
def test_written_transcripts_are_read_back(scratch, transcripts):
    write_csv(str(scratch / "set.csv"), [("a.wav", 1, text) for text in transcripts])
    clips, _ = read_manifest(str(scratch / "set.csv"))
    assert [text.strip() for text in clips.transcripts] == [text.strip() for text in transcripts]


@given(st.lists(st.lists(st.text('a.wv, "', max_size=5), max_size=4).map("\t".join), max_size=6))
def test_no_row_of_a_common_voice_file_vanishes(scratch, rows):
    clips, findings = read(scratch, "\n".join(["path\tsentence", *rows]))
    lines = sorted([*clips.columns["line"], *(finding.line for finding in findings)])
    assert lines == [number for number, row in enumerate(rows, 2) if row.strip()]
