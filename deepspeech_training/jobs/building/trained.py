"""The speech that some weights have been trained on, in every round and in their source's run. No test may have it."""

import json
import logging
from typing import Dict, Iterator, List, Sequence

from deepspeech_training.checkpoints.catalog import Catalog
from deepspeech_training.checkpoints.identify import read_flags_evidence
from deepspeech_training.corpus.clips import AudioSource, ClipSet
from deepspeech_training.corpus.manifests import read_manifest
from deepspeech_training.corpus.measure import measure
from deepspeech_training.corpus.spans import Span
from deepspeech_training.corpus.speech import Speech
from deepspeech_training.errors import UserError
from deepspeech_training.io.folder import Folder
from deepspeech_training.io.storage import absolute
from deepspeech_training.runtime.base.settings import split_list

log = logging.getLogger(__name__)

_FILE = "trained-speech.json"  # beside the checkpoints, so that it goes where they go
_VERSION = 1


class TrainedSpeech:
    """Clips, each with its spans."""

    def __init__(self) -> None:
        self._spans: Dict[AudioSource, List[Span]] = {}

    def __bool__(self) -> bool:
        return bool(self._spans)

    @property
    def spans(self) -> Iterator[Span]:
        return (span for spans in self._spans.values() for span in spans)

    @property
    def clips(self) -> ClipSet:
        columns = {name: [getattr(source, name) for source in self._spans] for name in AudioSource._fields}
        return ClipSet("the clips that were trained on", **columns)

    def _add(self, source: AudioSource, spans: Sequence[Span]) -> None:
        self._spans[source] = list(dict.fromkeys([*self._spans.get(source, ()), *spans]))

    def add(self, clips: ClipSet, speech: Speech) -> None:
        for index, spans in enumerate(speech.spans(clips)):
            self._add(clips.source(index), spans)

    def add_run(self, folder: Folder) -> None:
        """A run of `train`, or of an earlier release, has no such record. Its flags name its manifests."""
        if not Catalog(folder).holds_run:
            return
        try:
            content = folder.read(_FILE)
            if content is None:
                return self._add_from_flags(folder)
            for source, spans in json.loads(content)["clips"]:
                self._add(AudioSource(*source), [Span(*span) for span in spans])
        except (UserError, ValueError, LookupError, TypeError):
            log.warning(
                "It is not known what %s was trained on. Make sure that dev and test have none of it.", folder.path
            )

    def _add_from_flags(self, folder: Folder) -> None:
        values = read_flags_evidence(folder).values
        paths = [absolute(path) for path in split_list(values["train_files"].strip('"'))]
        speech = Speech(paths)
        for path in paths:
            self.add(measure(read_manifest(path)[0])[0], speech)

    def save(self, folder: Folder) -> None:
        content = json.dumps({"version": _VERSION, "clips": list(self._spans.items())}).encode("ascii")
        if folder.read(_FILE) != content:
            folder.create()
            folder.write(_FILE, content)
