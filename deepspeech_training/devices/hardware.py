"""What a run computes on, and why not the GPU when there is one. Importing this does not import TensorFlow."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import List, Tuple

from deepspeech_training.devices import probe
from deepspeech_training.devices.diagnosis import Finding, diagnose, usable_cards
from deepspeech_training.devices.facts import Facts
from deepspeech_training.devices.tensorflow_import import import_tensorflow
from deepspeech_training.devices.versions import is_supported
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """The usable devices. `gpus` names TensorFlow's /gpu:0 onward; when it is empty, a session must use no GPU."""

    gpus: Tuple[str, ...]
    description: str
    cpu_bfloat16: bool
    tensorflow_version: str


def find_hardware(wants_cudnn: bool = False, require_gpu: bool = False) -> Hardware:
    """Import TensorFlow and find the usable devices, without claiming GPU memory.

    Call it before anything else imports TensorFlow, so that a broken installation gets its diagnosis.
    """
    facts = _facts_with_tensorflow()
    gpus = choose_gpus(facts, wants_cudnn, require_gpu)
    processor = probe.find_processor()
    if gpus:
        cards = ", ".join(name if count == 1 else f"{count} x {name}" for name, count in Counter(gpus).items())
        description = f"GPU ({cards})"
    else:
        description = f"CPU ({processor.model}, {processor.cores} core{'s' * (processor.cores > 1)})"
    return Hardware(gpus, description, processor.bfloat16, facts.tensorflow_version)


def choose_gpus(facts: Facts, wants_cudnn: bool, require_gpu: bool) -> Tuple[str, ...]:
    """The names of the cards to use. With none, warn or raise `UserError`, as what was asked for deserves."""
    findings = diagnose(facts)
    if facts.import_error:
        raise UserError(_explain(findings[:1]))
    cards = usable_cards(facts, findings)
    if cards:
        for finding in findings:
            log.warning("%s", finding)
    elif not facts.has_card:
        if require_gpu:
            raise UserError("--require_gpu is set, but this machine has no NVIDIA card. Leave it out to use the CPU.")
        if wants_cudnn:
            log.warning("cuDNN needs an NVIDIA card, and this machine has none. Training goes on with the CPU kernel.")
    elif wants_cudnn or require_gpu:
        flag = "--require_gpu" if require_gpu else "--train_cudnn"
        raise UserError(f"{flag} asks for a GPU, and none is usable. Mend this, or leave it out:\n{_explain(findings)}")
    elif any(finding.code == "cards_hidden" for finding in findings):
        log.info("CUDA_VISIBLE_DEVICES hides every card, so this run uses the CPU.")
    else:
        log.warning("This run uses the CPU, because no GPU is usable:\n%s", _explain(findings))
    return tuple(card.name for card in cards)


def _facts_with_tensorflow() -> Facts:
    facts = probe.machine_facts()
    if facts.lacks_avx:
        # The import would kill this process with an illegal instruction, unless the build is the user's own.
        elsewhere = probe.gather_facts()
        if elsewhere.import_error:
            return elsewhere
    try:
        import_tensorflow()
    except Exception:
        # A second import in this process would fail on what the first left behind, and hide the cause.
        elsewhere = probe.gather_facts()
        if elsewhere.import_error:
            return elsewhere
        if not is_supported(elsewhere.tensorflow_version):
            raise UserError(_explain(diagnose(elsewhere)[:1])) from None
        raise
    facts = probe.add_tensorflow(facts)
    return probe.add_installation(facts) if facts.has_card or facts.import_error else facts


def _explain(findings: List[Finding]) -> str:
    return "\n".join([*map(str, findings), "`deepspeech-training doctor` shows the facts behind this."])
