"""Results that are kept as they come, so that a run that is stopped at any moment loses one batch at most."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Mapping

from deepspeech_training.io.storage import naming_full_disk


class Journal:
    """A dictionary of JSON values in a file that only grows. A line that was cut short is passed over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.entries: Dict[str, Any] = {}
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    self.entries.update(json.loads(line))

    def add(self, entries: Mapping[str, Any]) -> None:
        self.entries.update(entries)
        with naming_full_disk(str(self._path)), self._path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entries))  # The break comes first, to end any line that was cut short.
