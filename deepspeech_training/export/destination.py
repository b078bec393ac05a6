"""The export folder, with a record of what exports wrote there, so that nothing else is ever replaced or removed."""

import json
import logging
import os
from typing import Dict, List, Mapping

from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import absolute, copy_file, file_digest, remove, set_aside
from deepspeech_training.runtime.base.files import exists, is_folder, join
from deepspeech_training.runtime.exports import RECORD

log = logging.getLogger(__name__)

ARCHIVE = "../*.zip"  # the record's name for the zip beside the folder, whatever the folder is called by now


class Destination:
    """An export folder, and the zip beside it."""

    def __init__(self, directory: str) -> None:
        self.folder = Folder(directory)
        self.archive_path = absolute(directory).rstrip("/") + ".zip"

    def path(self, name: str) -> str:
        return self.archive_path if name == ARCHIVE else join(self.folder.path, name)

    def _written_before(self) -> Dict[str, str]:
        """The digests of the files that are still as an export wrote them."""
        try:
            record = dict(json.loads(self.folder.read(RECORD) or "{}"))
        except (ValueError, TypeError):
            log.warning("%s is damaged, so no file there counts as an earlier export's.", self.path(RECORD))
            return {}
        paths = {name: self.path(name) for name in [*self.folder.names(), ARCHIVE] if name in record}
        files = (name for name, path in paths.items() if exists(path) and not is_folder(path))
        return {name: record[name] for name in files if file_digest(paths[name]) == record[name]}

    def publish(self, sources: Mapping[str, str], staging: str, remove_earlier: bool) -> List[str]:
        """Give each name the content of its source file. Staged files are moved, and others copied."""
        record = self._written_before()
        earlier = [name for name in record if name not in sources]
        try:
            for name, source in sources.items():
                path, digest = self.path(name), file_digest(source)
                if name not in record and exists(path):
                    if file_digest(path) == digest:
                        continue  # and it stays the user's, as a scorer that was in the folder already must
                    set_aside(path, "was edited, or no export of ours wrote it")
                if source == os.path.join(staging, name):
                    self.folder.publish(staging, [name])
                else:
                    copy_file(source, path)
                record[name] = digest
            for name in earlier if remove_earlier else ():
                remove(self.path(name))
                del record[name]
        finally:
            self.folder.write(RECORD, json.dumps(record, indent=1).encode("utf-8"))
        listed = ", ".join(os.path.basename(self.path(name)) for name in earlier)
        if earlier and remove_earlier:
            log.info("Removed, from an earlier export: %s", listed)
        elif earlier:
            log.info("Left from an earlier export, which --remove_export would remove: %s", listed)
        elif remove_earlier:
            log.info("--remove_export found no other file of an earlier export; it removes nothing else.")
        return [self.path(name) for name in sources]
