"""Which checkpoints a folder holds, whose they are, and which is the best and the last. No TensorFlow."""

import logging
import re
from dataclasses import dataclass
from typing import List, Optional, Tuple

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.sidecar import DamagedCheckpoint, Sidecar, parse_sidecar
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.runtime.files import refuse_other_kind

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """One checkpoint of a folder, before its weights are read."""

    name: str  # the prefix of its files
    sidecar: Optional[Sidecar] = None  # only ours have one
    damage: str = ""  # why its sidecar cannot be read

    @property
    def kind(self) -> str:
        return names.kind_of(self.name)

    @property
    def step(self) -> int:
        return int(next(iter(re.findall(r"-(\d+)(?:_\d+)?$", self.name)), 0))


def read_entry(folder: Folder, name: str) -> Entry:
    content = folder.read(name + names.SIDECAR)
    if content is None:
        return Entry(name)
    try:
        refuse_other_kind(content, folder.show(name + names.SIDECAR), "a checkpoint's description")
    except UserError as error:
        return Entry(name, damage=str(error))
    try:
        return Entry(name, parse_sidecar(content, folder.show(name + names.SIDECAR)))
    except DamagedCheckpoint as error:
        return Entry(name, damage=str(error))


class Catalog:
    """The checkpoints of a folder, and the order in which to try them."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.files = folder.names()
        # The index is the last file to appear and the first to go, so it alone says that a checkpoint exists.
        indexes = [name for name in self.files if name.endswith(names.INDEX) and not name.startswith("._")]
        self.entries = [read_entry(folder, name[: -len(names.INDEX)]) for name in indexes]
        described = [(entry.sidecar, entry) for entry in self.entries if entry.sidecar]
        self._ours: List[Tuple[Sidecar, Entry]] = sorted(described, key=lambda pair: -pair[0].serial)
        self.newest: Optional[Sidecar] = self._ours[0][0] if self._ours else None
        self.damaged = [entry for entry in self.entries if entry.damage]

    @property
    def holds_run(self) -> bool:
        return bool(self._ours or self.damaged)

    def of_run(self, run_id: str) -> List[Entry]:
        """Newest first."""
        return [entry for sidecar, entry in self._ours if sidecar.state.run_id == run_id]

    def candidates(self, kind: str) -> List[Entry]:
        """The checkpoints to try for `best` or `last`, in turn. A run of ours hides the source that it began from."""
        if not self.holds_run:
            return self._foreign(kind)
        if self.newest is None:
            return [entry for entry in self.damaged if kind in (names.LAST, entry.kind)]
        state = self.newest.state
        run = self.of_run(state.run_id)
        damaged = [entry for entry in self.damaged if entry.step >= state.step or entry.kind == names.BEST == kind]
        if kind == names.LAST:
            return damaged + run
        # A best loss on other dev sets says nothing about the training since.
        comparable = [entry for entry in run if entry.sidecar and entry.sidecar.state.dev_sets == state.dev_sets]
        return [entry for entry in damaged + comparable if entry.kind == names.BEST]

    def _foreign(self, kind: str) -> List[Entry]:
        state_file = self.folder.read_hint(names.STATE_FILES[kind]).decode("utf-8", "replace")
        # The path is often on somebody else's disk; the file of that name here is the one meant.
        named = re.findall(r'(?<!_)model_checkpoint_path:\s*"(?:.*[/\\])?(.*)"', state_file)
        found = [entry for entry in self.entries if entry.kind == kind or entry.name in named]
        return sorted(found, key=lambda entry: (entry.name not in named, -entry.step))

    def data_without_index(self) -> List[str]:
        """Weights that have lost their index, other than what an interrupted save of ours leaves."""
        prefixes = [name[: -len(names.DATA)] for name in self.files if name.endswith(names.DATA)]
        return [name for name in prefixes if not {name + names.INDEX, name + names.SIDECAR} & set(self.files)]
