"""Headless Chromium for the tests of pages, driven through its DevTools pipe, so with no driver and no open port.

    with Browser(microphone="speech.wav") as browser:
        browser.open("http://127.0.0.1:8000/")
        browser.click("#speak")
        text = browser.wait_for("document.querySelector('#words').textContent")

The program is the one that DEEPSPEECH_CHROMIUM names, or else one on PATH. Without it, the test is skipped.
"""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --disable-dev-shm-usage --no-proxy-server --mute-audio"
)
_KEY_CODES = {"Tab": (9, ""), "Enter": (13, "\r"), "Escape": (27, ""), " ": (32, " ")}
PATIENCE = 90  # seconds; only a failure waits so long


def find_chromium():
    program = os.environ.get("DEEPSPEECH_CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if not program:
        pytest.skip("Chromium is not on PATH, and DEEPSPEECH_CHROMIUM is not set")
    return program


class Browser:
    """One Chromium with one tab. It can look up no name but localhost and `*.test`, which both mean 127.0.0.1.

    `microphone` is a WAV file that the page hears once, with no question asked. `errors` gathers uncaught exceptions
    and what the console shows in red, and `requests` every address that the tab asks for, WebSockets included.
    """

    def __init__(self, microphone=None, arguments=()):
        command = [find_chromium(), *_QUIET.split(), "--remote-debugging-pipe", *arguments]
        self.errors, self.requests = [], []
        self._profile = tempfile.mkdtemp(prefix="chromium-")
        self._unread, self._last_id, self._session, self._loads = b"", 0, None, 0
        command.append(f"--user-data-dir={self._profile}")
        command.append(
            "--host-resolver-rules=MAP *.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        )
        if os.geteuid() == 0:  # It refuses to start as root otherwise.
            command.append("--no-sandbox")
        if microphone:
            command += ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
            command.append(f"--use-file-for-fake-audio-capture={os.path.abspath(microphone)}%noloop")
        # Chromium reads its commands from descriptor 3, and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        try:
            target = self.call("Target.createTarget", url="about:blank")["targetId"]
            self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
            for domain in "Page", "Runtime", "Log", "Network":
                self.call(f"{domain}.enable")
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)  # with its helpers, which are in the group that it leads
        self._process.communicate()
        shutil.rmtree(self._profile, ignore_errors=True)

    def call(self, method, **parameters):
        """One command of the DevTools protocol, and its result."""
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": parameters}
        if self._session:
            command["sessionId"] = self._session
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while True:
            message = self._read()
            if message.get("id") == self._last_id:
                assert "error" not in message, f"{method}: {message['error']}"
                return message["result"]

    def open(self, url):
        """Go to a page, and wait until it has loaded."""
        for address in "about:blank", url:  # or one that differs only after its # would not load anew
            loads = self._loads
            failure = self.call("Page.navigate", url=address).get("errorText")
            assert not failure, f"{address}: {failure}"
            while self._loads == loads:
                self._read()

    def evaluate(self, expression):
        """The value of JavaScript in the page. A promise is awaited."""
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, _describe(answer["exceptionDetails"])
        return answer["result"].get("value")

    def wait_for(self, expression, seconds=PATIENCE):
        """The expression's value, as soon as it is not empty, zero or false."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            value = self.evaluate(expression)
            if value:
                return value
            time.sleep(0.1)
        raise AssertionError(f"Never true: {expression}\nThe page says: {self.text('body')}\nErrors: {self.errors}")

    def text(self, selector):
        """What a reader sees in an element."""
        return self.evaluate(f"{_element(selector)}.innerText")

    def click(self, selector):
        x, y = self._middle(selector)
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, key):
        code, text = _KEY_CODES[key]
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def choose_file(self, selector, path):
        """As if picked in the dialogue of an <input type=file>."""
        element = self.call("Runtime.evaluate", expression=_element(selector))["result"]["objectId"]
        self.call("DOM.setFileInputFiles", files=[os.path.abspath(path)], objectId=element)

    def drop_file(self, selector, *paths):
        x, y = self._middle(selector)
        dragged = {"items": [], "files": list(map(os.path.abspath, paths)), "dragOperationsMask": 1}
        for kind in "dragEnter", "dragOver", "drop":
            self.call("Input.dispatchDragEvent", type=kind, x=x, y=y, data=dragged)

    def emulate(self, width, height, dark=False):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def _middle(self, selector):
        self.evaluate(f"{_element(selector)}.scrollIntoView({{block: 'nearest'}})")
        box = self.evaluate(f"{_element(selector)}.getBoundingClientRect().toJSON()")
        assert box["width"], f"{selector} is not shown"
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            received = self._process.stdout.read(1 << 20)
            assert received, "Chromium has ended"
            self._unread += received
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        self._note(message.get("method"), message.get("params"))
        return message

    def _note(self, event, details):
        if event == "Page.loadEventFired":
            self._loads += 1
        elif event == "Runtime.exceptionThrown":
            self.errors.append(_describe(details["exceptionDetails"]))
        elif event == "Runtime.consoleAPICalled" and details["type"] == "error":
            self.errors.append(" ".join(str(part.get("value", part.get("description"))) for part in details["args"]))
        elif event == "Log.entryAdded" and details["entry"]["level"] == "error":
            self.errors.append(f"{details['entry']['text']} {details['entry'].get('url', '')}")
        elif event == "Network.requestWillBeSent":
            self.requests.append(details["request"]["url"])
        elif event == "Network.webSocketCreated":
            self.requests.append(details["url"])


def _element(selector):
    return f"document.querySelector({json.dumps(selector)})"


def _describe(exception):
    return exception.get("exception", {}).get("description") or exception["text"]
