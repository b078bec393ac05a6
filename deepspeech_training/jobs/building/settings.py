"""What a build is asked to do, and where in its output folder everything goes."""

import os
from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.runtime.base.settings import FRACTION, Settings, setting


@dataclass(frozen=True)
class BuildOptions(Settings):
    """The flags that only `build` has."""

    GROUP = "The corpus"

    corpus_text: bool = setting(True, "give the scorer DATA/text.txt, if there is one", common=True)
    test_split: Optional[float] = setting(
        None, "fraction of the training clips to hold out, in place of --test_files", FRACTION, shown=0.0
    )
    data_changed: bool = setting(
        False, "the training clips have changed: train on them, from where the run in OUTPUT is"
    )
    compare_sound: bool = setting(True, "find dev and test speech among the training clips by its sound too")


class Output:
    """The paths in an output folder."""

    def __init__(self, folder: str) -> None:
        self.folder = os.path.realpath(folder)
        self.alphabet = self._path("alphabet.txt")
        self.log = self._path("build.log")
        self.checkpoints = self._path("checkpoints")
        self.summaries = self._path("summaries")
        self.scorer = self._path("lm.scorer")
        self.model = self._path("model")
        self.held_out_sets = self._path("sets")
        self.trained_on = self._path("sets", "trained-on.csv")
        self.sets_memory = self._path("work", "sets-memory")
        self.work = self._path("work")
        self.record = self._path("work", "finished.json")
        self.text_copies = self._path("work", "filtered-texts")
        self.untuned_scorer = self._path("work", "untuned.scorer")

    def reports(self, decoding: str) -> Tuple[str, str]:
        """The page and the JSON."""
        return self._path(f"test-{decoding}.html"), self._path(f"test-{decoding}.json")

    def _path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)
