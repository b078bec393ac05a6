"""Train, dev and test sets that share no speaker."""

import hashlib
import logging
from collections import Counter
from dataclasses import dataclass
from typing import Dict, Optional, Sequence

from deepspeech_training.data.importers.pipeline import Importer, Row
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shares:
    """The fractions of the clips to hold out."""

    dev: float = 0.0
    test: float = 0.0

    def __post_init__(self) -> None:
        if not (self.dev >= 0 and self.test >= 0 and self.dev + self.test < 1):
            raise UserError("--dev_fraction and --test_fraction must be 0 or more, and add up to less than 1.")


def assign_groups(groups: Sequence[str], shares: Shares) -> Optional[Dict[str, str]]:
    """The set of each group, given the group of each clip; None where there are too few to fill every set."""
    sizes = Counter(groups)
    wanted = {name: share * len(groups) for name, share in (("test", shares.test), ("dev", shares.dev)) if share}
    if len(sizes) <= len(wanted):
        return None
    # The order of the hashes owes nothing to the order of the files, and a new speaker does not reshuffle it.
    free = sorted(sizes, key=lambda group: hashlib.sha256(group.encode()).digest())
    assignment = dict.fromkeys(free, "train")
    for filled, (name, size) in enumerate(wanted.items()):
        spare = len(free) - (len(wanted) - filled)  # each later set, training too, needs one group
        chosen: list = []
        total = 0
        for group in free:
            if len(chosen) < spare and abs(total + sizes[group] - size) < abs(total - size):
                chosen.append(group)
                total += sizes[group]
        assignment.update(dict.fromkeys(chosen or [min(free, key=sizes.__getitem__)], name))
        free = [group for group in free if assignment[group] == "train"]
    return assignment


def write_splits(importer: Importer, rows: Sequence[Row], shares: Shares) -> None:
    """Write NAME.csv with every row and, as `shares` asks, NAME-train.csv, NAME-dev.csv and NAME-test.csv."""
    importer.write(f"{importer.name}.csv", rows, with_speakers=True)
    if not rows:
        return
    groups = [row.speaker for row in rows]
    assignment = assign_groups(groups, shares) if shares != Shares() else {}
    if assignment is None:
        groups = [row.recording for row in rows]
        assignment = assign_groups(groups, shares)
        log.warning(
            "There are too few speakers to hold some out, so recordings are held out instead. Dev and test have "
            "voices that training hears, and will flatter the model."
            if assignment
            else "There are too few recordings to hold some out, so there are no dev and test sets."
        )
    for name in ("train", "dev", "test"):
        members = [row for row, group in zip(rows, groups) if assignment and assignment[group] == name]
        manifest = f"{importer.name}-{name}.csv"
        if members:
            importer.write(manifest, members, with_speakers=True)
        elif (importer.folder / manifest).exists():
            log.warning(
                "%s is from an earlier split, and may share speakers with this one.", importer.folder / manifest
            )
