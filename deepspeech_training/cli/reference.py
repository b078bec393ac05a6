"""The reference of flags, in Markdown: `python -m deepspeech_training.cli.reference >docs/flags.md`."""

from typing import Dict, Iterator, List, Tuple

from deepspeech_training.cli.convert_command import CONVERTING
from deepspeech_training.cli.doctor_command import DIAGNOSING
from deepspeech_training.cli.inspect_command import INSPECTING
from deepspeech_training.flags import building, importing, recordings, table
from deepspeech_training.flags.old import OLD_GROUP

COMMANDS = {
    "train": table.TRAINING,
    "evaluate": table.EVALUATING,
    "transcribe": table.TRANSCRIBING,
    "search": recordings.SEARCHING,
    "serve": table.SERVING,
    "tune": table.TUNING,
    "export": table.EXPORTING,
    "scorer": table.SCORING,
    "build": building.BUILDING,
    "import": importing.IMPORTING,
    "align": recordings.ALIGNING,
    "label": recordings.LABELLING,
    "check": table.CHECKING,
    "convert": CONVERTING,
    "inspect": INSPECTING,
    "doctor": DIAGNOSING,
}
_HEADING = """\
# Flags

`python -m deepspeech_training.cli.reference` writes this page. Do not edit it.

Every command has `--help`, `--helpfull` and `--flagfile FILE`, which reads a flag from each line. A switch is `--name`,
`--noname` or `--name true`. Choices are in round brackets, and defaults in square ones. `build` takes other defaults
from its recipe, and `build --helpfull` shows them."""


def reference_lines() -> Iterator[str]:
    """Each flag is under its first heading, with all the commands in which it means the same."""
    in_build = {**table.SCORING.table, **table.TRAINING.table}
    entries: Dict[Tuple[str, str], Tuple[str, List[str]]] = {}  # a flag and its meaning, to its heading and commands
    for name, command in COMMANDS.items():
        for title, flags in command.groups.items():
            for flag in (flag for flag in flags if flag.name not in command.unused):
                meaning = (in_build.get(flag.name, flag) if name == "build" else flag).description
                entries.setdefault((flag.name, meaning), (title, []))[1].append(f"`{name}`")
    sections: Dict[str, Dict[str, List[str]]] = {}
    for (name, meaning), (title, takers) in entries.items():
        sections.setdefault(title, {}).setdefault(", ".join(takers), []).append(f"- `--{name}`: {meaning}")
    yield _HEADING
    for title, parts in sections.items():
        yield f"\n## {title}"
        for commands, lines in parts.items():
            yield from (f"\nIn {commands}:\n", *lines)
    yield f"\n## {OLD_GROUP}\n\n`train --helpfull` says what becomes of each of these:\n"
    yield ", ".join(f"`--{flag.name}`" for flag in table.TRAINING.old_flags())


if __name__ == "__main__":
    print("\n".join(reference_lines()))
