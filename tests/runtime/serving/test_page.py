"""The page at /, in Chromium."""

import contextlib
import copy
import json
import threading
from dataclasses import replace

import pytest

from deepspeech_training.runtime.serving.session import Session
from deepspeech_training.runtime.transcripts import TimedWord
from tests.browser import Browser
from tests.runtime.serving.servers import TIMEOUT, connect, eventually, serving, stream_count
from tests.tones import record

pytestmark = pytest.mark.slow


LINES = "[...document.querySelectorAll('.said')].map(line => line.textContent)"
NOTES = "[...document.querySelectorAll('.note')].map(line => line.textContent)"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return record(tmp_path_factory.mktemp("page") / f"{MARKUP}.wav", 0.5, "ab c", 1.5, "cab", 0.2)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone repeats a word, since a busy machine makes Chromium drop some of the audio."""
    with Browser(record(tmp_path_factory.mktemp("page") / "spoken.wav", *[1.5, "cab"] * 30, rate=48000)) as browser:
        yield browser


@pytest.fixture(scope="module")
def port(recognizer):
    with serving(recognizer, name=MARKUP, allow_origin=["http://plain.test"], max_connections=1) as server:
        yield server.port


def visit(browser, port, rest="", name="127.0.0.1"):
    browser.open(f"http://{name}:{port}/{rest}")
    browser.wait_for("model.textContent || problem.textContent")


def outcome(browser):
    """What the page says once a file or the microphone is done."""
    return browser.wait_for("verb.textContent == 'Speak' && (problem.textContent || state.textContent)")


def test_a_dropped_file_and_a_chosen_one(browser, port, clip):
    browser.errors.clear()
    browser.requests.clear()
    visit(browser, port)
    browser.drop_file("#card", clip)
    assert outcome(browser) == "Heard 0:04 of audio." and browser.evaluate(LINES) == ["ab c", "cab"]
    assert browser.text("#model") == MARKUP and browser.text("h2") == clip.name
    assert browser.evaluate("document.images.length") == 0
    browser.click("#clear")
    assert browser.evaluate(LINES) == []
    browser.choose_file("#file", clip)
    assert outcome(browser).startswith("Heard") and browser.evaluate(LINES) == ["ab c", "cab"]
    assert browser.errors == [] and {url.split("/")[2] for url in browser.requests} == {f"127.0.0.1:{port}"}


def test_speaking_by_keyboard_alone(browser, port):
    visit(browser, port)
    first_partial = "window.grew ||= partial.textContent && [...transcript.children].map(each => each.tagName)"
    browser.evaluate(f"new MutationObserver(() => {first_partial}).observe(partial, {{childList: 1}})")
    browser.press("Tab")
    browser.press("Enter")
    browser.wait_for(f"{LINES}.includes('cab') && window.grew")
    assert browser.text("#state") == "Listening…" and browser.evaluate("window.grew[0]") == "H2"
    browser.press(" ")
    assert outcome(browser).startswith("Heard")


def test_a_transcript_stays_text_and_runs_right_to_left_on_a_phone(browser, recognizer, clip):
    words = "שלום", MARKUP, "ש" * 80

    def listen(rate, endpointing):
        stream = recognizer.listen(rate, endpointing)
        finish, timed = stream.finish, tuple(TimedWord(word, 0, 1, 0.1) for word in words)
        stream.finish = lambda: [replace(each, text=" ".join(words), words=timed) for each in finish()]
        return stream

    hebrew = copy.copy(recognizer)
    hebrew.listen = listen
    with serving(hebrew) as server:
        browser.emulate(320, 600, dark=True)
        visit(browser, server.port)
        browser.drop_file("#card", clip)
        outcome(browser)
    assert browser.evaluate(LINES) == ["ab c", " ".join(words)] and browser.evaluate("document.images.length") == 0
    directions = "[...transcript.querySelectorAll('p')].map(line => getComputedStyle(line).direction)"
    assert browser.evaluate(directions) == ["ltr", "rtl"]
    assert browser.evaluate("[document.documentElement, words].every(box => box.scrollWidth == box.clientWidth)")
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 22, 26)"


def test_a_token_is_typed_or_comes_in_the_address(browser, recognizer, clip):
    with serving(recognizer, token="a+b&c") as server:
        visit(browser, server.port)
        assert browser.text("#problem") == "This server needs a token."
        browser.type("wrong")
        browser.press("Enter")
        browser.wait_for("problem.textContent == 'The server refused that token.'")
        browser.type("a+b&c")
        browser.press("Enter")
        browser.wait_for("model.textContent && lock.hidden")
        visit(browser, server.port, "#token=a+b%26c")
        browser.drop_file("#card", clip)
        assert outcome(browser).startswith("Heard") and "token" not in browser.evaluate("location.href")
    browser.drop_file("#card", clip)
    assert "cannot be reached" in outcome(browser)


def test_failures_are_explained(browser, port, clip, tmp_path):
    visit(browser, port)
    (tmp_path / "notes.txt").write_text("no audio")
    browser.drop_file("#card", tmp_path / "notes.txt")
    assert "cannot read notes.txt as audio" in outcome(browser)
    for name, explanation in ("NotFoundError", "There is no microphone"), ("NotAllowedError", "Allow that"):
        browser.evaluate(f"navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', '{name}'))")
        browser.click("#speak")
        assert explanation in outcome(browser)
    with connect(port):
        browser.drop_file("#card", clip)
        assert "The server is full" in outcome(browser)
    visit(browser, port, name="plain.test")
    browser.click("#speak")
    assert "only at localhost or over HTTPS" in outcome(browser)


def test_the_last_words_stay_in_sight_when_a_problem_is_shown(browser, port, tmp_path):
    browser.emulate(320, 600)
    visit(browser, port)
    browser.drop_file("#card", record(tmp_path / "long.wav", *[0.8, "ab"] * 15))
    assert outcome(browser).startswith("Heard")
    (tmp_path / "notes.txt").write_text("no audio")
    browser.drop_file("#card", tmp_path / "notes.txt")
    assert "cannot read" in outcome(browser) and browser.evaluate("words.scrollTop") > 0
    assert browser.evaluate("words.scrollHeight - words.scrollTop - words.clientHeight") <= 1


@contextlib.contextmanager
def held_within_a_word(monkeypatch):
    """The server's worker waits, once the page has been sent the partial text "ab"."""
    gate, advance = threading.Event(), Session.advance

    def held(session):
        if session._partial.text.startswith("ab"):
            gate.wait(TIMEOUT)
        advance(session)

    monkeypatch.setattr(Session, "advance", held)
    try:
        yield gate
    finally:
        gate.set()


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    return record(tmp_path_factory.mktemp("page") / "long.wav", 0.5, "ca", 1.0, "ab", 20.0)


def copied(browser):
    browser.evaluate("navigator.clipboard.writeText = async text => { window.copied = text; }")
    browser.click("#copy")
    return browser.evaluate("window.copied")


@pytest.mark.parametrize(
    "fault, words", [("freezes", "stopped answering"), ("drops", "connection to the server was lost")]
)
def test_words_survive_a_server_that_fails_and_the_page_says_so(
    browser, recognizer, long_clip, monkeypatch, fault, words
):
    with serving(recognizer) as server, held_within_a_word(monkeypatch) as gate:
        visit(browser, server.port)
        browser.drop_file("#card", long_clip)
        browser.wait_for("partial.textContent == 'ab'")
        assert copied(browser) == "ca\nab"
        (connection,) = server._streams
        server._loop.call_soon_threadsafe(gate.wait if fault == "freezes" else connection.abort)
        assert words in outcome(browser) and browser.evaluate(LINES) == ["ca", "ab"]
        (note,) = browser.evaluate(NOTES)
        assert note.startswith("Stopped at 0:0") and "of 0:23" in note and words in note
        browser.click("#speak")
        browser.click("#speak")
        assert outcome(browser) and browser.evaluate(LINES) == ["ca", "ab"]


def test_stop_works_while_the_server_is_slow(browser, recognizer, long_clip, clip, monkeypatch):
    with serving(recognizer) as server, held_within_a_word(monkeypatch):
        visit(browser, server.port)
        browser.drop_file("#card", long_clip, clip)
        browser.wait_for("problem.textContent.includes('slow to answer')")
        assert browser.text("#state") == "Transcribing… 1 more to come."
        browser.click("#speak")
        assert outcome(browser) == "Stopped." and browser.evaluate(LINES) == ["ca", "ab"]
        stopped, waiting = browser.evaluate(NOTES)
        assert stopped.endswith("of 0:23.") and waiting == "Not transcribed."


def test_stop_ends_the_microphone_when_the_server_is_frozen(browser, recognizer):
    gate = threading.Event()
    with serving(recognizer) as server, contextlib.ExitStack() as stack:
        stack.callback(gate.set)
        visit(browser, server.port)
        browser.click("#speak")
        browser.wait_for("state.textContent == 'Listening…'")
        server._loop.call_soon_threadsafe(gate.wait)
        browser.click("#speak")
        if browser.wait_for("state.textContent != 'Listening…' && verb.textContent") == "Stop now":
            browser.click("#speak")
        assert outcome(browser).startswith("Stopped at 0:0")


def test_a_stopped_file_does_not_look_finished(browser, port, long_clip, monkeypatch):
    with held_within_a_word(monkeypatch):
        visit(browser, port)
        browser.drop_file("#card", long_clip)
        browser.wait_for("partial.textContent == 'ab'")
        browser.click("#speak")
    assert outcome(browser).startswith("Stopped at 0:0") and browser.evaluate(NOTES) == [browser.text("#state")]
    eventually(lambda: stream_count(port) == 0)


def test_stop_works_while_the_browser_asks_for_the_microphone(browser, port):
    visit(browser, port)
    browser.evaluate("navigator.mediaDevices.getUserMedia = () => new Promise(resolve => window.grant = resolve)")
    browser.click("#speak")
    browser.wait_for("Boolean(window.grant)")
    browser.click("#speak")
    assert outcome(browser) == "Stopped."
    browser.evaluate("grant({getTracks: () => [{stop: () => window.isReleased = true}]})")
    browser.wait_for("window.isReleased")


def test_files_queue_and_copy_is_off_while_there_are_no_words(browser, port, clip, long_clip, tmp_path):
    (tmp_path / "notes.txt").write_text("no audio")
    visit(browser, port)
    browser.drop_file("#card", tmp_path / "notes.txt", record(tmp_path / "quiet.wav", 1.0))
    browser.wait_for(f"{NOTES}.length == 2")
    assert "cannot read notes.txt" in outcome(browser) and browser.evaluate(NOTES)[1] == "No words were heard."
    assert copied(browser) is None
    browser.drop_file("#card", long_clip)
    browser.drop_file("#card", clip, long_clip)
    browser.wait_for(f"{LINES}.length == 6")
    assert outcome(browser) == "Heard 0:23 of audio." and copied(browser) == "ca\nab\nab c\ncab\nca\nab"


def test_another_sites_page_cannot_connect(browser, port, recognizer):
    def connects(url):
        events = "{onopen: event => (event.target.close(), tell(true)), onclose: () => tell(false)}"
        return browser.evaluate(f"new Promise(tell => Object.assign(new WebSocket({json.dumps(url)}), {events}))")

    with serving(recognizer, allow_origin=[f"http://friend.test:{port}"]) as server:
        for name in "friend.test", "other.test":
            browser.open(f"http://{name}:{port}/")  # a refusal in plain text, which is a page of that site even so
            assert connects(f"ws://127.0.0.1:{server.port}/") == (name == "friend.test")
        assert not connects(f"ws://other.test:{port}/")  # as after DNS rebinding
