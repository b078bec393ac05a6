import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepspeech_training.text.sentences import LineJoiner, SentenceFinder, sentence_spans

STORY = [
    "Mr. Brown and J. R. Green left the U.S. Navy in May.",
    "“Was it worth the trouble?” asked Mrs. Brown, who had waited for them in London since Easter.",
    "Nobody knew, e.g. because No. 5 was lost... or sold!",
    "They had paid 3.50 for it, and it was insured for 25.",
    "(That is another story.)",
    "It wasn't.",
]


def sentences(text, language="", abbreviations=()):
    return [" ".join(text[start:end].split()) for start, end in sentence_spans(text, language, abbreviations)]


@pytest.mark.parametrize("width", [30, 45, 72, 10_000])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_wrapping_changes_no_sentence(width, newline):
    paragraph = textwrap.fill(" ".join(STORY), width)
    text = f"CHAPTER ONE\n{paragraph}\n\nThe Return\n\n{paragraph}\n".replace("\n", newline)
    assert sentences(text, "en") == ["CHAPTER ONE", *STORY, "The Return", *STORY]


@pytest.mark.parametrize(
    "language, text",
    [
        ("ru", "— Привет! — сказал А. С. Пушкин. |— Это я. |Он жил на ул. Ленина, т. е. в г. Москве."),
        ("cs", "Dne 1. Máje přišel tzv. Velký vlk. |„Kdo?“ |Bylo to v roce 1984. |Např. Jan."),
        ("de", "Am 3. Mai kam Dr. Weiß, z. B. Montag. |»Gut.« |1. Punkt eins."),
        ("fr", "« Où est M. Dupont ? » |Il est parti !"),
        ("", "他说：“走吧。”|我们走了！|好"),
        ("hi", "वह आया।|हम गए। |ठीक"),
        ("ar", "هل جاء؟ |نعم جاء. |حسنا"),
        ("", "He went on. |It was ok. |Řekl to nám. |Сказал им. |See fig. 3."),
        ("en", "It fell.[12] |Who saw?[3][4] |“Nobody.”² |The end."),
        ("", "all in small letters. |and more of them."),
        ("", "turn on the light\n|turn off the light\n|is it on?"),
    ],
)
def test_stops_and_abbreviations(language, text):
    assert sentences(text.replace("|", ""), language) == [part.strip() for part in text.split("|")]


def test_the_users_abbreviations_end_no_sentence():
    assert len(sentences("Ask Adm. Byrd.")) == 2
    assert len(sentences("Ask Adm. Byrd.", abbreviations=["adm."])) == 1


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aB1 .!。»”-\n\r\f\x1c\u00a0"))
def test_the_spans_are_in_order_and_hold_all_but_spaces(text):
    spans = sentence_spans(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert all(text[start:end] == text[start:end].strip() != "" for start, end in spans)
    assert "".join("".join(text[start:end].split()) for start, end in spans) == "".join(text.split())


@pytest.mark.parametrize(
    "text, is_prose",
    [
        (" ".join(STORY), True),
        (textwrap.fill(" ".join(STORY), 60), True),
        ("\n".join(textwrap.fill(sentence, 30) for sentence in STORY), True),
        ("\n".join(STORY), False),
        ("\n".join([*STORY, "Ask Adm. Byrd.", "A line without a stop at its end", "And one more."]), False),
        ("\n".join(["turn on the kitchen light", "turn off the kitchen light", "is the kitchen light on?"] * 9), False),
    ],
)
def test_prose_is_told_from_a_sentence_to_a_line(text, is_prose):
    assert SentenceFinder("en").is_prose(text) == is_prose


@pytest.mark.parametrize(
    "text, joined",
    [
        ("a well-\nknown, well-known exam-\n  ple in New-\nYork", "a well-known, well-known example in New-York"),
        ("кто-\nто, " * 3 + "кто-то и где-\nнибудь", "кто-то, " * 3 + "кто-то и где-нибудь"),
        ("soft\u00ad\nly and\nsl\u00adowly", "softly and slowly"),
        ("我们\n走了", "我们走了"),
    ],
)
def test_divided_words_are_made_whole(text, joined):
    assert LineJoiner(text).join(text) == joined
