"""Making the dev or the test set that a corpus lacks, out of its training set, by the importers' rule."""

import logging
import posixpath
import re
from dataclasses import dataclass
from typing import Dict, List, Optional, Tuple

import numpy as np

from deepspeech_training.data.clips import ClipSet
from deepspeech_training.data.importers.pipeline import Shares, assign_groups
from deepspeech_training.data.manifests import write_manifest
from deepspeech_training.data.prepare import fit_to_hold_out, read_clips, shares_no_audio
from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.1
_ENOUGH_CLIPS = 2000  # More would make a figure little surer, and tuning slow.
_WRITTEN_AS = {".sdb": ".sdb", ".tar": ".sdb", ".json": ".jsonl", ".jsonl": ".jsonl"}


def _written_as(source: str) -> str:
    """Audio is copied only out of an SDB or a tar."""
    return _WRITTEN_AS.get(posixpath.splitext(source)[1].lower(), ".csv")


@dataclass(frozen=True)
class HoldOut:
    """The sets to take out of `sources`, each with its fraction of the clips or else None, and where they go."""

    sources: Tuple[str, ...]
    fractions: Dict[str, Optional[float]]
    folder: str

    @property
    def sets(self) -> Dict[str, Tuple[str, ...]]:
        """The manifests that are written. What is left of each source has its own, so that it can have a weight."""
        extension = max(map(_written_as, self.sources), key=[".csv", ".jsonl", ".sdb"].index)
        names = {name: [name + extension] for name in ("train", *self.fractions)}
        if len(self.sources) > 1:
            names["train"] = [_name_of_rest(number, source) for number, source in enumerate(self.sources, 1)]
        return {name: tuple(posixpath.join(self.folder, file) for file in files) for name, files in names.items()}

    @property
    def manifests(self) -> Dict[str, str]:
        """Each set as its flag takes it, with commas between its files."""
        return {name: ",".join(paths) for name, paths in self.sets.items()}


def _name_of_rest(number: int, source: str) -> str:
    stem = posixpath.splitext(posixpath.basename(source))[0]
    return "-".join(["train", str(number), *re.findall(r"\w+", stem)]) + _written_as(source)


def _wanted(request: HoldOut) -> str:
    return " and a ".join(f"{name} set" for name in request.fractions)


def _assign(clips: ClipSet, request: HoldOut) -> List[str]:
    """The name of each clip's set."""
    usual = min(_USUAL_SHARE, _ENOUGH_CLIPS / len(clips))
    fractions = {name: fraction or usual for name, fraction in request.fractions.items()}
    if sum(fractions.values()) >= 1:
        raise UserError("--dev_split and --test_split leave nothing to train on. Give smaller fractions.")
    groups = list(clips.columns["speaker"])
    assignment = assign_groups(groups, Shares(**fractions))
    if assignment is None:
        groups = [str(checksum) for checksum in clips.columns["checksum"]]  # so that copies stay together
        assignment = assign_groups(groups, Shares(**fractions))
        if assignment is None:
            flags = " and ".join(f"--{name}_files" for name in fractions)
            raise UserError(f"{clips.name} has too few different clips to hold a {_wanted(request)} out. Give {flags}.")
        log.warning(
            "%s names too few speakers to hold some out, so clips are held out instead. They have voices that "
            "training hears, and will flatter the model.",
            clips.name,
        )
    return [assignment[group] for group in groups]


def write_held_out_sets(request: HoldOut) -> None:
    parts = [read_clips([source], labelled=True) for source in request.sources]
    clips = ClipSet.concatenate(",".join(request.sources), parts)
    fit = fit_to_hold_out(clips)
    names = np.full(len(clips), "train", object)
    names[fit] = _assign(clips.select(fit), request)
    for name in request.fractions:
        write_manifest(request.sets[name][0], clips.select(names == name).shortest_first())
    is_left = (names == "train") & (fit | shares_no_audio(clips, names != "train"))
    ends = np.cumsum([len(part) for part in parts])
    for path, part, mask in zip(request.sets["train"], parts, np.split(is_left, ends)):
        write_manifest(path, part.select(mask))
    log.info(
        "Held a %s out of %s. The manifests are in %s.", _wanted(request), clips.name, request.folder, extra=HEADLINE
    )
