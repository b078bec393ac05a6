"""Pure rules that turn facts into causes, each with the commands that fix it."""

import os
import shlex
from dataclasses import dataclass, replace
from typing import Iterator, List, Optional, Sequence, Tuple

from deepspeech_training.devices.facts import Card, Distribution, Facts, Library
from deepspeech_training.devices.versions import (
    CUDNN_WITHOUT_OLD_CARDS,
    OLD_CARDS_CUDNN,
    CudaNeeds,
    client_needs,
    is_supported,
    is_too_new,
    needs_older_cudnn,
    numbers,
    tensorflow_needs,
)

CUDA_ERROR_NO_DEVICE = 100


@dataclass(frozen=True)
class Finding:
    """One reason why a GPU is not usable, or is at risk, with its fix."""

    code: str  # stable, for scripts
    cause: str
    fix: Tuple[str, ...] = ()  # lines for a shell: commands, and advice as comments
    blocks_gpu: bool = True  # otherwise it is a warning

    def __str__(self) -> str:
        return "\n".join([self.cause, *(f"    {line}" for line in self.fix)])


TENSORFLOW_2_STACK = (
    "# Use the TensorFlow 2 stack, with the same commands and checkpoints. In the checkout, with Python 3.10 or newer:",
    "python3 -m venv .venv-gpu && .venv-gpu/bin/pip install -e '.[gpu]'",
)
TENSORFLOW_1_STACK = (
    "# Use the TensorFlow 1.15 stack, with the same commands and checkpoints. In the checkout:",
    "docker build --target tf1 --tag deepspeech-training:tf1 .",
)


def pip(facts: Facts, *arguments: str) -> str:
    """A pip command for the Python that was examined, which a bare `pip` may not be."""
    return " ".join(map(shlex.quote, [facts.python, "-m", "pip", *arguments]))


def _install_with_cuda(facts: Facts, version: str) -> str:
    cudnn = [OLD_CARDS_CUDNN] if any(map(needs_older_cudnn, facts.cards)) else []
    return pip(facts, "install", f"tensorflow[and-cuda]{version}", *cudnn)


def install_tensorflow(facts: Facts) -> str:
    if numbers(facts.python_version)[:2] == (3, 7):
        return pip(facts, "install", "tensorflow-gpu==1.15.5", "protobuf<3.21")
    return _install_with_cuda(facts, ">=2.20") if facts.has_card else pip(facts, "install", "tensorflow>=2.20")


def reinstall_tensorflow(facts: Facts) -> Tuple[str, ...]:
    """All must go first: removing one distribution deletes the files that it shares with the others."""
    names = dict.fromkeys(each.name for each in facts.distributions)
    return (*([pip(facts, "uninstall", "-y", *names)] if names else []), install_tensorflow(facts))


def _swap_clients(facts: Facts, installed: Sequence[str], wanted: str) -> Tuple[str, ...]:
    return pip(facts, "uninstall", "-y", *installed), pip(facts, "install", wanted)


def install_cuda(facts: Facts, needs: CudaNeeds) -> Tuple[str, ...]:
    if numbers(needs.cuda) >= (12,):
        return (_install_with_cuda(facts, f"=={facts.tensorflow_version}"),)
    folder = f"$HOME/cuda-{needs.cuda}"
    return (
        "# This goes beside any other CUDA, and needs no root:",
        f'conda create -y -p "{folder}" -c conda-forge cudatoolkit={needs.cuda} cudnn={needs.cudnn}',
        f'export LD_LIBRARY_PATH="{folder}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',
    )


def install_driver(version: str) -> Tuple[str, ...]:
    return (f"# Install NVIDIA's driver, {version} or newer, and reboot. On Ubuntu:", "sudo ubuntu-drivers install")


def diagnose(facts: Facts) -> List[Finding]:
    """Everything that is wrong, in the order in which to mend it. Having no card is not a fault."""
    findings = [*_installation(facts)]
    needs = tensorflow_needs(facts.tensorflow_version)
    if facts.has_card:
        findings += _driver(facts, needs)
        findings += _hidden_cards(facts)
        findings += _overwritten_cudnn(facts)
        if needs:
            findings += _cuda(facts, needs, f"TensorFlow {facts.tensorflow_version}", bool(facts.tensorflow_cards))
        if not facts.tensorflow_cards and not any(finding.blocks_gpu for finding in findings):
            findings.append(_unexplained(facts))
        if needs:
            findings += _uncompiled_kernels(facts, needs)
    return findings + [*_clients(facts)]


def usable_cards(facts: Facts, findings: List[Finding]) -> List[Card]:
    return [] if any(finding.blocks_gpu for finding in findings) else list(facts.tensorflow_cards)


def _owner(rivals: Sequence[Distribution]) -> str:
    return next((each.name for each in rivals if each.owns_import), "none of them")


def _installation(facts: Facts) -> Iterator[Finding]:
    reinstall = reinstall_tensorflow(facts)
    lacks_cuda = facts.has_card and not facts.import_error and not facts.built_with_cuda
    if facts.import_error and facts.lacks_avx:
        advice = "# In a virtual machine, pass the host's CPU type through. Otherwise build TensorFlow from source."
        yield Finding("no_avx", "This processor has no AVX instructions, which TensorFlow's packages need.", (advice,))
    elif len(facts.distributions) > 1:
        names = " and ".join(f"{each.name} {each.version}" for each in facts.distributions)
        owner = _owner(facts.distributions)
        cause = f"{names} are installed together. They share one folder, and its files are those of {owner}."
        if facts.import_error:
            cause += f" The import fails: {facts.import_error}"
        elif lacks_cuda:
            cause += " The imported build has no CUDA, so reinstalling CUDA cannot help."
        yield Finding("two_tensorflows", cause, reinstall, blocks_gpu=bool(facts.import_error) or lacks_cuda)
    elif facts.import_error and not facts.distributions and "No module named 'tensorflow'" in facts.import_error:
        yield Finding("no_tensorflow", f"TensorFlow is not installed for {facts.python}.", reinstall)
    elif "Descriptors cannot" in facts.import_error and numbers(facts.tensorflow_version) < (2,):
        cause = f"TensorFlow 1.15 cannot be imported with protobuf 3.21 or newer: {facts.import_error}"
        yield Finding("new_protobuf", cause, (pip(facts, "install", "protobuf<3.21"),))
    elif facts.import_error:
        yield Finding("import_fails", f"TensorFlow cannot be imported. {facts.import_error}", reinstall)
    elif lacks_cuda and facts.system == "Windows" and numbers(facts.tensorflow_version) >= (2, 11):
        cause = "TensorFlow has had no CUDA on Windows itself since 2.11."
        yield Finding("no_cuda_build", cause, ("# Install under WSL 2, as on Linux.", "wsl --install"))
    elif lacks_cuda:
        yield Finding("no_cuda_build", f"This build of TensorFlow {facts.tensorflow_version} has no CUDA.", reinstall)
    elif not is_supported(facts.tensorflow_version):
        cause = f"The trainer needs TensorFlow 1.15, or 2.20 or newer, and this is {facts.tensorflow_version}."
        yield Finding("unsupported_tensorflow", cause, reinstall, blocks_gpu=False)


def _driver(facts: Facts, needs: Optional[CudaNeeds]) -> Iterator[Finding]:
    if facts.tensorflow_cards or facts.cuda_cards:
        return
    install = install_driver(needs.driver if needs else "525")
    said = f" nvidia-smi says: {facts.smi_error}" if facts.smi_error else ""
    is_contained = facts.in_container or facts.in_gpu_image
    if "mismatch" in facts.smi_error:
        cause = "The NVIDIA driver was updated, and the kernel still runs the old one."
        yield Finding("driver_mismatch", cause + said, ("sudo reboot",))
    elif is_contained and not facts.smi_cards and facts.cuda_status != CUDA_ERROR_NO_DEVICE:
        fix = ("# The host needs NVIDIA's driver and the NVIDIA Container Toolkit. Then:", "docker run --gpus all ...")
        yield Finding("container_without_gpu", f"This container was started without a GPU.{said}", fix)
    elif not facts.smi_cards and facts.pci_drivers and "nvidia" not in facts.pci_drivers:
        holder = " and ".join(sorted(set(filter(None, facts.pci_drivers))))
        state = f"the {holder} driver holds it, which has no CUDA" if holder else "no driver is loaded for it"
        secure_boot = "# If it is installed already, Secure Boot may be refusing it: mokutil --sb-state"
        yield Finding("no_driver", f"An NVIDIA card is on the PCI bus, but {state}.{said}", (*install, secure_boot))
    elif facts.cuda_status is None:
        cause = f"The driver's library, libcuda.so.1, does not load.{said}"
        in_container = ("docker run --gpus all --env NVIDIA_DRIVER_CAPABILITIES=compute,utility ...",)
        yield Finding("no_driver_library", cause, in_container if facts.in_container else install)
    elif not _all_hidden(facts):
        advice = "# After a suspend, reload the driver's memory module; otherwise reboot."
        reload = "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"
        cause = f"The driver offers CUDA no card (cuInit gives error {facts.cuda_status}).{said}"
        yield Finding("driver_fails", cause, (advice, reload))


def _all_hidden(facts: Facts) -> bool:
    if facts.cuda_visible_devices is None or facts.cuda_cards or facts.tensorflow_cards:
        return False
    # CUDA reads the list up to its first entry that names no card.
    first = facts.cuda_visible_devices.split(",")[0].strip()
    count = len(facts.smi_cards or facts.pci_drivers)
    names_a_card = first.startswith(("GPU-", "MIG-")) or first in map(str, range(max(count, 1)))
    return facts.cuda_status == CUDA_ERROR_NO_DEVICE or not names_a_card


def _hidden_cards(facts: Facts) -> Iterator[Finding]:
    if _all_hidden(facts):
        cards = ", ".join(f"{index} ({card.name})" for index, card in enumerate(facts.smi_cards))
        cause = f"CUDA_VISIBLE_DEVICES={shlex.quote(facts.cuda_visible_devices or '')} hides every card."
        present = f" This machine has {cards}." if cards else ""
        yield Finding("cards_hidden", cause + present, ("unset CUDA_VISIBLE_DEVICES",))


def _overwritten_cudnn(facts: Facts) -> Iterator[Finding]:
    for each in facts.cudnns:
        if each.name == "nvidia-cudnn-cu12" and not each.owns_import:
            cause = f"PyTorch's cuDNN for CUDA 13 has overwritten the files of TensorFlow's, {each.name}."
            fix = (
                pip(facts, "install", "--force-reinstall", "--no-deps", f"{each.name}=={each.version}"),
                "# Then give the extra [teacher] an environment of its own, or use --teacher_device cpu.",
            )
            yield Finding("two_cudnns", cause, fix, blocks_gpu=not facts.tensorflow_cards)


def _cuda(facts: Facts, needs: CudaNeeds, user: str, is_running: bool) -> Iterator[Finding]:
    """What keeps `user`, TensorFlow or a client, from the cards. Once it runs, its driver and libraries are proven."""
    known = [card for card in facts.cards if numbers(card.capability)]
    too_new = [card for card in known if is_too_new(card, needs)]
    if too_new:
        cause = (
            f"{user} is built on CUDA {needs.cuda}, which predates the {too_new[0].name} (compute capability "
            f"{too_new[0].capability}). On Ampere and newer cards it stalls for minutes, or computes NaN."
        )
        older = ("# Or let CUDA_VISIBLE_DEVICES name the older cards alone.",) if len(too_new) < len(known) else ()
        yield Finding("card_too_new", cause, (*TENSORFLOW_2_STACK, *older))
        return
    if known and all(numbers(card.capability) < numbers(needs.oldest_capability) for card in known):
        card = known[0]
        cause = f"{user} needs compute capability {needs.oldest_capability}; the {card.name} has {card.capability}."
        fits_older = any(numbers(card.capability) >= (3, 5) for card in known)
        yield Finding("card_too_old", cause, TENSORFLOW_1_STACK if fits_older else ("# Train on the CPU.",))
        return
    if not is_running and () < numbers(facts.driver_version) < numbers(needs.driver):
        cause = (
            f"{user} needs CUDA {needs.cuda} and so driver {needs.driver}, but the driver is {facts.driver_version}."
        )
        yield Finding("driver_too_old", cause, install_driver(needs.driver))
    libraries = [library for library in facts.libraries if library.name in needs.libraries]
    missing = [library for library in libraries if library.error]
    if missing and not is_running:
        yield _missing_libraries(facts, needs, user, missing)
    for library in libraries:
        if () < numbers(library.version) < numbers(needs.cudnn):
            cause = f"{user} needs cuDNN {needs.cudnn} or a later {needs.cudnn[0]}.x, but loads {library.version}."
            yield Finding("cudnn_too_old", cause, install_cuda(facts, needs))
        dropped = [card for card in known if needs_older_cudnn(card)]
        if dropped and numbers(library.version) >= numbers(CUDNN_WITHOUT_OLD_CARDS):
            cause = (
                f"cuDNN {library.version} has no code for the {dropped[0].name} (compute capability "
                f"{dropped[0].capability}). Cards before Turing need a release before {CUDNN_WITHOUT_OLD_CARDS}."
            )
            yield Finding("cudnn_too_new", cause, (pip(facts, "install", OLD_CARDS_CUDNN),))


def _missing_libraries(facts: Facts, needs: CudaNeeds, user: str, missing: List[Library]) -> Finding:
    lines = [f"{user} needs CUDA {needs.cuda} and cuDNN {needs.cudnn}. These libraries do not load:"]
    folders = []
    for library in missing:
        exact = next((path for path in library.found if os.path.basename(path) == library.name), "")
        if not library.error.startswith(f"{library.name}: cannot open"):
            lines.append(f"  {library.name}: {library.error}")
        elif exact:
            folders.append(os.path.dirname(exact))
            lines.append(f"  {library.name}: it is in {folders[-1]}, where the loader does not look")
        else:
            others = f"found only {', '.join(library.found)}" if library.found else "not found"
            lines.append(f"  {library.name}: {others}")
    fix = install_cuda(facts, needs)
    if len(folders) == len(missing):
        path = shlex.quote(":".join(dict.fromkeys(folders)))
        fix = (f'export LD_LIBRARY_PATH={path}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"',)
    return Finding("missing_libraries", "\n".join(lines), fix)


def _unexplained(facts: Facts) -> Finding:
    code = "import tensorflow as tf; tf.config.experimental.list_physical_devices()"
    command = f"TF_CPP_MIN_LOG_LEVEL=0 TF_CPP_VMODULE=dso_loader=1 {shlex.quote(facts.python)} -c '{code}'"
    cause = "TensorFlow registers no GPU, for no cause known here. Its own log may say why:"
    return Finding("unexplained", cause, (command,))


def _uncompiled_kernels(facts: Facts, needs: CudaNeeds) -> Iterator[Finding]:
    """TensorFlow warns of this too, at a level that we do not show."""
    first = numbers(needs.first_uncompiled_capability)
    card = next((card for card in facts.tensorflow_cards if () < first <= numbers(card.capability)), None)
    if card:
        cause = (
            f"PyPI's TensorFlow has no kernels compiled for the {card.name} (compute capability {card.capability}).\n"
            "The driver compiles each on first use, which TensorFlow says can take 30 minutes or more.\n"
            "With 2.19 and 2.20, users of RTX 50 cards report CUDA_ERROR_INVALID_PTX or CUDA_ERROR_INVALID_HANDLE."
        )
        fix = (
            "# Let the driver keep what it compiles for the next run:",
            "export CUDA_CACHE_MAXSIZE=4294967296",
            "# After one of those errors, use a TensorFlow that is built for this card, from source or by NVIDIA.",
        )
        yield Finding("kernels_not_compiled", cause, fix, blocks_gpu=False)


def _clients(facts: Facts) -> Iterator[Finding]:
    """A client that runs on the CPU is worth knowing about, but is nothing to the trainer."""
    if len(facts.clients) > 1:
        names = [client.name for client in facts.clients]
        keep = max(facts.clients, key=lambda client: (client.name == "deepspeech-gpu") == facts.has_card)
        cause = (
            f"The clients {' and '.join(names)} share one folder, and its files are those of {_owner(facts.clients)}."
        )
        fix = _swap_clients(facts, names, f"{keep.name}=={keep.version}")
        yield Finding("two_clients", cause, fix, blocks_gpu=False)
    for client in facts.clients:
        needs = client_needs(client)
        if needs and facts.has_card:
            for finding in _cuda(facts, needs, f"The client {client.name} {client.version}", is_running=False):
                fix = finding.fix
                if finding.code.startswith("card_"):  # no release of the client suits this card
                    fix = _swap_clients(facts, [client.name], f"deepspeech=={client.version}")
                cause = f"{finding.cause}\nSo the client cannot use the GPU. Training is not affected."
                yield replace(finding, code=f"client_{finding.code}", cause=cause, fix=fix, blocks_gpu=False)
