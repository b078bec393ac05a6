"""What a command makes of the flags that it was given: refusals, and warnings of those that have no effect."""

import logging
from typing import Collection, Dict, Iterator, List

from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.old import NO_EFFECT, RETIRED
from deepspeech_training.flags.values import Flags
from deepspeech_training.runtime.base.settings import TRAIN

log = logging.getLogger(__name__)

_TRAINING_ONLY = ("train_files", "epochs", "learning_rate", "train_batch_size", "train_batch_seconds", "dropout_rate")


def _is_in_effect(flags: Flags, name: str, implied: Collection[str]) -> bool:
    needs = flags.table[name].needs
    return not needs or any(
        need in implied or (flags.given.get(need) and _is_in_effect(flags, need, implied)) for need in needs.split("|")
    )


def _idle_flags(flags: Flags, command: Command, implied: Collection[str]) -> Iterator[str]:
    """One line for each flag that has no effect, or for all that lack the same other flag."""
    lacking: Dict[str, List[str]] = {}
    if flags.recipe_name and not (flags.train_files or TRAIN in implied):
        lacking[TRAIN] = ["--recipe"]
    for name in flags.changed():
        if flags.table[name].help.startswith(NO_EFFECT):
            yield f"--{name} has {flags.table[name].help}."
        elif _is_in_effect(flags, name, implied):
            reasons = [case.reason for case in command.idle if name in case.names and case.applies(flags)]
            yield from (f"--{name} has no effect {reason}." for reason in reasons[:1])
        else:
            need = flags.table[name].needs.split("|")[0]
            while flags.given.get(need) and flags.table[need].needs:
                need = flags.table[need].needs.split("|")[0]
            lacking.setdefault(need, []).append(f"--{name}")
    for need, names in lacking.items():
        yield f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} no effect without --{need}."
    if flags.ignored:
        yield f"absl's and TensorFlow's own flags have no effect: --{', --'.join(flags.ignored)}."


def _drop_training_augment(flags: Flags, command: Command) -> None:
    """Scripts hand one set of flags to every command, and training's augmentation must not spoil their tests."""
    beside = [name for name in _TRAINING_ONLY if name in flags.given and name in command.unused]
    if beside and "augment" not in command.unused and flags.given.pop("augment", ()):
        log.warning(
            "--augment has no effect: beside --%s it is taken for training's. To use it here, leave that out.",
            beside[0],
        )


def review(flags: Flags, command: Command) -> None:
    """Refuse retired flags, drop those that the command does not use, and warn of all that have no effect."""
    retired = [name for name in flags.changed() if flags.table[name].help.startswith(RETIRED)]
    if retired:
        raise UserError("\n".join(f"--{name} is {flags.table[name].help}" for name in retired))
    _drop_training_augment(flags, command)
    for name in flags.changed():
        if name in command.unused:
            log.warning("--%s has no effect in this command.", name)
            del flags.given[name]
        elif name in flags.unquoted:
            log.warning("--%s is taken as %r. Put quotes round a value with spaces.", name, flags.given[name])
    implied = [*command.implied, TRAIN] if flags.given.get("write_graph") else list(command.implied)
    if not command.is_tool:
        from deepspeech_training.flags import packages  # It needs NumPy, which `doctor` does without.

        packages.resolve_model(flags, command)
        if packages.exports_a_package(flags):
            implied.append("export_zip")  # A package takes a scorer as a zip does.
    for line in _idle_flags(flags, command, implied):
        log.warning("%s", line)
