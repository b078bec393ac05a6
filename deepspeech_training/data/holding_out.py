"""Making the dev or the test set that a corpus lacks, out of its training set, by the importers' rule."""

import logging
import posixpath
from dataclasses import dataclass
from typing import Dict, Optional, Tuple

from deepspeech_training.data.importers.pipeline import Shares, assign_groups
from deepspeech_training.data.manifests import write_manifest
from deepspeech_training.data.prepare import read_clips
from deepspeech_training.errors import UserError

log = logging.getLogger(__name__)

_USUAL_SHARE = 0.1
_ENOUGH_CLIPS = 2000  # More would make a figure little surer, and tuning slow.
_WRITTEN_AS = {".sdb": ".sdb", ".tar": ".sdb", ".json": ".jsonl", ".jsonl": ".jsonl"}


@dataclass(frozen=True)
class HoldOut:
    """The sets to take out of `sources`, each with its fraction of the clips or else None, and where they go."""

    sources: Tuple[str, ...]
    fractions: Dict[str, Optional[float]]
    folder: str

    @property
    def manifests(self) -> Dict[str, str]:
        """Those that are written, with what is left for training. Audio is copied only out of an SDB or a tar."""
        forms = {_WRITTEN_AS.get(posixpath.splitext(path)[1].lower(), ".csv") for path in self.sources}
        extension = max(forms, key=[".csv", ".jsonl", ".sdb"].index)
        return {name: posixpath.join(self.folder, name + extension) for name in ("train", *self.fractions)}


def write_held_out_sets(request: HoldOut) -> None:
    clips = read_clips(request.sources, labelled=True)
    usual = min(_USUAL_SHARE, _ENOUGH_CLIPS / len(clips))
    fractions = {name: fraction or usual for name, fraction in request.fractions.items()}
    wanted = " and a ".join(f"{name} set" for name in fractions)
    if sum(fractions.values()) >= 1:
        raise UserError("--dev_split and --test_split leave nothing to train on. Give smaller fractions.")
    groups = list(clips.columns["speaker"])
    assignment = assign_groups(groups, Shares(**fractions))
    if assignment is None:
        groups = [str(checksum) for checksum in clips.columns["checksum"]]  # so that copies stay together
        assignment = assign_groups(groups, Shares(**fractions))
        if assignment is None:
            flags = " and ".join(f"--{name}_files" for name in fractions)
            raise UserError(f"{clips.name} has too few different clips to hold a {wanted} out. Give {flags}.")
        log.warning(
            "%s names too few speakers to hold some out, so clips are held out instead. They have voices that "
            "training hears, and will flatter the model.",
            clips.name,
        )
    for name, path in request.manifests.items():
        write_manifest(path, clips.select([assignment[group] == name for group in groups]))
    log.info("Held a %s out of %s. The manifests are in %s.", wanted, clips.name, request.folder)
