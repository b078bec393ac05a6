"""What a build has finished, and from which inputs, so that a later call repeats only what is missing or stale."""

import json
import logging
import os
from pathlib import Path
from typing import Any, Callable, Dict, NamedTuple, Sequence

from deepspeech_training.io.cautions import collected_cautions, warn_again
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import file_digest, set_aside, write_file

log = logging.getLogger(__name__)

_VERSION = 2


class Finished(NamedTuple):
    """What a stage made: its files, and any values that JSON can hold."""

    files: Sequence[str]
    values: Any = None


class Record:
    """The stages of one output folder. A stage is noted only once its files are whole."""

    def __init__(self, path: str, folder: str) -> None:
        self._path = path
        self._folder = folder
        self._stages: Dict[str, Dict[str, Any]] = {}
        try:
            with open(path, encoding="utf-8") as file:
                stored = json.load(file)
            self._stages = {
                name: {
                    "inputs": stage["inputs"],
                    "files": dict(stage["files"]),
                    "values": stage["values"],
                    "cautions": list(stage.get("cautions", ())),  # which version 1 lacks
                }
                for name, stage in stored["stages"].items()
            }
        except FileNotFoundError:
            pass
        except (ValueError, LookupError, TypeError, AttributeError):
            log.warning("%s is damaged, so every stage but the training is done again.", path)

    def _name(self, path: str) -> str:
        path = os.path.abspath(path)
        is_on_its_drive = Path(path).drive == Path(os.path.abspath(self._folder)).drive
        return os.path.relpath(path, self._folder) if is_on_its_drive else path

    def inputs_of(self, stage: str) -> str:
        """Their digest when it was last finished, or else an empty text."""
        return str(self._stages.get(stage, {}).get("inputs", ""))

    def values_of(self, stage: str) -> Any:
        return self._stages.get(stage, {}).get("values")

    def note(self, stage: str, inputs: str, finished: Finished, cautions: Sequence[str] = ()) -> None:
        files = {self._name(path): file_digest(path) for path in finished.files}
        self._stages[stage] = {"inputs": inputs, "files": files, "values": finished.values, "cautions": cautions}
        self._save()

    def repeat_cautions(self, stage: str) -> None:
        """A stage's warnings hold for as long as its files are used, and later reports must have them too."""
        warn_again(self._stages.get(stage, {}).get("cautions", ()))

    def _save(self) -> None:
        write_file(self._path, json.dumps({"version": _VERSION, "stages": self._stages}, indent=1).encode("ascii"))

    def once(self, stage: str, inputs: str, work: Callable[[], Finished]) -> Finished:
        """Do the work, unless it was done from these very inputs and its files are still there."""
        if self.inputs_of(stage) == inputs:
            files = [os.path.normpath(os.path.join(self._folder, name)) for name in self._stages[stage]["files"]]
            if all(map(os.path.isfile, files)):
                log.info("Done already: %s.", stage, extra=HEADLINE)
                self.repeat_cautions(stage)
                return Finished(files, self._stages[stage]["values"])
        if stage in self._stages:
            self._stages[stage]["inputs"] = ""  # An interruption may leave some of its files old and some new.
            self._save()
        log.info("Next: %s.", stage, extra=HEADLINE)
        with collected_cautions() as cautions:
            earlier = len(cautions)
            finished = work()
        self.note(stage, inputs, finished, cautions[earlier:])
        return finished

    def is_the_users(self, path: str) -> bool:
        """Whether there is a file that no stage wrote, or that was changed since."""
        written = [stage["files"].get(self._name(path)) for stage in self._stages.values()]
        return os.path.isfile(path) and file_digest(path) not in written

    def set_aside_if_the_users(self, path: str) -> None:
        if self.is_the_users(path):
            set_aside(path, "was changed, or `build` did not write it")
