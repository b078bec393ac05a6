"""ELAN and Praat files in `import folder`."""

import io
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pytest
import soundfile

from tests.importers.corpora import lay_out, noise, rows, run_import, samples, sound

AUDIO = sound(8)


def aligned(name, start, end, text):
    """Times are milliseconds, or the name of a slot that has none."""
    slots = f'TIME_SLOT_REF1="{start}" TIME_SLOT_REF2="{end}"'
    value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
    return f'<ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}" {slots}>{value}</ALIGNABLE_ANNOTATION>'


def referring(name, parent, text, previous=""):
    links = f'ANNOTATION_REF="{parent}"' + f' PREVIOUS_ANNOTATION="{previous}"' * bool(previous)
    value = f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE>"
    return f'<REF_ANNOTATION ANNOTATION_ID="{name}" {links}>{value}</REF_ANNOTATION>'


def tier(name, *annotations, **attributes):
    pairs = "".join(f" {key.upper()}={quoteattr(value)}" for key, value in {"tier_id": name, **attributes}.items())
    return f"<TIER{pairs}>\n" + "".join(f"<ANNOTATION>{each}</ANNOTATION>\n" for each in annotations) + "</TIER>\n"


def eaf(*tiers, media=""):
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="{time}" TIME_VALUE="{time}"/>' for time in range(0, 8001, 500))
    slots += '<TIME_SLOT TIME_SLOT_ID="x"/><TIME_SLOT TIME_SLOT_ID="y"/>'
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT>\n<HEADER TIME_UNITS="milliseconds">{media}'
        f"</HEADER>\n<TIME_ORDER>{slots}</TIME_ORDER>\n{''.join(tiers)}</ANNOTATION_DOCUMENT>\n"
    )


def link(url, relative="", origin=0):
    return f'<MEDIA_DESCRIPTOR MEDIA_URL="{url}" RELATIVE_MEDIA_URL="{relative}" TIME_ORIGIN="{origin}"/>'


def textgrid(tiers, short=False):
    """A tier is a list of intervals or of points."""
    lines = ["xmin = 0", "xmax = 8", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, entries) in enumerate(tiers.items(), 1):
        is_points = len(entries[0]) == 2
        kind, keys = ("points", ("time", "mark")) if is_points else ("intervals", ("xmin", "xmax", "text"))
        lines += [f"item [{number}]:", f'class = "{"TextTier" if is_points else "IntervalTier"}"', f'name = "{name}"']
        lines += ["xmin = 0", "xmax = 8", f"{kind}: size = {len(entries)}"]
        for index, (*times, text) in enumerate(entries, 1):
            values = [*times, '"' + text.replace('"', '""') + '"']
            lines += [f"{kind} [{index}]:", *(f"{key} = {value} " for key, value in zip(keys, values))]
    if short:
        lines = [line.replace("tiers? ", "").split(" = ")[-1] for line in lines if not line.endswith("]:")]
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + "\n".join(lines)


FIELD_NOTES = [
    tier("ref@ANN", aligned("r1", 500, 1500, "talk.001"), aligned("r2", 4000, 5000, "talk.003"), participant="Ann"),
    tier("tx@ANN", referring("t1", "r1", "Bore da."), referring("t2", "r2", "Diolch"), parent_ref="ref@ANN"),
    tier("ft@ANN", referring("f1", "t1", "Good morning"), referring("f2", "t2", "Thanks"), parent_ref="tx@ANN"),
    tier("wd@ANN", referring("w2", "t1", "da", "w1"), referring("w1", "t1", "bore"), parent_ref="tx@ANN"),
    tier("ge@ANN", referring("g1", "w1", "morning"), parent_ref="wd@ANN"),
    tier("ref@BEN", aligned("r3", 2000, 3000, "talk.002"), aligned("r4", 6000, 7000, "talk.004")),
    tier("tx@BEN", referring("t3", "r3", "Sut wyt ti?"), referring("t4", "r4", ""), parent_ref="ref@BEN"),
]
ONE = tier("default", aligned("a", 1000, 2000, "un"))
GRID = {
    "Ann": [(0, 5e-05, ""), (5e-05, 1.5, 'Tŷ "bach"\nmawr'), (1.5, 8, " ")],
    "bell": [(2, "ding")],
    "Ben": [(0, 2, ""), (2, 3, "dau")],
}


@pytest.fixture
def imported(tmp_path):
    def run(files, *options):
        """The speaker and the transcript of each clip."""
        status = run_import("folder", lay_out(tmp_path / "own", files), tmp_path, *options)
        return [] if status else [(row["speaker"], row["transcript"]) for row in rows(tmp_path / "own.csv")]

    return run


def test_the_transcripts_of_field_notes_are_found_with_their_speakers(imported, tmp_path, capsys):
    clips = imported({"talk.wav": AUDIO, "talk.eaf": eaf(*FIELD_NOTES), "talk.txt": "an export"})
    assert clips == [("Ann", "bore da"), ("BEN", "sut wyt ti"), ("Ann", "diolch")]
    np.testing.assert_array_equal(samples(tmp_path / "own.csv")[1], noise(8)[32000:48000])
    output = capsys.readouterr().out
    assert "tiers 'tx@ANN' (2), 'tx@BEN' (1)." in output and "'ft@ANN' (2)" in output


@pytest.mark.parametrize(
    "patterns, expected, message",
    [
        (["TX@ben"], ["sut wyt ti"], ""),
        (["tx@*", "typo"], ["bore da", "sut wyt ti", "diolch"], "--tier 'typo' names no tier"),
        (["wd@*"], ["bore da"], ""),
        (["ft@ANN"], ["good morning", "thanks"], "named as a translation: 'ft@ANN'"),
        (["?[xt]@ANN"], [], "'tx@ANN' and 'ft@ANN' describe the same speech"),
        (["speech"], [], "out of: 'ref@ANN' (2, such as 'talk.001'), 'tx@ANN' (2, under 'ref@ANN', such as"),
    ],
)
def test_a_choice_of_tiers(imported, capsys, patterns, expected, message):
    options = [word for pattern in patterns for word in ("--tier", pattern)]
    assert [text for _, text in imported({"a.wav": AUDIO, "a.eaf": eaf(*FIELD_NOTES)}, *options)] == expected
    assert message in capsys.readouterr().out


@pytest.mark.parametrize(
    "tiers",
    [
        [ONE, tier("English", aligned("b", 1000, 2000, "one"))],
        [ONE, tier("English", aligned("b", 500, 2500, "one"))],
        [ONE, tier("English text", referring("b", "a", "one"), parent_ref="default")],
        [tier("parts", aligned("a", 0, 1000, "")), tier("English", referring("b", "a", "one"), parent_ref="parts")],
        [tier("Phrase Free Translation", aligned("a", 0, 1000, "one"))],
        [tier("A", aligned("a", 0, 1000, "one"), linguistic_type_ref="Translation")],
        [tier("transcription", aligned("a", 0, 1000, "un")), tier("topic", aligned("b", 2000, 3000, "one"))],
    ],
)
def test_what_may_be_a_translation_is_never_taken_unasked(imported, capsys, tiers):
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(*tiers)}) == []
    output = capsys.readouterr().out
    assert "a.eaf: unclear tiers" in output and "Give --tier NAME" in output and "such as 'one'" in output


def test_a_tier_that_hangs_from_a_transcript_is_left_out(imported):
    translation = tier("English", referring("b", "a", "one"), parent_ref="default")
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(ONE, translation)}) == [("a.wav", "un")]


def test_slots_without_times(imported, capsys):
    parts = [aligned("b", "x", 2000, "dau"), aligned("a", 1000, "x", "un"), aligned("c", 3000, "y", "lost")]
    circle = [referring("d", "e", "round"), referring("e", "d", "again")]
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(tier("Ann", *parts, *circle))}) == [("Ann", "un dau")]
    assert "tier 'Ann': no times: 3 of its annotations" in capsys.readouterr().out


@pytest.mark.parametrize("options", [(), ("--tier", "A")])
def test_speech_that_another_talks_over_is_left_out(imported, capsys, options):
    ann = tier("A", aligned("a", 0, 2000, "un"), aligned("b", 3000, 4000, "dau"), participant="Ann")
    ben = tier("B", aligned("c", 1000, 2500, "tri"), participant="Ben")
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(ann, ben)}, *options) == [("Ann", "dau")]
    assert "tier 'A' at 0.00 s: bad annotation: it overlaps speech in tier 'B'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "audio, relative",
    [("notes/my take.wav", ""), ("media/my take.wav", "../media/my take.wav"), ("moved/My Take.flac", "./my take.wav")],
)
def test_a_linked_recording_is_found_and_its_offset_applies(imported, tmp_path, audio, relative):
    media = link("file:///C:/film.mp4", origin=3000) + link("file:///C:/old/my%20take.wav", relative, 2500)
    assert len(imported({audio: AUDIO, "notes/session.eaf": eaf(ONE, media=media)})) == 1
    np.testing.assert_array_equal(samples(tmp_path / "own.csv")[0], noise(8)[56000:72000])


def test_offsets_that_cannot_be_matched_are_not_guessed(imported, capsys):
    media = link("file:///film.mp4", origin=3000) + link("file:///take.wav")
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(ONE, media=media)}) == []
    assert "different offsets" in capsys.readouterr().out


@pytest.mark.parametrize("way", ["relative", "absolute", "linked file", "linked folder", "same name"])
def test_an_elan_file_reaches_nothing_outside_the_folder(imported, tmp_path, capsys, way):
    outside = lay_out(tmp_path / "outside", {"private.wav": AUDIO}) / "private.wav"
    own = lay_out(tmp_path / "own", {"other.wav": AUDIO})
    links = {"linked file": "private.wav", "linked folder": "media", "same name": "a.wav"}
    if way in links:
        (own / links[way]).symlink_to(outside.parent if way == "linked folder" else outside)
    media = link(outside.as_uri(), str(outside) if way == "absolute" else "../outside/private.wav")
    assert imported({"a.eaf": eaf(ONE, media=media)}) == []
    assert ("a link leads" if way in links else "does not hold") in capsys.readouterr().out


@pytest.mark.parametrize("entity", ['"un"', 'SYSTEM "word.dat"'])
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_no_entity_is_expanded(imported, capsys, entity, encoding):
    text = (
        eaf(ONE).replace(">un<", ">&word;<").replace('UTF-8"?>', f'{encoding}"?><!DOCTYPE a [<!ENTITY word {entity}>]>')
    )
    assert imported({"a.wav": AUDIO, "a.eaf": text.encode(encoding), "word.dat": "un"}) == []
    assert "a.eaf has a DOCTYPE" in capsys.readouterr().out


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le"])
def test_a_textgrid_in_each_form(imported, tmp_path, short, encoding):
    content = ("\ufeff" + textgrid(GRID, short).replace("\n", "\r\n")).encode(encoding)
    assert imported({"a.wav": AUDIO, "a.TextGrid": content}) == [("Ann", "tŷ bach mawr"), ("Ben", "dau")]
    np.testing.assert_array_equal(samples(tmp_path / "own.csv")[1], noise(8)[32000:48000])


def test_an_aligners_words_are_joined_up_to_the_pauses(imported):
    words = [(0, 0.5, "un"), (0.5, 0.6, ""), (0.6, 1, "dau"), (1, 2, ""), (2, 3, "tri")]
    grid = textgrid({"Ann - words": words, "Ann - phones": [(0, 0.2, "i"), (0.2, 0.5, "n")]})
    assert imported({"a.wav": AUDIO, "a.TextGrid": grid}) == [("Ann", "un dau"), ("Ann", "tri")]


@pytest.mark.parametrize(
    "labels, phrases",
    [
        ("sp red boats sp sail home sil", ["red boats", "sail home"]),
        ("<p:> red boats SIL sail home <eps>", ["red boats", "sail home"]),
        ("the red boats xxx sail home now", ["the red boats", "sail home now"]),
        ("a ze všech sil se snažil on", ["a ze všech sil se snažil on"]),
    ],
)
def test_an_aligners_labels_are_no_words(imported, labels, phrases):
    words = [(at * 0.4, at * 0.4 + 0.4, label) for at, label in enumerate(labels.split())]
    assert [text for _, text in imported({"a.wav": AUDIO, "a.TextGrid": textgrid({"words": words})})] == phrases


def test_a_lone_tier_in_a_speakers_folder_is_that_speakers(imported):
    grid = textgrid({"Welsh": [(0, 1, "un")]})
    files = {
        f"{name}/a.{kind}": content for name in ("ann", "ben") for kind, content in (("wav", AUDIO), ("TextGrid", grid))
    }
    assert imported(files) == [("ann", "un"), ("ben", "un")]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.eaf", eaf(ONE)[:-30], "not well-formed XML"),
        ("a.eaf", "<html/>", "not an ELAN file"),
        ("a.eaf", eaf(ONE).replace('VALUE="1000"', 'VALUE="nan"'), "the time 'nan'"),
        ("a.eaf", eaf(ONE).replace("milliseconds", "PAL-frames"), "counts time in PAL-frames"),
        ("a.eaf", eaf(tier("A", aligned("a", 2000, 1000, "un"))), "it runs from 2 to 1 s"),
        ("a.TextGrid", "", "not a TextGrid"),
        ("a.TextGrid", b"ooBinaryFile\x08TextGrid", "binary form"),
        ("a.TextGrid", textgrid(GRID)[:-20], "cut short"),
        ("a.TextGrid", textgrid(GRID, short=True)[:-8], "cut short"),
        ("a.TextGrid", textgrid(GRID).partition("item [3]")[0], "cut short"),
        ("a.TextGrid", textgrid(GRID).replace("xmin = 0", "xmin = -1"), "starts at -1 s"),
        ("a.TextGrid", textgrid({"bell": [(2, "ding")]}), "no tier of intervals"),
        ("a.TextGrid", textgrid({"Ann": [(0, 1, "café")]}).encode("latin-1"), "Praat's text writing settings"),
        ("a.TextGrid", textgrid({"Ann": [(0, 1, r"\sh\icp")]}), r"it has \sh for a letter"),
    ],
    ids=range(14),
)
def test_a_bad_file_is_named_with_its_fault(imported, capsys, name, content, message):
    assert imported({"a.wav": AUDIO, name: content}) == []
    assert [line for line in capsys.readouterr().out.splitlines() if name in line and message in line]


@pytest.mark.parametrize("nobody", ["unknown", "***"])
def test_a_participant_who_is_nobody_leaves_the_speaker_to_the_folder(imported, nobody):
    content = eaf(tier("transcription", aligned("a", 1000, 2000, "un"), participant=nobody))
    assert imported({"ann/a.wav": AUDIO, "ann/a.eaf": content}) == [("ann", "un")]


def one_by_one(text, start=0.0, seconds=0.4):
    """An interval for each word."""
    times = [round(start + seconds * count, 2) for count in range(len(text.split()) + 1)]
    return list(zip(times, times[1:], text.split()))


SAID = "red boats sail home at night"
SENTENCES = [(0, 2, SAID), (3, 5, "and the gulls fly after them"), (6, 8, "till the harbour lights go out")]
PHONES = one_by_one("r e d b @U t s", seconds=0.08)


@pytest.mark.parametrize(
    "tiers, options, expected, message",
    [
        ({"ORT": one_by_one(SAID), "MAU": PHONES}, "", [SAID], "left out: 'MAU'"),
        ({"geiriau": one_by_one(SAID)}, "--tier geiriau", [SAID], ""),
        ({"geiriau": one_by_one(SAID), "llinell": [(0, 2.4, SAID + ".")]}, "", [SAID], "left out: 'geiriau'"),
        ({"Ann": [(0, 1, "red"), (2, 3, "boats"), (4, 5, "sail")]}, "", ["red", "boats", "sail"], ""),
        ({"words": one_by_one(SAID), "Problems": [(1, 2, "door slams")]}, "", [], "unclear tiers"),
        ({"words": one_by_one(SAID), "Problems": [(1, 2, "door slams")]}, "--tier words", [SAID], "'Problems' overl"),
        ({"words": one_by_one(SAID), "Problems": [(1, 2, "door slams")]}, "--ignore_tier prob*", [SAID], ""),
        ({"phonetic": SENTENCES, "Todo": [(2, 3, "ask again")]}, "", [], "'Todo' has far less than 'phonetic'"),
        ({"ipa": SENTENCES, "Text": [(2, 3, "ask again")]}, "", [], "'Text' has far less than 'ipa'"),
        ({"Ann": [(at, at + 1, "good day") for at in (0, 2, 4, 6)], "Todo": [(1, 2, "ask")]}, "", [], "far less"),
        ({"Ann": SENTENCES, "Todo": [(2, 3, "ask")]}, "", [text for *_, text in SENTENCES], "'Todo' has so little"),
        ({"Ann": SENTENCES[:2], "utterance": [(0, 2, "u1"), (3, 5, "u2")]}, "", [SAID, SENTENCES[1][2]], ""),
        ({"Ann": SENTENCES[:1], "vad": one_by_one("speech " * 4, seconds=2)}, "", [SAID], "left out: 'vad'"),
        ({"Ann": [(0, 2, "ma3"), (3, 5, "ni2")]}, "", ["ma3", "ni2"], "count as letters"),
        ({"Ann": SENTENCES[:2], "Ben": [(3.5, 4.5, "oh really")]}, "--tier Ann", [SAID], "speech in tier 'Ben'"),
        ({"text": SENTENCES[:2], "Ben": [(4, 7, "oh really")]}, "--tier text", [SAID], "speech in tier 'Ben'"),
        ({"Welsh": [(0, 2, "cychod coch")], "English": SENTENCES[:1]}, "--tier English", [SAID], ""),
    ],
    ids=range(17),
)
def test_a_tier_is_judged_by_its_content_too(imported, capsys, tiers, options, expected, message):
    clips = imported({"a.wav": AUDIO, "a.TextGrid": textgrid(tiers)}, *options.split())
    assert [text for _, text in clips] == expected
    assert message in capsys.readouterr().out


def test_a_turn_that_nobody_has_transcribed_still_spoils_what_it_overlaps(imported):
    ann = tier("tx@Ann", aligned("a", 0, 2000, "un"), aligned("b", 3000, 4000, "dau"))
    ben = tier("tx@Ben", aligned("c", 1000, 2500, ""))
    assert imported({"a.wav": AUDIO, "a.eaf": eaf(ann, ben)}) == [("Ann", "dau")]


def voice(*spans, seed=0, bleed=0.0):
    """A microphone that is loud in these seconds."""
    times = np.arange(8 * 16000) / 16000
    is_loud = np.any([(start <= times) & (times < end) for start, end in spans], axis=0)
    return (noise(8, seed=seed) * np.where(is_loud, 1, bleed)).astype(np.int16)


def wav(*channels):
    file = io.BytesIO()
    soundfile.write(file, np.stack(channels, 1), 16000, format="WAV")
    return file.getvalue()


TURNS = tier("tx@Ann", aligned("a", 0, 2000, "un")), tier("tx@Ben", aligned("b", 3000, 5000, "dau"))


@pytest.mark.parametrize(
    "names, bleed, options",
    [
        (("talk_ann", "talk_ben"), 1, ""),
        (("tr1", "tr2"), 0.2, ""),
        (("tr1", "tr2"), 1, "--tier_source *Ann=tr1.wav --tier_source *Ben=tr2"),
    ],
)
def test_each_tier_is_cut_from_its_own_microphone(imported, tmp_path, capsys, names, bleed, options):
    ann, ben = voice((0, 2), bleed=bleed), voice((4, 6), seed=1, bleed=bleed)
    media = link(f"file:///{names[0]}.wav") + link(f"file:///{names[1]}.wav", origin=1000)
    files = {f"{names[0]}.wav": wav(ann), f"{names[1]}.wav": wav(ben), "talk.eaf": eaf(*TURNS, media=media)}
    assert imported(files, *options.split()) == [("Ann", "un"), ("Ben", "dau")]
    np.testing.assert_array_equal(samples(tmp_path / "own.csv"), [ann[:32000], ben[64000:96000]])
    assert "no text" not in capsys.readouterr().out


def test_microphones_that_cannot_be_told_apart_are_asked_for(imported, capsys):
    media = link("file:///tr1.wav") + link("file:///tr2.wav")
    assert imported({"tr1.wav": AUDIO, "tr2.wav": sound(8, seed=1), "tr1.eaf": eaf(*TURNS, media=media)}) == []
    assert "Give --tier_source 'tx@Ann=FILE'" in capsys.readouterr().out


@pytest.mark.parametrize("bleed, count", [(0, 4), (0.2, 2)])
def test_tiers_follow_their_channels_and_overlap_where_those_are_apart(imported, tmp_path, bleed, count):
    ann, ben = voice((0, 2), (6, 7.5), bleed=bleed), voice((3, 5), (6.5, 8), seed=1, bleed=bleed)
    grid = textgrid({"Ann": [(0, 2, "un"), (6, 7.5, "tri")], "Ben": [(3, 5, "dau"), (6.5, 8, "pump")]})
    assert len(imported({"a.wav": wav(ben, ann), "a.TextGrid": grid})) == count
    np.testing.assert_array_equal(samples(tmp_path / "own.csv")[:2], [ann[:32000], ben[48000:80000]])


@pytest.mark.parametrize("short", [False, True])
def test_a_textgrid_whose_writer_did_not_double_its_quotes(imported, short):
    grid = textgrid({"Ann": [(0, 1, "say QunQ"), (1, 2, "QdauQ tri")]}, short=short).replace("Q", '"')
    assert [text for _, text in imported({"a.wav": AUDIO, "a.TextGrid": grid})] == ["say un", "dau tri"]
