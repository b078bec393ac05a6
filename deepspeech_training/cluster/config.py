"""Who the workers are, from the text of TF_CONFIG. No TensorFlow and no network."""

import json
import logging
import re
from dataclasses import dataclass, field
from typing import Any, Dict, Mapping, NamedTuple, Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.settings import TRAIN, Settings, setting

log = logging.getLogger(__name__)

_EXAMPLE = '{"cluster": {"worker": ["node1:2222", "node2:2222"]}, "task": {"type": "worker", "index": 0}}'
_ROLES = ("chief", "master", "worker")  # in order of rank
_ADDRESS = re.compile(r"(?:\[([^\[\]\s]+)\]|([^\[\]\s:/,]+)):([0-9]{1,5})")


class Address(NamedTuple):
    """Where a worker listens."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Member(NamedTuple):
    """One worker, as TF_CONFIG lists it."""

    task: str  # such as "worker 1"
    address: Address

    def __str__(self) -> str:
        return f"{self.task} ({self.address})"


@dataclass(frozen=True)
class ClusterSettings(Settings):
    """The workers of a run, and this one's place among them."""

    GROUP = "Many machines (with TF_CONFIG)"
    NEEDS = TRAIN

    members: Tuple[Member, ...]  # by rank; the first is the chief
    rank: int
    timeout: float = setting(
        60.0, "seconds of silence after which a worker counts as dead", (1e-30, 1e9), flag="worker_timeout"
    )
    start_timeout: float = setting(
        600.0, "seconds to wait for all the workers to start", (0, 1e9), flag="worker_start_timeout"
    )
    listen_host: str = setting(
        "", "this machine's address, if its name in TF_CONFIG leads elsewhere first", flag="worker_listen_host"
    )
    flags: Mapping[str, str] = field(default_factory=dict)  # those that all workers must have alike


def _mistake(what: str) -> UserError:
    return UserError(f"TF_CONFIG {what}\nIt should look like {_EXAMPLE}, or be unset to train on one machine.")


def _address(text: Any) -> Address:
    match = _ADDRESS.fullmatch(text.strip()) if isinstance(text, str) else None
    if not match or not 0 < int(match[3]) < 1 << 16:
        raise _mistake(f"has the address {json.dumps(text)}. Write HOST:PORT or [IPV6]:PORT, with a port above 0.")
    return Address((match[1] or match[2]).lower(), int(match[3]))


def _members(cluster: Dict[str, Any]) -> Tuple[Member, ...]:
    for role, addresses in cluster.items():
        if not isinstance(addresses, list):
            raise _mistake(f'gives "{role}" as {json.dumps(addresses)}, not as a list of addresses.')
        if addresses and role == "ps":
            raise _mistake("lists parameter servers (ps). Every worker holds the weights: make them workers.")
        if addresses and role not in (*_ROLES, "evaluator"):
            raise _mistake(f'lists the role "{role}". The roles are chief (or master) and worker.')
    if len(cluster.get("chief", [])) + len(cluster.get("master", [])) > 1:
        raise _mistake("lists more than one chief or master.")
    members = tuple(
        Member(f"{role} {index}", _address(text)) for role in _ROLES for index, text in enumerate(cluster.get(role, []))
    )
    owners: Dict[Address, str] = {}
    for task, address in members:
        if owners.setdefault(address, task) != task:
            raise _mistake(f"gives {address} to both {owners[address]} and {task}. Each needs a port of its own.")
    return members


def read_tf_config(text: str) -> Optional[ClusterSettings]:
    """None if this process is to train alone."""
    try:
        document = json.loads(text.strip() or "{}")
    except ValueError as error:
        raise _mistake(f"is not JSON ({error}): {text}") from error
    if not isinstance(document, dict):
        raise _mistake(f"is not a JSON object: {text}")
    cluster, task = document.get("cluster") or {}, document.get("task") or {}
    if not isinstance(cluster, dict) or not isinstance(task, dict):
        raise _mistake(f'needs a JSON object for each of "cluster" and "task": {text}')
    if task.get("type") == "evaluator":
        raise _mistake("makes this process an evaluator. The workers validate and the chief tests: remove that role.")
    members, own = _members(cluster), f"{task.get('type')} {task.get('index', 0)}"
    if not members:
        if set(document) - {"cluster", "task", "environment"} or str(task.get("index", 0)) != "0":
            raise _mistake(f'has no "cluster" that lists the workers: {text}')
        return None
    tasks = [member.task for member in members]
    if own not in tasks and (task or len(members) > 1):
        raise _mistake(f'has the "task" {json.dumps(task)}, which is not one of: {", ".join(tasks)}.')
    if len(members) == 1:
        log.info("TF_CONFIG lists one worker, which trains alone and opens no port.")
        return None
    return ClusterSettings(members, tasks.index(own))
