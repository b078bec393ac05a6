"""Who is let in. The names here are only ever the text of a header; every connection goes to 127.0.0.1."""

import contextlib
import json
import logging
import re
import socket
from types import SimpleNamespace

import pytest

from benchmarks.troublemakers import CLOSE, TEXT, frame, request, shake_hands
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.serving import server as server_module
from deepspeech_training.runtime.serving.access import Access
from deepspeech_training.runtime.serving.settings import TOKEN_VARIABLE, ServerSettings
from tests.runtime.serving.servers import EOF, dial, get, pcm, read_all, results, serving, texts

TOKEN = "s3cr+t/="


@pytest.fixture(scope="module")
def port(recognizer):
    with serving(recognizer, allow_origin=["https://App.example/", "http://localhost:8080"]) as server:
        yield server.port


def status(port, path="/", **headers):
    with dial(port) as client:
        filled = {name: value.format(port=port) for name, value in headers.items()}
        return int(shake_hands(client, path, filled).split()[1])


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "http://127.0.0.1:{port}"},
        {"Origin": "http://localhost:{port}", "Host": "LOCALHOST:{port}"},
        {"Origin": "http://[::1]:9000", "Host": "[::1]:9000"},  # through a tunnel
        {"Origin": "http://localhost:8080"},
        {"Origin": "https://app.example"},  # through a proxy that names its upstream
        {"Origin": "https://app.example", "Host": "app.example"},  # and through one that does not
        {"Host": "127.0.0.1"},
    ],
)
def test_clients_and_our_own_pages_are_let_in(port, headers):
    assert status(port, **headers) == 101


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://app.example"},
        {"Origin": "https://app.example.other.example"},
        {"Origin": "http://localhost:8081"},
        {"Origin": "http://127.0.0.1.other.example:{port}"},
        {"Origin": "http://other.example@127.0.0.1:{port}"},
        {"Origin": "http://[:{port}"},
        {"Origin": "null"},
        {"Origin": "http://" + "é" * 3000},
        {"Origin": "http://other.example:{port}", "Host": "other.example:{port}"},  # DNS rebinding
        {"Host": "other.example:{port}"},
        {"Host": "localhost.other.example"},
    ],
)
def test_other_sites_are_refused(port, headers):
    assert status(port, **headers) == 403


def test_the_page_and_the_status_are_guarded_too(port):
    page = get(port, "/")
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert json.loads(get(port, "/status").text)["model"] == "tones"
    assert [get(port, path, Host="other.example").status for path in ("/", "/status")] == [403, 403]
    assert get(port, "/../server.py").status == 404


def test_a_request_without_a_host_is_refused(port):
    assert status(port, Host="") in (400, 403)  # Newer releases of aiohttp refuse it themselves.


@pytest.mark.parametrize(
    "headers", [{"Content-Length": "0"}, {"Sec-WebSocket-Protocol": "ws"}], ids=["Java", "a subprotocol"]
)
def test_other_clients_handshakes_work_and_log_nothing(port, headers, caplog):
    with dial(port) as client:
        client.sendall(request(port, headers=headers) + frame(TEXT, EOF.encode()) + frame(CLOSE))
        received = read_all(client)
    assert received.startswith(b"HTTP/1.1 101") and b'"text" : ""' in received and not caplog.text


@pytest.mark.parametrize(
    "method, path, size, expected",
    [("HEAD", "/", 0, 200), ("POST", "/", 9, 405), ("OPTIONS", "/status", 0, 405), ("POST", "/v1", 8_000_000, 404)],
)
def test_any_plain_request_gets_an_answer(port, method, path, size, expected):
    response = get(port, path, method, bytes(size))
    assert response.status == expected and response.will_close and response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    "sent, expected",
    [
        (b"GET /status HTTP/1.0\r\nHost: localhost\r\n\r\n", 200),
        (b"GET /status HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", 200),
        (request(1, headers={"Sec-WebSocket-Key": ""}), 400),
        (b"GET /?token=secret and more HTTP/1.1\r\n\r\n", 400),
        (b"hello\n\n", 400),
        (request(1, headers={"Sec-WebSocket-Key": "é"}), 400),
    ],
    ids=["HTTP 1.0", "HTTP 2", "no key", "a space", "no request", "not ASCII"],
)
def test_an_odd_request_gets_an_answer_and_is_not_logged(port, sent, expected, caplog):
    caplog.set_level(logging.DEBUG, "deepspeech_training")
    with dial(port) as client:
        client.sendall(sent)
        client.shutdown(socket.SHUT_WR)  # as netcat does
        assert int(read_all(client).split()[1]) == expected
    assert not caplog.text


def test_an_open_server_answers_to_the_names_of_its_network():
    access = Access("0.0.0.0", True, [], "")
    assert all(access.allows_host(host, True) for host in ("192.0.2.7:2700", "asr:2700", "desk.local"))
    assert access.allows_host("asr.example", is_browser=False) and not access.allows_host("asr.example", True)
    assert not Access("127.0.0.1", False, [], "").allows_host("desk.local", True)


def test_files_and_all_sites_can_be_allowed():
    files, anything = (Access("127.0.0.1", False, [origin], "") for origin in ("null", "*"))
    assert files.allows_origin("file://", "localhost") and not files.allows_origin("https://a.example", "localhost")
    assert anything.allows_origin("https://a.example", "b.example") and anything.allows_host("b.example", True)


@pytest.mark.parametrize("origin", ["example.org", "localhost:8080", "https://*.example.org"])
def test_an_origin_that_could_never_match_is_refused(origin):
    with pytest.raises(UserError, match="with its scheme"):
        Access("127.0.0.1", False, [origin], "")


def test_a_token_is_required_and_never_logged(recognizer, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    with serving(recognizer, token=TOKEN) as server:
        refused = ["/", "/?token=", f"/?token={TOKEN[:-1]}", f"/?token={TOKEN}x", "/?token=%ff", f"/?x={TOKEN}"]
        assert {status(server.port, path) for path in refused} == {401}
        assert status(server.port, "/asr?a=b&token=s3cr%2Bt%2F%3D") == 101
        assert status(server.port, Authorization=f"Bearer {TOKEN}") == 101
        assert status(server.port, f"/?token={TOKEN}", Origin="https://other.example") == 403
        assert texts(results(server.port, pcm(0.5, "ab"), path=f"/?token={TOKEN}", sample_rate=16000)) == ["ab"]
        assert [get(server.port, path).status for path in ("/", "/status", f"/status?token={TOKEN}")] == [200, 401, 200]
    logged = [record.getMessage() for record in caplog.records if record.name != "websockets.client"]
    assert logged.count("Refused a client without the token.") == 1
    assert "s3cr" not in "".join([*logged, *capsys.readouterr(), repr(ServerSettings(token=TOKEN))])


def test_a_token_from_a_file_or_the_environment(tmp_path, monkeypatch):
    path = tmp_path / "token"
    path.write_bytes(b"\xef\xbb\xbfabc\r\n\r\n")
    monkeypatch.setenv(TOKEN_VARIABLE, "xyz")
    assert ServerSettings(token_file=path).read_token() == "abc" and ServerSettings().read_token() == "xyz"
    monkeypatch.setenv(TOKEN_VARIABLE, "")
    path.write_text("two words")
    mistakes = [
        ({}, f"{TOKEN_VARIABLE} is empty"),
        ({"token": ""}, "--token is empty"),
        ({"token_file": ""}, "Cannot read --token_file"),
        ({"token_file": path}, "token is not a token"),
        ({"token_file": path, "token": "a"}, "Leave one"),
    ]
    for settings, message in mistakes:
        with pytest.raises(UserError, match=message):
            ServerSettings(**settings).read_token()


@pytest.mark.parametrize(
    "settings, open_ports",
    [
        ({}, []),
        ({"host": "0.0.0.0"}, ["2700", "10300"]),
        ({"host": "0.0.0.0", "token": "a"}, []),
        ({"token": "a", "wyoming_host": "0.0.0.0"}, ["10300"]),
    ],
)
def test_each_port_that_is_open_without_a_token_gets_a_warning(settings, open_ports, monkeypatch, caplog):
    """The sockets are stand-ins, so nothing is opened."""

    def listener(host, port, prefix=""):
        return contextlib.nullcontext(SimpleNamespace(host=host, port=port, address="", is_open=host == "0.0.0.0"))

    monkeypatch.setattr(server_module, "Listener", listener)
    server_module.Server(ServerSettings(wyoming_port=10300, **settings), EndpointSettings())
    assert re.findall(r"Anyone who can reach port (\d+)", caplog.text) == open_ports
