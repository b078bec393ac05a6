import json
import socket

import pytest

from deepspeech_training.cluster import meeting
from deepspeech_training.cluster.config import Address, ClusterSettings, Member, read_tf_config
from deepspeech_training.errors import UserError

TWO = {"worker": ["a:1", "b:1"]}


def text(cluster, role="worker", index=0, **more):
    return json.dumps({"cluster": cluster, "task": {"type": role, "index": index}, **more})


@pytest.mark.parametrize(
    "config, members, rank",
    [
        (text(TWO, index="1"), "worker 0 (a:1), worker 1 (b:1)", 1),
        (
            text({"worker": ["w.ns.svc:2222"], "chief": ["c:2222"]}, environment="cloud"),
            "chief 0 (c:2222), worker 0 (w.ns.svc:2222)",
            1,
        ),
        (
            text({"master": ["[::1]:5"], "worker": ["[::1]:6"], "ps": []}, "master"),
            "master 0 ([::1]:5), worker 0 ([::1]:6)",
            0,
        ),
        (text({**TWO, "evaluator": ["e:1"]}), "worker 0 (a:1), worker 1 (b:1)", 0),
    ],
)
def test_clusters(config, members, rank):
    settings = read_tf_config(config)
    assert (", ".join(map(str, settings.members)), settings.rank) == (members, rank)


@pytest.mark.parametrize("config", ["", " ", "{}", '{"environment": "cloud"}', text({}), text({"worker": ["a:1"]})])
def test_one_machine(config):
    assert read_tf_config(config) is None


@pytest.mark.parametrize(
    "config, message",
    [
        ("{'cluster': {}}", "is not JSON"),
        ("[1]", "not a JSON object"),
        ('{"cluster": ["a:1"]}', "needs a JSON object"),
        (json.dumps(TWO), 'no "cluster"'),
        (json.dumps({"cluster": TWO}), "not one of: worker 0, worker 1"),
        (text(TWO, index=2), "not one of"),
        (text(TWO, index=True), "not one of"),
        (text(TWO, "chief"), "not one of"),
        (text(TWO, "evaluator"), "an evaluator"),
        (text({**TWO, "ps": ["p:1"]}), "parameter servers"),
        (text({"workers": ["a:1"]}), 'the role "workers"'),
        (text({"chief": ["a:1"], "master": ["b:1"]}), "more than one chief"),
        (text({"worker": "a:1,b:1"}), "not as a list"),
        (text({"worker": ["a:1", "A:1"]}), "a:1 to both worker 0 and worker 1"),
        *[(text({"worker": [bad]}), "HOST:PORT") for bad in ("a", "a:0", "a:65536", ":1", "::1:5", "grpc://a:1", 5)],
    ],
)
def test_mistakes(config, message):
    with pytest.raises(UserError, match=message):
        read_tf_config(config)


def settings_of(*hosts, port=0, **more):
    return ClusterSettings(
        tuple(Member(host, Address(host, port)) for host in hosts), 0, **{"start_timeout": 0, **more}
    )


@pytest.fixture
def names(monkeypatch):
    """A resolver that asks nobody: each name gives its answers in turn, with None for a failure."""
    answers, real = {}, socket.getaddrinfo

    def getaddrinfo(host, port, **options):
        host = answers[host].pop(0) if host in answers else host
        if host is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, port, flags=socket.AI_NUMERICHOST, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return answers


def test_a_name_that_resolves_late_or_never(names):
    names["pod"] = [None, "127.0.0.1", None]
    with meeting.listen(settings_of("pod", start_timeout=60)) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"
    with pytest.raises(UserError, match="pod does not resolve(.|\n)*--worker_start_timeout"):
        meeting.resolve(settings_of("pod"))


def test_a_service_that_is_not_a_local_address(names):
    names["service"] = ["203.0.113.7"]
    with pytest.raises(UserError, match="203.0.113.7 is not an address of this machine.*--worker_listen_host"):
        meeting.listen(settings_of("service"))
    with meeting.listen(settings_of("service", listen_host="127.0.0.1")) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_a_port_in_use():
    with meeting.listen(settings_of("127.0.0.1")) as first, pytest.raises(UserError, match="the port is in use"):
        meeting.listen(settings_of("127.0.0.1", port=first.getsockname()[1]))


def test_an_own_name_that_is_loopback(names):
    names.update(node1=["127.0.1.1"], node2=["203.0.113.7"])
    settings = settings_of("node1", "node2")
    with pytest.raises(UserError, match="node1 is the loopback address 127.0.1.1"):
        meeting.check_reachable(settings, meeting.resolve(settings))
