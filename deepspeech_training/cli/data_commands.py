"""The commands that prepare data: `check`, `import`, `align`, `label`, `search` and `scorer`.

Each imports what it needs as late as it can, so that help and a typo do not wait for pandas or numba.
"""

import os
from itertools import dropwhile
from typing import List

from deepspeech_training.cli.arguments import HELP_FLAGS, read_flags
from deepspeech_training.cli.console import need_output
from deepspeech_training.flags import table
from deepspeech_training.jobs.checking.settings import CheckOptions


def run_check(argv: List[str]) -> int:
    flags = read_flags(argv, table.CHECKING)
    options = flags.make(CheckOptions)
    from deepspeech_training.jobs.checking.job import check_sets

    results = check_sets(flags.arguments, options)
    uncleaned = results[:-1] if options.write_clean else results
    return int(any(result.unusable_count or not result.row_count for result in uncleaned))


def run_import(argv: List[str]) -> None:
    from deepspeech_training.flags import importing

    argv = list(dropwhile(lambda argument: not argument, argv))
    if not argv or argv[0] in HELP_FLAGS:
        kinds = "\n".join(f"  {kind:<14}{description}" for kind, description in importing.KINDS.items())
        print(f"usage: deepspeech-training import KIND SOURCE TARGET [--help] ...\n\n{kinds}")
        return
    kind = importing.kind_named(argv[0])
    command = importing.command_of(kind)
    flags = read_flags(argv[1:], command)
    missing = [""] * (2 - len(flags.arguments))
    source, target = [*missing, *flags.arguments] if "[SOURCE]" in command.arguments else [*flags.arguments, *missing]
    importing.importer_call(kind, source, target, flags)()


def run_align(argv: List[str]) -> None:
    from deepspeech_training.flags import recordings

    flags = read_flags(argv, recordings.ALIGNING)
    source, target = flags.arguments
    settings = recordings.align_settings(source, target, flags)
    from deepspeech_training.aligning.job import align_recordings

    align_recordings(settings)


def run_label(argv: List[str]) -> None:
    from deepspeech_training.flags import recordings

    flags = read_flags(argv, recordings.LABELLING)
    source, target = flags.arguments
    settings = recordings.label_settings(source, target, flags)
    from deepspeech_training.labelling.job import label_recordings

    if settings.teacher:  # PyTorch's threads spin as they wait, and on a busy machine then all but stop each other.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    need_output(False)  # Its work is in files, and hours of it must not end with the log's reader.
    label_recordings(settings)


def run_search(argv: List[str]) -> int:
    from deepspeech_training.flags import recordings

    model, settings = recordings.search_settings(read_flags(argv, recordings.SEARCHING))
    from deepspeech_training.searching.job import search

    return 0 if search(model, settings) else 1


def run_scorer(argv: List[str]) -> None:
    flags = read_flags(argv, table.SCORING)
    from deepspeech_training.flags.wiring import scorer_settings
    from deepspeech_training.scorers.package import build_scorer

    build_scorer(*scorer_settings(flags))
