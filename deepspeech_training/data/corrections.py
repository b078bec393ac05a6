"""A manifest that a command writes again and again, without undoing what the user has done to it in between."""

import json
import logging
import os
from pathlib import Path
from typing import Dict, List, Mapping, Sequence, Set, Tuple

from deepspeech_training.data.manifests import write_csv
from deepspeech_training.data.report import counted
from deepspeech_training.data.tables import read_table
from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import keeping_earlier, replacing
from deepspeech_training.runtime.files import decode_text

log = logging.getLogger(__name__)

Cells = Mapping[str, str]  # a row, by column


class CorrectedManifest:
    """The CSV at `path`, with the rows that the user has `corrected` or added, and the clips that they have `removed`.

    The file `record` holds the `editable` cells as the command wrote them. The other columns do not count, since a
    spreadsheet changes numbers merely by saving them.
    """

    def __init__(self, path: Path, record: Path, columns: Sequence[str], editable: Sequence[str]) -> None:
        self.path, self._record, self._columns, self._editable = path, record, columns, editable
        self.corrected: List[Cells] = []
        self.removed: Set[str] = set()
        self._recordings: Set[str] = set()
        if path.exists():
            rows, (written, removed) = self._read_rows(), self._read_record()
            self._recordings = {row.get("recording", "") for row in rows}
            for row in rows:
                name = row["wav_filename"]
                if not written.get(name) or not self._edits(row).items() <= written[name].items():
                    self.corrected.append(row)
            self.removed = (removed | set(written)) - {row["wav_filename"] for row in rows}

    def _edits(self, row: Cells) -> Dict[str, str]:
        """Less the quote that keeps a cell from being a formula, which a spreadsheet may take off."""
        return {name: row[name].strip().lstrip("'") for name in self._editable if name in row}

    def _read_rows(self) -> List[Cells]:
        path = str(self.path)
        table, malformed, _ = read_table(decode_text(self.path.read_bytes(), path), path, self._columns)
        if malformed or "transcript" not in table:
            line, _, reason = malformed[0] if malformed else (1, "", "there is no transcript column")
            raise UserError(f"{path}:{line}: {reason}. Mend that, so that your corrections can be kept.")
        return list(table.assign(wav_filename=table["audio"].map(str.strip)).to_dict("records"))

    def _read_record(self) -> Tuple[Dict[str, Dict[str, str]], Set[str]]:
        """The rows that were written, with no cells for those that were the user's, and the clips that are removed."""
        try:
            stored = json.loads(self._record.read_bytes())
            return {name: dict(cells) for name, cells in stored["written"].items()}, set(stored["removed"])
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            log.warning("%s is missing or damaged, so every row of %s counts as yours.", self._record, self.path.name)
            return {}, set()

    def write(self, rows: Sequence[Cells]) -> None:
        """These rows and the user's, in order of their names. An earlier manifest that differs is kept too."""
        written = {row["wav_filename"]: self._edits(row) for row in rows}
        written.update({row["wav_filename"]: {} for row in self.corrected})
        cells = sorted([row.get(column, "") for column in self._columns] for row in (*rows, *self.corrected))
        with replacing(str(self._record)) as record, keeping_earlier(self.path) as new:
            record.write(json.dumps({"written": written, "removed": sorted(self.removed)}).encode("ascii"))
            record.flush()  # A full disk must show before the manifest is replaced.
            write_csv(new, cells, self._columns, errors="backslashreplace")

    def warn_of_other_sources(self, source: str) -> None:
        """Whoever gives one recording after another expects the manifest to grow."""
        root = Path(os.path.abspath(source))
        listed = self._recordings - {row.get("recording", "") for row in self.corrected}
        others = [path for path in sorted(listed) if root not in (Path(path), *Path(path).parents)]
        others = list(filter(os.path.isfile, others))  # The rest have been moved, most likely to this source.
        if others:
            log.warning(
                "%s no longer lists %s outside this SOURCE, such as %s. To have them all, give a folder that holds "
                "them all, or give each SOURCE a TARGET of its own.",
                *(self.path.name, counted(len(others), "recording"), others[0]),
            )
