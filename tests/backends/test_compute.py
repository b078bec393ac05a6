import pytest

from deepspeech_training.backends.compute import ComputeSettings, plan_compute
from deepspeech_training.devices.hardware import Hardware
from deepspeech_training.errors import UserError
from deepspeech_training.tf_compat import IS_TF2

CPU = Hardware((), "CPU", False, "")
BFLOAT16_CPU = Hardware((), "CPU", True, "")
TWO_GPUS = Hardware(("card", "card"), "GPU", False, "")


@pytest.mark.parametrize(
    "hardware, settings, devices, kernel, precision",
    [
        (CPU, {}, ("/cpu:0",), "cpu", "float32"),
        (CPU, {"lstm_kernel": "cudnn", "towers": 2}, ("/cpu:0", "/cpu:1"), "cpu", "float32"),
        (CPU, {"lstm_kernel": "block", "mixed_precision": True}, ("/cpu:0",), "block", "float32"),
        (BFLOAT16_CPU, {"mixed_precision": True}, ("/cpu:0",), "cpu", "bfloat16" if IS_TF2 else "float32"),
        (TWO_GPUS, {"mixed_precision": True}, ("/gpu:0", "/gpu:1"), "cudnn", "float16"),
        (TWO_GPUS, {"allow_cudnn": False, "towers": 1}, ("/gpu:0",), "block", "float32"),
    ],
)
def test_choices(hardware, settings, devices, kernel, precision):
    compute = plan_compute(ComputeSettings(**settings), hardware)
    assert (compute.devices, compute.kernel, compute.precision) == (devices, kernel, precision)


def test_more_towers_than_gpus():
    with pytest.raises(UserError, match="--towers 3"):
        plan_compute(ComputeSettings(towers=3), TWO_GPUS)
