"""The one writer of a run's folder: atomic saves, pruning, and never a change to anybody else's checkpoint."""

import contextlib
import itertools
import json
import logging
import os
import shutil
from dataclasses import replace
from typing import Callable, Iterator, List, Optional

import filelock

from deepspeech_training.checkpoints import names
from deepspeech_training.checkpoints.catalog import Catalog, Entry, read_entry
from deepspeech_training.checkpoints.identify import flag_values
from deepspeech_training.checkpoints.sidecar import RunState, Sidecar
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.spec import ModelSpec

log = logging.getLogger(__name__)

_FLAGS_HEADING = b"# Written by deepspeech_training. Give this file as --flagfile to repeat the run.\n"
# A checkpoint's files appear in this order and go in the reverse: without its index, none of them counts.
_SUFFIXES = (names.SIDECAR, names.DATA, names.INDEX)
_BYTES_PER_PARAMETER = 12  # a float32 weight and Adam's two moments
_OTHER_RUN = "Another run is writing to {}. Wait for it to end, or save this one in another folder."


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Hold a folder against other runs. The system releases the lock however the process ends."""
    with contextlib.ExitStack() as stack:
        try:
            folder.create()
            if not folder.is_remote:
                stack.enter_context(filelock.FileLock(os.path.join(folder.path, ".lock"), timeout=0))
        except filelock.Timeout as error:
            raise UserError(_OTHER_RUN.format(folder.path)) from error
        except NotImplementedError:
            log.warning("%s cannot be locked. A second run there is only noticed when it saves.", folder.path)
        except OSError as error:
            reason = error.strerror or error
            raise UserError(f"Cannot write to {folder.path}: {reason}. Save in another folder.") from error
        yield


class RunStore:
    """Use it inside `locked`."""

    writes = True

    def __init__(self, folder: Folder, spec: ModelSpec, run_id: str, max_to_keep: int, latest: Optional[Entry]) -> None:
        """Checkpoints newer than `latest`, the newest that would load, are torn and must not crowd out sound ones."""
        self.folder, self.spec, self._max_to_keep = folder, spec, max_to_keep
        self._remove_debris()
        catalog = Catalog(folder)
        run = catalog.of_run(run_id)
        self._saved = run[run.index(latest) :] if latest else run  # newest first
        self._others = {entry.name for entry in catalog.entries if entry not in self._saved}
        self._serial = catalog.newest.serial if catalog.newest else 0
        self._resumes_latest = latest is not None
        if self._saved:
            self._tidy()

    def record_beginning(self, state: RunState, write_variables: Callable[[str], None]) -> None:
        """Make the folder's newest state this command's, so that --resume after a kill does not take an earlier's."""
        newest = self._saved[0] if self._resumes_latest else None
        if newest and newest.sidecar and newest.sidecar.state != state:
            sidecar = replace(newest.sidecar, state=state)
            self.folder.write(newest.name + names.SIDECAR, sidecar.to_json())
            self._saved[0] = Entry(newest.name, sidecar)
        elif self._serial and not newest:
            self.save(names.LAST, state, write_variables)

    def newest_best(self, suits: Callable[[str], bool]) -> Optional[Entry]:
        """Among those whose `dev_sets` suits."""
        bests = (entry for entry in self._saved if entry.kind == names.BEST)
        return next((entry for entry in bests if entry.sidecar and suits(entry.sidecar.state.dev_sets)), None)

    @property
    def is_empty(self) -> bool:
        return not self._saved

    def _remove_debris(self) -> None:
        self.folder.remove_abandoned_staging()
        files = self.folder.names()
        for name in (file[: -len(names.SIDECAR)] for file in files if file.endswith(names.SIDECAR)):
            is_ours = name.startswith(tuple(f"{stem}-" for stem in names.STEMS.values()))
            if is_ours and name + names.INDEX not in files and read_entry(self.folder, name).sidecar:
                self._remove(name)

    def _remove(self, name: str) -> None:
        for suffix in reversed(_SUFFIXES):
            self.folder.remove(name + suffix)

    def check_free_space(self, keeps_best: bool, averages: bool = False) -> None:
        if self.folder.is_remote:
            return
        size = self.spec.geometry.parameter_count * (_BYTES_PER_PARAMETER + 4 * averages)
        free = shutil.disk_usage(self.folder.path).free
        # A new checkpoint is complete before an old one goes.
        needed, wanted = (max(1, kept + keeps_best + 1 - len(self._saved)) for kept in (1, self._max_to_keep))
        facts = f"{self.folder.path} has {free / 1e6:,.0f} MB free, and a checkpoint takes {size / 1e6:,.1f} MB."
        if free < needed * size:
            raise UserError(f"{facts} Training needs room for {needed}. Free some, or save on another disk.")
        if free < wanted * size:
            log.warning("%s The disk will fill before --max_to_keep %d is reached.", facts, self._max_to_keep)

    def write_encoder(self) -> None:
        """With it, the folder runs anywhere, with no download and no PyTorch."""
        features = self.spec.features
        if isinstance(features, EncoderFeatures) and self.folder.read(features.file_name) != features.encoder.graph:
            self.folder.write(features.file_name, features.encoder.graph)

    def write_companions(self, flag_lines: str) -> None:
        """flags.txt and alphabet.txt, for people and other tools; not where they would be taken for a source's."""
        beside = self.folder.read(names.ALPHABET_FILE)
        alphabet = b"" if self.spec.alphabet.bytes_mode else self.spec.alphabet.to_text().encode("utf-8")
        if self._others:
            if beside and beside != alphabet:
                path = self.folder.show(names.ALPHABET_FILE)
                log.info("%s is an earlier run's, and stays. This run's labels are in its .json files.", path)
            return
        present = self.folder.read(names.FLAGS_FILE)
        if present is None or present.startswith(_FLAGS_HEADING):
            model = flag_values(self.spec.geometry, self.spec.features)
            text = flag_lines + "".join(f"--{flag}={json.dumps(value)}\n" for flag, value in model.items())
            self.folder.write(names.FLAGS_FILE, _FLAGS_HEADING + text.encode("utf-8", "surrogateescape"))
        if alphabet and beside is None:
            self.folder.write(names.ALPHABET_FILE, alphabet)

    def _free_name(self, kind: str, step: int) -> str:
        files = self.folder.names()
        known = self._others | {entry.name for entry in self._saved}
        described = {file[: -len(names.INDEX)] for file in files if file.endswith(names.INDEX)} - known
        # Where there is no lock, as on object stores, this is how a second run shows.
        if any(name + names.SIDECAR in files for name in described):
            raise UserError(_OTHER_RUN.format(self.folder.path))
        taken = {file.split(".")[0] for file in files}
        plain = f"{names.STEMS[kind]}-{step}"
        choices = itertools.chain([plain], (f"{plain}_{number}" for number in itertools.count(2)))
        return next(name for name in choices if name not in taken)

    def save(self, kind: str, state: RunState, write_variables: Callable[[str], None]) -> str:
        """Save under a name that is free, so that nothing is ever overwritten. Returns the prefix."""
        return self._save(kind, Sidecar(self._serial + 1, self.spec, state), write_variables)

    def save_baseline(self, spec: ModelSpec, state: RunState, write_variables: Callable[[str], None]) -> str:
        """Make earlier weights the best. They count as the run's oldest checkpoint, so no resume starts from them."""
        if self.is_empty:
            return self._save(names.BEST, Sidecar(self._serial + 1, spec, state), write_variables)
        beaten = self.newest_best(state.dev_sets.__eq__)
        return self._save(names.BEST, Sidecar(0, spec, state), write_variables, beaten)

    def _save(
        self, kind: str, sidecar: Sidecar, write_variables: Callable[[str], None], replaced: Optional[Entry] = None
    ) -> str:
        name = self._free_name(kind, sidecar.state.step)
        try:
            with self.folder.staging() as staging:
                write_variables(os.path.join(staging, name))
                with open(os.path.join(staging, name + names.SIDECAR), "wb") as file:
                    file.write(sidecar.to_json())
                self.folder.publish(staging, [name + suffix for suffix in _SUFFIXES])
            self._serial = max(self._serial, sidecar.serial)
            self._saved.insert(0 if sidecar.serial else len(self._saved), Entry(name, sidecar))
            if replaced:
                self._remove(replaced.name)
                self._saved.remove(replaced)
            self._tidy()
        except OSError as error:
            safe = f"{self.folder.show(self._saved[0].name)} is safe. " if self._saved else ""
            raise UserError(
                f"Cannot save {self.folder.show(name)}: {error.strerror or error}\n"
                f"{safe}When there is room, run the same command with --resume."
            ) from error
        return self.folder.show(name)

    def _of_kind(self, kind: str) -> List[Entry]:
        """The best on other dev sets is left out, and so is never pruned."""
        dev_sets = [entry.sidecar and entry.sidecar.state.dev_sets for entry in self._saved]
        pairs = zip(self._saved, dev_sets)
        return [entry for entry, sets in pairs if entry.kind == kind and (kind == names.LAST or sets == dev_sets[0])]

    def best(self) -> Optional[Entry]:
        return next(iter(self._of_kind(names.BEST)), None)

    def _tidy(self) -> None:
        for kind, count in ((names.BEST, 1), (names.LAST, self._max_to_keep or len(self._saved))):
            entries = self._of_kind(kind)
            if entries:
                self._write_state_file(kind, [entry.name for entry in entries[:count]])
            for entry in entries[count:]:
                self._remove(entry.name)
                self._saved.remove(entry)

    def _write_state_file(self, kind: str, newest_first: List[str]) -> None:
        """For TensorFlow's tools. The paths are relative, so that the folder can move."""
        lines = [f'model_checkpoint_path: "{newest_first[0]}"']
        lines += [f'all_model_checkpoint_paths: "{name}"' for name in reversed(newest_first)]
        name, content = names.STATE_FILES[kind], "\n".join([*lines, ""]).encode("utf-8")
        present = self.folder.read(name)
        if present == content:
            return
        is_sources = present and any(f'{other}"'.encode() in present for other in self._others)
        if present and is_sources and self.folder.read(f"{name}.source") is None:
            self.folder.write(f"{name}.source", present)
        self.folder.write(name, content)


class NoStore(RunStore):
    """That of a worker other than the chief: it is empty, and has no folder."""

    writes = False

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self._saved, self._serial, self._resumes_latest = spec, [], 0, False
