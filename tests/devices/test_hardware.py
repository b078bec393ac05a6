import logging
import subprocess
import sys
from dataclasses import replace

import pytest

from deepspeech_training.devices.facts import Card
from deepspeech_training.devices.hardware import choose_gpus, find_hardware
from deepspeech_training.errors import UserError
from tests.devices import machines
from tests.devices.machines import NO_CARD, RTX_3090, TF1, with_cards
from tests.trainer import ROOT

HIDDEN = replace(TF1, cuda_visible_devices="", cuda_status=100, cuda_cards=(), tensorflow_cards=())
UNUSABLE = [
    (machines.TWO_TENSORFLOWS, "pip uninstall -y tensorflow tensorflow-gpu"),
    (machines.WRONG_CUDA, "libcudart.so.10.0"),
    (machines.ON_THE_BUS_ONLY, "PCI bus"),
    (replace(NO_CARD, in_gpu_image=True), "--gpus all"),
    (with_cards(TF1, RTX_3090), "TensorFlow 2 stack"),
]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_usable_cards_are_taken_without_a_word(caplog):
    assert choose_gpus(TF1, wants_cudnn=True, require_gpu=True) == ("GeForce RTX 2070",)
    assert warnings(caplog) == []


def test_a_warning_does_not_cost_the_cards(caplog):
    facts = machines.with_cards(machines.TF2, Card("GeForce RTX 5090", "12.0"))
    assert choose_gpus(facts, wants_cudnn=True, require_gpu=False) == ("GeForce RTX 5090",)
    assert "30 minutes" in warnings(caplog)[0]


def test_without_a_card_cudnn_warns_and_require_gpu_stops(caplog):
    assert choose_gpus(NO_CARD, wants_cudnn=False, require_gpu=False) == ()
    assert warnings(caplog) == []
    assert choose_gpus(NO_CARD, wants_cudnn=True, require_gpu=False) == ()
    assert "goes on with the CPU kernel" in warnings(caplog)[0]
    with pytest.raises(UserError, match="no NVIDIA card"):
        choose_gpus(NO_CARD, wants_cudnn=False, require_gpu=True)


@pytest.mark.parametrize("facts, words", [*UNUSABLE, (HIDDEN, "CUDA_VISIBLE_DEVICES='' hides every card")])
@pytest.mark.parametrize("wants_cudnn", [False, True])
def test_an_unusable_card_stops_a_run_that_wants_it(facts, words, wants_cudnn):
    with pytest.raises(UserError, match=words):
        choose_gpus(facts, wants_cudnn=wants_cudnn, require_gpu=not wants_cudnn)


@pytest.mark.parametrize("facts, words", UNUSABLE)
def test_an_unusable_card_warns_any_other_run(facts, words, caplog):
    assert choose_gpus(facts, wants_cudnn=False, require_gpu=False) == ()
    (warning,) = warnings(caplog)
    assert "uses the CPU" in warning and words in warning


def test_hiding_the_cards_is_a_way_to_ask_for_the_cpu(caplog):
    assert choose_gpus(HIDDEN, wants_cudnn=False, require_gpu=False) == ()
    assert warnings(caplog) == []


def test_this_machine_is_described_as_tensorflow_sees_it():
    hardware = find_hardware()
    from deepspeech_training.tf_compat import tf

    assert hardware.tensorflow_version == tf.__version__
    assert len(hardware.gpus) <= len(tf.config.experimental.list_physical_devices("GPU"))
    assert hardware.description.startswith("GPU (" if hardware.gpus else "CPU (")


def test_importing_the_module_leaves_tensorflow_alone():
    code = "import sys, deepspeech_training.devices.hardware; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_cards_can_be_found_before_any_package_is_installed():
    """As bin/environment.sh does. Python 3.7 has no importlib.metadata of its own."""
    code = "from deepspeech_training.devices import probe; probe.ask_driver(probe.machine_facts())"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=ROOT, check=True)
