"""The settings of every stage of a build, and what a finished one gives back."""

import re
from dataclasses import dataclass, replace
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.corpus.finding import CorpusFiles
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.jobs.building.settings import BuildOptions, Output
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.training.settings import TrainSettings

WITHOUT_SCORER = "without-scorer"
WITH_SCORER = "with-scorer"
WITH_CLOSED_SCORER = "with-closed-scorer"
IN_CONDITIONS = "with-scorer-in-conditions"


@dataclass(frozen=True)
class Build:
    """All the settings of `build`. `corpus` has the user's files, and `on_sets` gives the stages those to use."""

    corpus: CorpusFiles
    output: Output
    fractions: Dict[str, Optional[float]]  # to hold out for dev and test, where the user has given one
    model: ModelSource  # If its request has no alphabet, one is written.
    train: TrainSettings
    scorer: ScorerSettings
    search: TuningSettings
    test: EvaluationSettings  # with the scorer
    client_decoder: DecoderSettings
    export: ExportSettings
    options: BuildOptions

    def on_sets(self, files: Mapping[str, Tuple[str, ...]]) -> "Build":
        data = replace(self.train.data, train_files=files["train"], dev_files=files["dev"])
        # `train --flagfile` with the run's flags.txt gets these sets too.
        lines = [
            line for line in self.train.flag_lines.splitlines(True) if not re.match(r"--(train|dev|test)_files=", line)
        ]
        lines += [f'--{name}_files="{",".join(paths)}"\n' for name, paths in files.items()]
        return replace(
            self,
            train=replace(self.train, data=data, flag_lines="".join(lines)),
            scorer=replace(self.scorer, text=(*files["train"], *self.texts), dev_files=files["dev"]),
            test=replace(self.test, test_files=files["test"]),
        )

    @property
    def texts(self) -> Tuple[str, ...]:
        """The scorer's, other than the training transcripts."""
        return tuple(path for path in self.scorer.text if path not in self.train.data.train_files)

    @property
    def tests(self) -> Dict[str, EvaluationSettings]:
        """Each that a build may run, by the name of its reports."""
        no_scorer = replace(self.test.decoder, scorer_path="", hot_words=(), vocabulary="auto")
        return {
            WITHOUT_SCORER: replace(self.test, decoder=no_scorer),
            WITH_SCORER: self.test,
            WITH_CLOSED_SCORER: replace(self.test, decoder=self.client_decoder),
            IN_CONDITIONS: replace(self.test, augment=self.train.data.dev_augment),
        }


class Figures(NamedTuple):
    """The result of one test set with one way of decoding."""

    test_set: str
    decoding: str  # without-scorer, with-scorer, with-closed-scorer or with-scorer-in-conditions
    wer: float  # It may be over 1.
    cer: float
    unknown_share: Optional[float]  # of the words, outside the scorer's vocabulary
    report: str  # the HTML file's path
    model_labelled: int = 0  # clips
    scope: Sequence[str] = ()  # lines on what the figures hold for: their intervals, the speakers, what flatters them
    verdict: Sequence[str] = ()  # the two sentences that the report opens with
    wer_without_marks: Optional[float] = None  # with --ignore_marks
    cer_without_marks: Optional[float] = None


@dataclass(frozen=True)
class BuildResult:
    """Where a build's results are, and how good. It is the same whether they were made now or found done."""

    folder: str
    checkpoints: str
    scorer: str
    exported: List[str]
    figures: List[Figures]
    state: RunState
    scorer_suits_stock_clients: bool = True
    package: str = ""  # the name under which it is imported, if one was exported
    is_on_encoder: bool = False
