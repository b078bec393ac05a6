"""Loading a pretrained model into PyTorch, on the best device. This module needs the extra [teacher]."""

import logging
import re
from contextlib import contextmanager
from typing import Any, Dict, Iterator, Tuple

import torch
import transformers
from safetensors.torch import load_file

from deepspeech_training.corpus.clip_files import SAMPLE_RATE
from deepspeech_training.errors import UserError
from deepspeech_training.teachers.files import TeacherFiles, first_line

log = logging.getLogger(__name__)


def _best_device() -> str:
    if torch.cuda.is_available():
        # PyTorch reports a card even if its build has no kernels for one so old.
        built_for = [int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list()]
        major, minor = torch.cuda.get_device_capability()
        if 10 * major + minor >= min(built_for, default=0):
            return "cuda"
        log.warning("This PyTorch has no kernels for the %s, so the CPU is used.", torch.cuda.get_device_name())
    return "mps" if torch.backends.mps.is_available() else "cpu"


def device_and_type(device: str, precision: str) -> Tuple[str, torch.dtype]:
    is_present = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available}
    if device in is_present and not is_present[device]():
        raise UserError(f"--teacher_device {device}: PyTorch finds no such device. Give cpu, or auto.")
    device = _best_device() if device == "auto" else device
    if precision != "auto":
        return device, getattr(torch, precision)
    if device != "cpu":
        return device, torch.float16
    features = torch.cpu.get_capabilities()  # Without these, bfloat16 is emulated, and slower than float32.
    return device, torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32


@contextmanager
def blaming(files: TeacherFiles) -> Iterator[None]:
    """The libraries raise errors of every kind for a damaged or odd file."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"Cannot load the model in {files.folder}: {type(error).__name__}: {first_line(error)}"
        ) from None


def load_pretrained(files: TeacherFiles, classes: Any, dtype: torch.dtype, **changes: Any) -> Any:
    """transformers is handed tensors and no path, so it opens no pickle and no code. `changes` are to the config."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    weights: Dict[str, torch.Tensor] = {}
    for name in files.weights:
        weights.update(load_file(files.folder / name))
    # These can name code on the hub.
    settings = {key: value for key, value in files.config.items() if not re.search("implementation|auto_map", key)}
    if "lm_head.weight" in weights:  # An adapter brings a head for its own labels.
        settings["vocab_size"] = len(weights["lm_head.weight"])
    config = transformers.AutoConfig.for_model(**{**settings, **changes})
    model, report = classes[type(config)].from_pretrained(
        None, config=config, state_dict=weights, dtype=dtype, use_kernels=False, output_loading_info=True
    )
    missing = sorted(name for name in report["missing_keys"] if "masked_spec_embed" not in name)  # for training
    if missing:
        raise UserError(f"{files.name} has no weights for {missing[0]}. Give a model that is trained for this use.")
    return model


def load_extractor(files: TeacherFiles) -> Any:
    """What prepares samples for the model."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(
        files.folder, local_files_only=True, trust_remote_code=False
    )
    if extractor.sampling_rate != SAMPLE_RATE:
        raise UserError(f"{files.name} hears audio at {extractor.sampling_rate} Hz, and must take {SAMPLE_RATE}.")
    return extractor
