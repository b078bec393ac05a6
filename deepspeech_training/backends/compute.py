"""Where and how the network runs: devices, LSTM kernel and precision. Importing this does not import TensorFlow."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Dict, Tuple

from deepspeech_training.devices.hardware import Hardware, find_hardware
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.network import Geometry
from deepspeech_training.outline import Outline
from deepspeech_training.runtime.base.cores import usable_cores
from deepspeech_training.runtime.base.settings import TRAIN, Settings, setting

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ComputeSettings(Settings):
    """What a user asks of the devices."""

    GROUP = "Devices"

    lstm_kernel: str = setting("auto", "how the LSTM is computed", choices=("auto", "cpu", "cudnn", "block"))
    allow_cudnn: bool = True  # whether `auto` may choose it
    require_gpu: bool = setting(False, "stop if no GPU is usable", common=True)
    towers: int = setting(0, "copies of the network that divide each step; 0 is one for each GPU", (0, 64), needs=TRAIN)
    mixed_precision: bool = setting(
        False,
        "float16 on a GPU; bfloat16 on a CPU that has it",
        flag="automatic_mixed_precision",
        needs=TRAIN,
        common=True,
    )
    warns_of_float32: bool = True  # where mixed precision cannot be had; a recipe only asks for it if it can
    inter_op_threads: int = setting(
        0, "TensorFlow's threads across ops; 0 is automatic", (0, 1024), flag="inter_op_parallelism_threads"
    )
    intra_op_threads: int = setting(
        0, "threads within an op; 0 is automatic", (0, 1024), flag="intra_op_parallelism_threads"
    )
    allow_growth: bool = setting(False, "take GPU memory as it is needed, not all at once", flag="use_allow_growth")
    log_placement: bool = setting(False, "print the device of every op")


@dataclass(frozen=True)
class Compute:
    """What a run computes on, and how: the settings, settled against the hardware."""

    settings: ComputeSettings
    hardware: Hardware
    devices: Tuple[str, ...]  # one for each tower
    kernel: str
    precision: str  # of the training step's matrix products
    ctc_kernel: str = "compiled"  # or cudnn; of the training step

    @property
    def kernel_threads(self) -> int:
        """For each tower's compiled code."""
        return self.settings.intra_op_threads or max(1, usable_cores() // len(self.devices))

    @property
    def stages_input(self) -> bool:
        """Whether a batch has to be copied to reach its tower."""
        return bool(self.hardware.gpus) or len(self.devices) > 1

    @property
    def facts(self) -> Dict[str, str]:
        """What the workers of a cluster must have alike."""
        return {
            "The number of towers (--towers)": str(len(self.devices)),
            "The precision (--automatic_mixed_precision)": self.precision,
            "TensorFlow's version": self.hardware.tensorflow_version,
        }

    def session_config(self) -> Any:
        from deepspeech_training.tf_compat import tf

        gpus = len(self.hardware.gpus)
        config = tf.ConfigProto(
            device_count={"CPU": 1 if gpus else len(self.devices), "GPU": min(gpus, len(self.devices))},
            allow_soft_placement=True,  # some ops have no GPU kernel
            log_device_placement=self.settings.log_placement,
            inter_op_parallelism_threads=self.settings.inter_op_threads,
            intra_op_parallelism_threads=self.settings.intra_op_threads,
        )
        config.gpu_options.allow_growth = self.settings.allow_growth
        # On a CPU, threads that spin while idle take their cores from the loader and the compiled code.
        config.experimental.disable_thread_spinning = not gpus
        return config

    def announce(self) -> None:
        towers = f", {len(self.devices)} towers" if len(self.devices) > 1 else ""
        log.info(
            "Device: %s%s, TensorFlow %s",
            self.hardware.description,
            towers,
            self.hardware.tensorflow_version,
            extra=HEADLINE,
        )
        if self.precision != "float32":
            log.info("Training multiplies in %s.", self.precision)


def announce_kernel(kernel: str, geometry: Geometry) -> None:
    if Outline(geometry).lstms:
        log.info("LSTM kernel: %s", kernel)


def _kernel(settings: ComputeSettings, has_gpu: bool) -> str:
    if settings.lstm_kernel in ("cpu", "block"):
        return settings.lstm_kernel
    if not has_gpu:
        return "cpu"
    return "cudnn" if settings.allow_cudnn else "block"


def _precision(settings: ComputeSettings, hardware: Hardware) -> str:
    from deepspeech_training.tf_compat import HAS_CPU_BFLOAT16

    if not settings.mixed_precision:
        return "float32"
    if hardware.gpus:
        return "float16"
    if hardware.cpu_bfloat16 and HAS_CPU_BFLOAT16:
        return "bfloat16"
    lack = "TensorFlow 1.15 has no bfloat16 products" if hardware.cpu_bfloat16 else "this CPU has no bfloat16"
    if settings.warns_of_float32:
        log.warning("--automatic_mixed_precision does nothing here: there is no GPU, and %s.", lack)
    return "float32"


def plan_compute(settings: ComputeSettings, hardware: Hardware) -> Compute:
    from deepspeech_training.tf_compat import HAS_CUDNN_CTC

    gpus = len(hardware.gpus)
    if gpus and settings.towers > gpus:
        raise UserError(f"--towers {settings.towers} needs a GPU for each tower, and {gpus} can be used.")
    devices = tuple(f"/{'gpu' if gpus else 'cpu'}:{index}" for index in range(settings.towers or gpus or 1))
    kernel = _kernel(settings, bool(gpus))
    ctc_kernel = "cudnn" if kernel == "cudnn" and HAS_CUDNN_CTC else "compiled"
    return Compute(settings, hardware, devices, kernel, _precision(settings, hardware), ctc_kernel)


def _with_proven_ctc(compute: Compute) -> Compute:
    from deepspeech_training.backends.tensorflow.ctc import cudnn_ctc_fault

    for device in compute.devices:
        fault = cudnn_ctc_fault(device, compute.session_config())
        if fault:
            log.warning("Training computes the CTC loss on the CPU. cuDNN's is not used, because %s", fault)
            return replace(compute, ctc_kernel="compiled")
    return compute


def choose_compute(settings: ComputeSettings) -> Compute:
    """Find the hardware, say what will be used, and prove cuDNN against the CPU before anything relies on it."""
    compute = plan_compute(settings, find_hardware(settings.lstm_kernel == "cudnn", settings.require_gpu))
    compute.announce()
    if settings.allow_growth and not compute.hardware.gpus:
        log.info("--use_allow_growth has no effect without a GPU.")
    if compute.kernel == "cudnn":
        from deepspeech_training.backends.tensorflow.lstm import verify_cudnn

        for device in compute.devices:
            verify_cudnn(device, compute.session_config())
    return _with_proven_ctc(compute) if compute.ctc_kernel == "cudnn" else compute


def imagine_compute(settings: ComputeSettings) -> Compute:
    """For writing a graph that is not run: cuDNN gets its GPUs whether or not this machine has any."""
    hardware = find_hardware()
    if settings.lstm_kernel == "cudnn" and not hardware.gpus:
        hardware = Hardware(("GPU",) * (settings.towers or 1), "GPU", False, hardware.tensorflow_version)
    return plan_compute(settings, hardware)
