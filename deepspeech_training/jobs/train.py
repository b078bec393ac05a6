"""The whole job: train, test, export, transcribe one file; each if asked for, and all checked before the first."""

import contextlib
import logging
from dataclasses import dataclass, field, replace
from typing import List, Optional

import numpy as np

from deepspeech_training.backends.compute import Compute, ComputeSettings, choose_compute, imagine_compute
from deepspeech_training.backends.exports import is_export
from deepspeech_training.checkpoints.sidecar import RunState
from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.cluster.team import Team
from deepspeech_training.corpus.prepare import warn_of_shared_clips
from deepspeech_training.corpus.tars import shards
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.evaluation import Evaluation
from deepspeech_training.evaluation.overlap import find_overlap
from deepspeech_training.evaluation.results import SetResult
from deepspeech_training.evaluation.settings import EvaluationSettings
from deepspeech_training.export.settings import ExportSettings
from deepspeech_training.feeding.loader import automatic_workers
from deepspeech_training.io.cautions import collected_cautions
from deepspeech_training.io.storage import check_destinations, replacing
from deepspeech_training.jobs.transcribe import OneShot, measure_audio
from deepspeech_training.loading import ModelSource, network_on, open_network
from deepspeech_training.network import INPUT_WIDTH
from deepspeech_training.runtime.base.files import file_stamp
from deepspeech_training.spec import ModelRequest
from deepspeech_training.teachers.encoder import with_pretrained
from deepspeech_training.training.history import Callback, Epoch, History
from deepspeech_training.training.settings import StepSettings, TrainSettings
from deepspeech_training.transcription.settings import OneShotSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """The stages to run, each if it has settings, and the model that they share."""

    train: Optional[TrainSettings] = None
    test: Optional[EvaluationSettings] = None
    export: Optional[ExportSettings] = None
    later_export: Optional[ExportSettings] = None  # the caller's, which an encoder must suit before it is trained on
    checkpoint: str = ""  # what to test and export if there is no training; otherwise it is this run's weights
    load_evaluate: str = "auto"  # or best, last
    model: ModelRequest = ModelRequest()
    compute: ComputeSettings = ComputeSettings()
    one_shot: Optional[OneShotSettings] = None
    cluster: Optional[ClusterSettings] = None  # for training; the chief does the rest alone

    @property
    def source(self) -> ModelSource:
        return ModelSource(self.checkpoint, self.load_evaluate, self.model, self.compute)

    def __post_init__(self) -> None:
        object.__setattr__(self, "load_evaluate", self.source.which)  # which has been checked


@dataclass(frozen=True)
class JobResult:
    """What a job did. A stage that was not asked for leaves its field empty."""

    state: Optional[RunState] = None  # of the training run: its step, its epoch, its best dev loss
    tests: List[SetResult] = field(default_factory=list)
    exported: List[str] = field(default_factory=list)  # paths
    transcript: Optional[str] = None  # of --one_shot_infer
    history: List[Epoch] = field(default_factory=list)  # the epochs that this call finished


def _check_paths(job: Job) -> None:
    """What can be told without TensorFlow, whose import takes seconds."""
    data = job.train.data if job.train else None
    inputs = {f"{name}_files": getattr(data, f"{name}_files") for name in ("train", "dev", "metrics") if data}
    inputs["test_files"] = job.test.test_files if job.test else ()
    for flag, paths in inputs.items():
        for path in shards(paths):
            try:
                file_stamp(path)
            except OSError as error:
                raise UserError(f"Cannot read --{flag} {path}: {error.strerror or 'there is no such file'}.") from error
    if job.train and job.load_evaluate == "best" and not (job.train.data.dev_files or job.train.data.dev_split):
        raise UserError("--load_evaluate best needs --dev_files to choose the best by. Give some, or leave it out.")
    if job.test:
        outputs = (job.test.output_file, "--test_output_file"), (job.test.html_file, "--test_html_file")
        others = job.checkpoint, job.test.decoder.scorer_path, job.one_shot.audio if job.one_shot else ""
        check_destinations(outputs, [*others, *(path for paths in inputs.values() for path in shards(paths))])
    if job.one_shot:
        measure_audio(job.one_shot.audio)


def run_job(job: Job, callback: Optional[Callback] = None) -> JobResult:
    if job.train and job.cluster and job.cluster.rank:
        job = replace(job, test=None, export=None, one_shot=None)
    _check_paths(job)
    with collected_cautions(), contextlib.ExitStack() as training:  # from the start, for the test's report
        if not job.train and (is_export(job.checkpoint) or not job.export):
            return _run_on_network(job)
        team = training.enter_context(Team(job.cluster).joined()) if job.train and job.cluster else None
        return _run_stages(job, choose_compute(job.compute), team, training, History(callback))


def _run_on_network(job: Job) -> JobResult:
    exported: List[str] = []
    if job.export:
        from deepspeech_training.export.exporter import export_again  # It imports onnx.

        exported = export_again(job.checkpoint, job.export)
        if not (job.test or job.one_shot):
            return JobResult(exported=exported)
    with open_network(job.source) as network:
        one_shot = OneShot(network.alphabet, job.one_shot) if job.one_shot else None
        tests = Evaluation(network, job.test).run_on(network) if job.test else []
        return JobResult(tests=tests, exported=exported, transcript=one_shot.run(network) if one_shot else None)


def _with_loader_for(compute: Compute, settings: TrainSettings) -> TrainSettings:
    loader = settings.data.loader
    workers = loader.workers or automatic_workers(on_gpu=bool(compute.hardware.gpus))
    return replace(settings, data=replace(settings.data, loader=replace(loader, workers=workers)))


def _run_stages(
    job: Job, compute: Compute, team: Optional[Team], training: contextlib.ExitStack, history: History
) -> JobResult:
    """`training` is closed before the test, which lets the other workers go."""
    # These import TensorFlow, which `choose_compute` must be first to do so that it can explain a broken one.
    from deepspeech_training.checkpoints.load import load_model
    from deepspeech_training.export.exporter import check_export, check_for_encoder, export
    from deepspeech_training.training.run import open_run

    with training:
        run = (
            training.enter_context(open_run(_with_loader_for(compute, job.train), with_pretrained(job.model), team))
            if job.train
            else None
        )
        if run:
            spec = run.spec
        else:
            model = load_model(job.checkpoint, job.load_evaluate, job.model)
            spec = model.spec
            log.info("Model: %s", spec)
        test = job.test
        if test and job.train and not spec.features.are_mfccs:
            test = replace(test, feature_cache=job.train.data_for(spec.features).loader.feature_cache)
        evaluation = Evaluation(spec, test) if test else None
        one_shot = OneShot(spec.alphabet, job.one_shot) if job.one_shot else None
        if job.export:
            check_export(spec, job.export)
        if job.later_export and not spec.features.are_mfccs:
            check_for_encoder(spec.features, job.later_export)
        state = None
        if run:
            train, dev = run.data.train.clips, [planned.clips for planned in run.data.dev]
            tested = evaluation.clip_sets if evaluation else []
            warn_of_shared_clips({clips.name: clips for clips in [train, *dev, *tested]})
            if evaluation:
                evaluation.overlaps = {clips.name: find_overlap(clips, train, dev) for clips in tested}
            state = run.train(compute, history)
            if job.test or job.export or job.one_shot:
                model = load_model(run.folder.path, job.load_evaluate)
    tests = evaluation.run(model, compute) if evaluation else []
    exported = export(model, job.export) if job.export else []
    if not one_shot:
        return JobResult(state, tests, exported, history=history.epochs)
    with network_on(model, compute) as network:
        return JobResult(state, tests, exported, one_shot.run(network), history.epochs)


def write_training_graph(path: str, model: ModelRequest, step: StepSettings, settings: ComputeSettings) -> None:
    """Write the graph for a new model as a text GraphDef. It is not run, so no kernel needs its device."""
    if model.encoder:
        raise UserError("--write_graph is for TensorFlow's graph, and a model on an --encoder has none. Leave one out.")
    compute = imagine_compute(settings)
    from deepspeech_training.training.normalization import Normalization
    from deepspeech_training.training.towers import Towers

    # No clips are read, so the statistics are those of a stand-in.
    normalization = Normalization(np.zeros((1, INPUT_WIDTH))) if step.normalize_features else None
    graph = Towers(model.new_model().geometry, step, compute, normalization).graph
    with replacing(path) as file:
        file.write(str(graph.as_graph_def()).encode("utf-8"))
    log.info(
        "Wrote the training graph, with the %s kernel on %d towers, to %s", compute.kernel, len(compute.devices), path
    )
