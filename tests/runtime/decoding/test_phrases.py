import itertools
import re

import numpy as np
import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.decoding.grammar import JOIN, SPACE, START, Mark, phrase_grammar, spoken_text
from deepspeech_training.runtime.decoding.phrase_search import frame_costs
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.transcripts import json_fields
from tests.runtime.decoding.helpers import BYTES, ENGLISH, decoder_for, spoken
from tests.tones import LETTER, say

HOME = """
# Lights
<turn> = turn | switch
{room} = kitchen | (lounge|living room) -> lounge
{room} = hall
{state} = on | off
<turn> {state} [the] {room:area} light[s] -> light
What's the time?
""".splitlines()


def heard(phrases, text, alphabet=ENGLISH, threshold=None, **noise):
    return decoder_for(alphabet=alphabet).with_phrases(phrases, threshold).decode(spoken(text, alphabet, **noise))[0]


def sentences(grammar):
    """All that it allows."""
    texts = {0: set(), START: {""}}
    for node, (label, first, second) in list(enumerate(grammar.nodes))[2:]:
        ending = " " * (grammar._marks.get(node) == Mark(SPACE)) if label == JOIN else ENGLISH.labels[label]
        texts[node] = {text + ending for text in texts[first] | texts[second]}
    return {" ".join(text.split()) for text in texts[grammar.end]}


@pytest.mark.parametrize(
    "template",
    [
        "turn on the light",
        "(red|green|) turn(s|ed|ing) [this|that] light[s]",
        "on | off [now]",
        "(patience; you must have) my young one",
        "is [the] light (on;in <area>;[right] now)",
        "a[(b;c)]d",
        "[[very ]big] {color}ish {color:other} {@color} <area>s",
        "it\\'s   (  a |b  )c",
    ],
)
def test_a_template_allows_the_sentences_that_it_does_in_hassil(template):
    hassil = pytest.importorskip("hassil")
    from hassil.sample import sample_sentence

    lists = {"color": hassil.TextSlotList.from_strings(["red", "[dark ]blue"])}
    rules = {"area": hassil.parse_sentence("[the] (hall|{color} room)")}
    expected = {" ".join(text.split()) for text in sample_sentence(hassil.parse_sentence(template), lists, rules)}
    lines = ["{color} = red | [dark ]blue", "<area> = [the] (hall|{color} room)", template]
    assert sentences(phrase_grammar(lines, ENGLISH)) == expected


@pytest.mark.parametrize("alphabet", [ENGLISH, BYTES])
def test_a_phrase_comes_with_its_name_its_slots_and_its_times(alphabet):
    found = heard(HOME, "switch of living rom lights", alphabet)
    assert found.text == "switch off living room lights"
    assert (found.command.name, found.command.slots) == ("light", {"state": "off", "area": "lounge"})
    assert 0.5 < found.command.confidence < 1
    assert [word.start for word in found.words][:3] == [0, 14, 20]
    exact = heard(HOME, "turn on the hall light", alphabet)
    assert (exact.command.slots, exact.command.confidence) == ({"state": "on", "area": "hall"}, 1)


@pytest.mark.parametrize(
    "text", ["", " ", "turn on the", "kitchen light", "turn on the garage light", "we never turn on the hall light"]
)
def test_other_speech_and_half_a_command_give_nothing(text):
    found = heard(HOME, text)
    assert (found.text, found.words, found.command) == ("", (), None)


def test_noise_in_which_any_letter_is_nearly_as_likely_as_none_gives_nothing():
    unsure = np.tile([0.03] * 28 + [0.16], (50, 1))
    assert decoder_for().with_phrases(["no", "stop"]).decode(unsure)[0].text == ""


def test_the_threshold_decides_what_is_accepted():
    assert heard(HOME, "turn on the garage light", threshold=0).command.name == "light"
    assert heard(HOME, "whats the time").text == "what's the time"
    assert heard(HOME, "whats the time", threshold=0.99).text == ""


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_cheapest_path_of_all(seed, monkeypatch):
    monkeypatch.setattr("deepspeech_training.runtime.decoding.phrase_search._OF_SILENCE", np.inf)
    alphabet = Alphabet(tuple("ab"))
    probabilities = np.random.RandomState(seed).dirichlet(np.ones(3), 7).astype(np.float32)
    costs, best = frame_costs(probabilities), (np.inf, "")
    for path in itertools.product(range(3), repeat=7):
        text = alphabet.decode(label for label, _ in itertools.groupby(path) if label < 2)
        if re.fullmatch("aab?|b(a|ba)a", text):
            best = min(best, (costs[range(7), path].sum(), text))
    (found,) = decoder_for(alphabet=alphabet).with_phrases(["aa[b]", "b(a|ba)a"], 0).decode(probabilities)
    assert (found.score, found.text) == (pytest.approx(-best[0], abs=1e-4), best[1])


def test_a_billion_sentences_take_a_small_graph():
    lines = ["{d} = zero|one|two|three|four|five|six|seven|eight|nine", " ".join(f"{{d:d{n}}}" for n in range(9))]
    assert len(phrase_grammar(lines, ENGLISH).nodes) < 1000
    said = "nine one one two zero five seven three eight"
    assert " ".join(heard(lines, said, noise=2).command.slots.values()) == said


def test_a_stream_gives_the_same_however_it_is_fed_and_a_branch_leaves_it_alone():
    decoder = decoder_for().with_phrases(HOME, 0)
    frames = spoken("turn on the hall light", noise=2)
    frames = np.concatenate([np.tile(frames[-1], (3000, 1)), frames])  # long enough for the history to be compacted
    search = decoder.stream()
    for part in np.array_split(frames, 77):
        search.branch().feed(spoken("what"))
        search.feed(part)
    assert search.transcripts() == decoder.decode(frames)
    assert search.text() == "turn on the hall light"


def test_a_file_as_an_editor_saves_it_gives_the_same_phrases(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffTurn ON,  please!\r\n\r\n  Wi-Fi isn’t up. \r\n".encode())
    assert sentences(decoder_for(phrases=tmp_path / "a.txt").grammar) == {"turn on please", "wi fi isn't up"}


@pytest.mark.parametrize(
    "lines, complaint",
    [
        (["go", "café", "set 20"], "(?s)phrases:2: .* no 'é' .* in 'café'.*phrases:3: .* no '2'"),
        (["(go", ""], r"phrases:1: a \) is missing"),
        (["go]"], "has no partner"),
        (["lights on -> on  # the kitchen"], "each comment, a line of its own"),
        (["start -> go | stop -> halt"], "each command"),
        (["{r} = kitchen | hall |", "go to {r}"], "phrases:1: a value of this list is empty"),
        (["go {room"], "has no partner"),
        (["go {room}"], "{room} is not defined"),
        (["<a> = x <a>", "<a>"], "phrases:1: this definition leads back"),
        (["set {0..100:level}"], "is a range"),
        (["(a|b;c)"], "in one group"),
        (["(" * 2000], "deep at most"),
        (["# nothing", "{a} = b"], "has no phrases"),
    ],
)
def test_a_mistake_is_named_with_its_line(lines, complaint):
    with pytest.raises(UserError, match=complaint):
        phrase_grammar(lines, ENGLISH)


@pytest.mark.parametrize(
    "written, alphabet, said",
    [("Yes,please", ENGLISH, "yes please"), ("Включи CAFE\u0301!", Alphabet.utf8_bytes(), "включи café")],
)
def test_case_form_and_punctuation_do_not_matter(written, alphabet, said):
    assert spoken_text(written, alphabet) == said


def test_a_graph_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("deepspeech_training.runtime.decoding.grammar.MOST_STEPS", 1000)
    with pytest.raises(UserError, match="phrases:1: the phrases pass 1,000"):
        phrase_grammar([";".join("a" * 40)], ENGLISH)


@pytest.mark.parametrize(
    "listed, text, expected",
    [
        (["one two", "Three", "[unk]"], "three three one", "three three one"),
        (["one two", "[unk]"], "please dial two someone one", "[unk] two [unk] one"),
        (["one two", "é"], "two onk", "two one"),
        (["[unk]"], "hello", "[unk]"),
        (["é"], "hello", ""),
        (["one", "[unk]"], " ", ""),
    ],
)
def test_a_list_of_words_restricts_as_in_vosk(listed, text, expected):
    (found,) = decoder_for().with_words(listed).decode(spoken(text))
    assert found.text == expected == " ".join(word.text for word in found.words)


def test_words_are_not_lost_while_a_long_one_is_being_said():
    (found,) = decoder_for().with_words(["two", "internationalisation"]).decode(spoken("two internat"))
    assert found.text.startswith("two")


def test_a_recogniser_takes_phrases_and_a_live_stream_changes_them(recognizer):
    commands = recognizer.with_phrases(["{x} = cab -> taxi | bab", "ab {x} -> call"])
    (segment,) = commands.transcribe(say(1.0, "ab cab", 2.0, "cc", 1.0)).segments
    fields = json_fields(segment)
    assert (fields["text"], fields["command"], fields["slots"]) == ("ab cab", "call", {"x": "taxi"})
    assert segment.words[1].start == pytest.approx(1 + 3 * LETTER, abs=0.15)

    assert commands.transcribe(say(1.0, "ab ", 0.6, "cab", 1.0)).commands[0].name == "call"

    live, speech = commands.listen(), say(1.0, "ab cab", 2.0, "cc", 2.0)
    assert [each.command.slots for each in live.feed(speech)] == [{"x": "taxi"}]
    live.set_phrases(["cc"])
    assert [each.text for each in live.feed(speech)] == ["cc"]
    live.set_phrases(None)
    assert [(each.text, each.command) for each in live.feed(speech)] == [("ab cab", None), ("cc", None)]


def test_the_digests_of_tuned_scorers_and_labels_are_as_they_were_without_phrases():
    assert repr(DecoderSettings()).endswith("vocabulary='auto', open_weights=())")
