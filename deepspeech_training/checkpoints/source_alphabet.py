"""Which labels a checkpoint's output classes stand for."""

import logging
from typing import Optional

from deepspeech_training.checkpoints.catalog import Entry
from deepspeech_training.checkpoints.names import ALPHABET_FILE
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.spec import ModelRequest

log = logging.getLogger(__name__)


def describe_difference(stored: Alphabet, given: Alphabet) -> str:
    if stored.bytes_mode or given.bytes_mode:
        modes = {True: "UTF-8 bytes (--bytes_output_mode)", False: "an alphabet's labels"}
        return f"the checkpoint predicts {modes[stored.bytes_mode]}, and the flags ask for {modes[given.bytes_mode]}"
    sizes = f"the checkpoint has {stored.size} labels and the file has {given.size}"
    for index, (old, new) in enumerate(zip(stored.labels, given.labels)):
        if old != new:
            return f"{sizes}; label {index} is {old!r} in the checkpoint and {new!r} in the file"
    return sizes


def _recorded(folder: Folder, entry: Entry, labels: int) -> Optional[Alphabet]:
    if entry.sidecar:
        return entry.sidecar.spec.alphabet
    if ALPHABET_FILE not in folder.names():
        return None
    with folder.local_files([ALPHABET_FILE]) as local:
        beside = read_alphabet(f"{local}/{ALPHABET_FILE}")
    if beside.size == labels:
        return beside
    if labels != Alphabet.utf8_bytes().size:
        log.warning(
            "%s has %d labels and the checkpoint %d, so it is not used.",
            folder.show(ALPHABET_FILE),
            beside.size,
            labels,
        )
    return None


def find_alphabet(folder: Folder, entry: Entry, classes: int, request: ModelRequest) -> Optional[Alphabet]:
    """None if nothing tells."""
    prefix, labels, named = folder.show(entry.name), classes - 1, request.source_alphabet
    if named and named.size != labels:
        raise UserError(f"--source_alphabet has {named.size} labels, but {prefix} was trained with {labels}.")
    recorded = _recorded(folder, entry, labels)
    if named and recorded and entry.sidecar and named != recorded:
        raise UserError(
            f"--source_alphabet contradicts {prefix}: {describe_difference(recorded, named)}. Leave it out."
        )
    if entry.sidecar:
        return recorded  # which knows the run's spelling too
    if named or recorded:
        return named or recorded

    english = Alphabet.english()
    if request.alphabet and request.alphabet.size == labels:
        if labels == english.size and request.alphabet != english:
            log.warning(
                "The checkpoint does not record its alphabet, so --alphabet_config_path is taken to be its own.\n"
                "To fine-tune an English model to this alphabet, name the English one with --source_alphabet."
            )
        return request.alphabet
    if labels == Alphabet.utf8_bytes().size:
        log.info("The checkpoint has %d classes, which are taken as bytes output mode.", classes)
        return Alphabet.utf8_bytes()
    if labels == english.size:
        log.info("The checkpoint has no alphabet beside it; its %d classes are taken as English.", classes)
        return english
    return None
