"""A build's tests. They differ in their decoders, so each set gets only one forward pass."""

import os
from dataclasses import replace
from typing import List, Optional

from deepspeech_training.backends.interfaces import MeasurableModel
from deepspeech_training.evaluation.analysis import analyse
from deepspeech_training.evaluation.evaluation import Evaluation, KeptOutputs
from deepspeech_training.evaluation.report import scope_lines
from deepspeech_training.evaluation.results import SetResult
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.evaluation.verdict import verdict
from deepspeech_training.io.storage import digest
from deepspeech_training.jobs.building.checks import CheckedSets
from deepspeech_training.jobs.building.plan import Build, Figures
from deepspeech_training.jobs.building.record import Finished, Record
from deepspeech_training.loading import ModelSource, open_network
from deepspeech_training.runtime.model import Closable
from deepspeech_training.voices import TrainingSpeech


def _figures(results: List[SetResult], decoding: str, page: str) -> List[Figures]:
    sentences = list(verdict(results))
    return [
        Figures(
            test_set=each.name,
            decoding=decoding,
            wer=each.errors.wer,
            cer=each.errors.cer,
            unknown_share=each.unknown_words.share if each.unknown_words else None,
            report=page,
            model_labelled=each.model_labelled,
            scope=list(scope_lines(each, analyse(each))),
            verdict=sentences,
            wer_without_marks=each.errors_without_marks.wer if each.errors_without_marks else None,
            cer_without_marks=each.errors_without_marks.cer if each.errors_without_marks else None,
        )
        for each in results
    ]


class BuildTests(Closable):
    """The model is opened only if a test is left to run. `training` stands in if its checkpoint records none."""

    def __init__(
        self, build: Build, record: Record, model: ModelSource, sets: CheckedSets, training: TrainingSpeech
    ) -> None:
        self._build, self._record, self._model, self._sets, self._training = build, record, model, sets, training
        self._network: Optional[MeasurableModel] = None
        self._kept: KeptOutputs = {}

    def run(self, decoding: str, *inputs: str) -> List[Figures]:
        page, clips = self._build.output.reports(decoding)
        test = replace(self._build.tests[decoding], html_file=page, output_file=clips)

        def work() -> Finished:
            return Finished([page, clips], _figures(self._evaluate(test), decoding, page))

        identity = digest(inputs, self._sets.test, self._sets.overlaps, replace(test, show_progress=True))
        rows = self._record.once(f"the test {decoding.replace('-', ' ')}", identity, work).values
        return [Figures(*row) for row in rows]

    def remove_earlier_reports(self, decoding: str) -> None:
        for path in self._build.output.reports(decoding):
            if os.path.isfile(path) and not self._record.is_the_users(path):
                os.remove(path)

    def _evaluate(self, test: EvaluationSettings) -> List[SetResult]:
        network = self._network = self._network or open_network(self._model)
        if not network.training.digests:
            network.training = self._training
        evaluation = Evaluation(network, test)
        evaluation.overlaps = self._sets.overlaps
        return evaluation.run_on(network, self._kept)

    def close(self) -> None:
        if self._network:
            self._network.close()
