"""Gathers the facts. Run as a program, it prints them as JSON, so that a crash in TensorFlow is one more fact."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from typing import Any, Tuple

from deepspeech_training.devices import cuda
from deepspeech_training.devices.facts import Card, Facts
from deepspeech_training.devices.machine import client_distributions, machine_facts, tensorflow_distributions
from deepspeech_training.devices.versions import client_needs, numbers, tensorflow_needs

PROBE_SECONDS = 120  # a first import from a network disk can take most of this


def gather_facts() -> Facts:
    """All the facts. TensorFlow is imported in a child process, which it is free to kill."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        child = subprocess.run(
            [sys.executable, "-m", __name__],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_SECONDS,
        )
        if child.returncode == 0:
            return Facts.from_dict(json.loads(child.stdout.splitlines()[-1]))
        ending = f"signal {-child.returncode}" if child.returncode < 0 else f"status {child.returncode}"
        failure = " ".join([f"The process ended with {ending}.", *child.stderr.strip().splitlines()[-1:]])
    except subprocess.TimeoutExpired:
        failure = f"It gave no answer in {PROBE_SECONDS} seconds."
    facts = replace(machine_facts(), import_error=failure, clients=client_distributions())
    return add_installation(cuda.ask_driver(facts))


def add_tensorflow(facts: Facts) -> Facts:
    """Import TensorFlow into this process, and add what it and the driver say. No GPU memory is claimed."""
    facts = cuda.ask_driver(facts)
    try:
        import tensorflow as tf

        return replace(
            facts,
            tensorflow_version=tf.__version__,
            built_with_cuda=tf.test.is_built_with_cuda(),
            tensorflow_cards=_registered_cards(tf.config.experimental, facts.cuda_cards),
        )
    except Exception as error:  # a broken installation fails in every way there is
        return replace(facts, import_error=_summary(error))


def add_installation(facts: Facts) -> Facts:
    """Add TensorFlow's distributions, and try each library that it or one of `facts.clients` needs."""
    distributions = tensorflow_distributions()
    version = facts.tensorflow_version or next((each.version for each in distributions if each.owns_import), "")
    facts = replace(facts, distributions=distributions, tensorflow_version=version)
    if facts.system != "Linux":
        return facts
    needs = [tensorflow_needs(version), *map(client_needs, facts.clients)]
    names = dict.fromkeys(name for each in needs if each for name in each.libraries)
    # What TensorFlow has loaded answers to its bare name. If it got as far as cuDNN and still has no card, then the
    # libraries that do not answer are the ones that it could not find, wherever pip has put them.
    has_failed = not facts.tensorflow_cards and not cuda.load_library("libcudnn.so.9").error
    folders = [] if has_failed and facts.cuda_cards else cuda.pip_library_folders()
    return replace(facts, libraries=tuple(cuda.load_library(name, folders) for name in names))


def _registered_cards(config: Any, visible: Tuple[Card, ...]) -> Tuple[Card, ...]:
    devices = config.list_physical_devices("GPU")
    if hasattr(config, "get_device_details"):
        details = [config.get_device_details(device) for device in devices]
        return tuple(
            Card(each.get("device_name", "GPU"), ".".join(map(str, each.get("compute_capability", ()))))
            for each in details
        )
    # TensorFlow 1.15 names a card only once it has claimed it. The cards that it leaves out are the weakest.
    kept = sorted(range(len(visible)), key=lambda index: numbers(visible[index].capability), reverse=True)[
        : len(devices)
    ]
    return tuple(visible[index] for index in sorted(kept))


def _summary(error: BaseException) -> str:
    # TensorFlow wraps a native library's one-line failure in a page of advice.
    while str(error).startswith("Traceback") and error.__context__:
        error = error.__context__
    return f"{type(error).__name__}: " + next(iter(str(error).strip().splitlines()), "")


if __name__ == "__main__":
    _facts = add_installation(add_tensorflow(replace(machine_facts(), clients=client_distributions())))
    sys.stdout.write("\n" + json.dumps(asdict(_facts)) + "\n")
