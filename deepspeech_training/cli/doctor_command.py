"""`deepspeech-training doctor`: why the GPU is or is not usable, and the fix."""

import json
from dataclasses import asdict
from typing import Iterator, List, Sequence, Tuple

from deepspeech_training.cli.arguments import read_flags
from deepspeech_training.devices.diagnosis import diagnose, usable_cards
from deepspeech_training.devices.facts import Card, Distribution, Facts
from deepspeech_training.devices.probe import gather_facts
from deepspeech_training.devices.versions import tensorflow_needs
from deepspeech_training.flags.command import Command
from deepspeech_training.runtime.base.settings import Flag

DIAGNOSING = Command(
    {"The doctor": [Flag("json", False, "print the facts, the findings and the verdict as JSON")]},
    """deepspeech-training doctor [--json]
Says whether training can use a GPU here and, if not, what to run to fix it.
The exit status is 1 when TensorFlow cannot be imported, or a card is present but unusable.""",
)


def run_doctor(argv: List[str]) -> int:
    flags = read_flags(argv, DIAGNOSING)
    facts = gather_facts()
    findings = diagnose(facts)
    cards = usable_cards(facts, findings)
    verdict = _verdict(facts, cards)
    if flags.json:
        report = {
            "verdict": verdict,
            "usable_gpus": [card.name for card in cards],
            "findings": [asdict(finding) for finding in findings],
            "facts": asdict(facts),
        }
        print(json.dumps(report, indent=2))
    else:
        print("\n".join(f"{label:<24}{value}" for label, value in _rows(facts)))
        for finding in findings:
            print(f"\n{'Problem' if finding.blocks_gpu else 'Warning'}: {finding}")
        print(f"\n{verdict}")
    return int(any(finding.blocks_gpu for finding in findings))


def _verdict(facts: Facts, cards: Sequence[Card]) -> str:
    if facts.import_error:
        return "Training cannot start."
    if cards:
        return f"Training uses {_cards(cards)}."
    if facts.has_card:
        return "No GPU is usable: training uses the CPU, and --train_cudnn stops."
    return "This machine has no NVIDIA card: training uses the CPU."


def _rows(facts: Facts) -> Iterator[Tuple[str, str]]:
    place = facts.system + ", in a container" * facts.in_container
    yield "Python", f"{facts.python_version} ({facts.python}) on {place}"
    yield "Distributions", _distributions(facts.distributions)
    build = f"{facts.tensorflow_version}, built {'with' if facts.built_with_cuda else 'without'} CUDA"
    yield "TensorFlow", "cannot be imported" if facts.import_error else build
    yield "DeepSpeech clients", _distributions(facts.clients)
    drivers = [f"driver {name}" if name else "no driver" for name in facts.pci_drivers]
    yield "NVIDIA cards on PCI", ", ".join(drivers) or "none"
    yield "nvidia-smi", facts.smi_error or (_cards(facts.smi_cards) if facts.smi_cards else "not installed")
    if not facts.has_card:
        return
    ceiling = f"; runs any CUDA up to {facts.cuda_ceiling} (a ceiling, not what is installed)"
    yield "Driver", (facts.driver_version or "unknown") + (ceiling if facts.cuda_ceiling else "")
    yield "CUDA_VISIBLE_DEVICES", "not set" if facts.cuda_visible_devices is None else repr(facts.cuda_visible_devices)
    yield "CUDA sees", _cards(facts.cuda_cards)
    yield "TensorFlow sees", _cards(facts.tensorflow_cards)
    needs = tensorflow_needs(facts.tensorflow_version)
    if needs:
        yield "TensorFlow needs", f"CUDA {needs.cuda}, cuDNN {needs.cudnn}, driver {needs.driver} or newer"
    for library in facts.libraries:
        yield f"  {library.name}", "does not load" if library.error else f"loads {library.version}".strip()


def _cards(cards: Sequence[Card]) -> str:
    return ", ".join(card.name + f" (compute {card.capability})" * bool(card.capability) for card in cards) or "no card"


def _distributions(found: Sequence[Distribution]) -> str:
    mark = " (owns the import)" * (len(found) > 1)
    return ", ".join(f"{each.name} {each.version}" + mark * each.owns_import for each in found) or "none"
