"""Flags to the settings of a whole job. This is the last place where a flag is seen."""

import logging
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterator, Optional, Tuple

from deepspeech_training.backends.compute import ComputeSettings
from deepspeech_training.backends.exports import FORMATS
from deepspeech_training.cluster.config import ClusterSettings, read_tf_config
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.facts import model_alphabet
from deepspeech_training.export.settings import PACKAGE, ExportSettings
from deepspeech_training.feeding.settings import DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.flags.old import NO_EFFECT, translate_old_augmentation
from deepspeech_training.flags.packages import export_formats
from deepspeech_training.flags.table import ScorerLabels
from deepspeech_training.flags.values import Flags
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.alphabet import Alphabet, read_alphabet
from deepspeech_training.runtime.base.settings import TRAIN, split_list
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.spec import ModelRequest, default_alphabet
from deepspeech_training.training.settings import (
    DROPOUT_FLAGS,
    SIZE_FLAGS,
    CheckpointSettings,
    ScheduleSettings,
    StepSettings,
    TrainSettings,
)
from deepspeech_training.transcription.settings import OneShotSettings

if TYPE_CHECKING:  # It imports pandas, which a recogniser does without.
    from deepspeech_training.jobs.train import Job

log = logging.getLogger(__name__)

# What a machine may set for itself. The clips, the towers and the precision are compared once they are known.
_GROUPS_THAT_MAY_DIFFER = {
    *(kind.GROUP for kind in (ClusterSettings, ComputeSettings, TuningSettings, EvaluationSettings, DecoderSettings)),
    *("Export", "General"),
}
_MAY_DIFFER = {
    *("train_files", "dev_files", "metrics_files", "test_files", "alphabet_config_path", "source_alphabet"),
    *("feature_cache", "loader_workers", "read_buffer", "checkpoint_secs", "max_to_keep", "load_evaluate"),
    *("load_checkpoint_dir", "save_checkpoint_dir", "scratch_gb"),
}


def data_home(name: str) -> str:
    return os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "deepspeech", name)


def model_request(flags: Flags) -> ModelRequest:
    fields = flags.fields_of(ModelRequest)
    if flags.bytes_output_mode:
        fields.pop("alphabet", None)
    return ModelRequest(**fields, network_is_a_default="network" in flags.from_recipe)


def compute_settings(flags: Flags) -> ComputeSettings:
    settings = flags.make(ComputeSettings)
    if "automatic_mixed_precision" in flags.from_recipe:
        settings = replace(settings, warns_of_float32=False)
    wants_cudnn = flags.given.get("train_cudnn")
    if settings.lstm_kernel != "auto" and wants_cudnn not in (None, settings.lstm_kernel == "cudnn"):
        switch = "--train_cudnn" if wants_cudnn else "--notrain_cudnn"
        raise UserError(f"{switch} contradicts --lstm_kernel {settings.lstm_kernel}. Leave one of them out.")
    if not (flags.train_files or flags.write_graph):
        settings = replace(settings, towers=1, mixed_precision=False)
    return replace(
        settings, lstm_kernel="cudnn" if wants_cudnn else settings.lstm_kernel, allow_cudnn=wants_cudnn is not False
    )


def checkpoint_to_use(flags: Flags) -> str:
    """For a command that does not train."""
    names = [name for name in ("load_checkpoint_dir", "checkpoint_dir", "save_checkpoint_dir") if getattr(flags, name)]
    for name in names[1:]:
        if getattr(flags, name) != getattr(flags, names[0]):
            log.warning("--%s has no effect: nothing is trained, so the weights come from --%s.", name, names[0])
    return str(getattr(flags, names[0])) if names else data_home("checkpoints")


def model_source(flags: Flags) -> ModelSource:
    path = "" if flags.train_files else checkpoint_to_use(flags)
    return ModelSource(
        path, **flags.fields_of(ModelSource), request=model_request(flags), compute=compute_settings(flags)
    )


def _data_settings(flags: Flags) -> DataSettings:
    plan = flags.make(PlanSettings)
    if not flags.shuffle_batches:
        plan = replace(plan, order="sorted")
    translation = translate_old_augmentation(flags.given, flags.feature_win_step)
    for note in translation.notes:
        log.warning("%s", note)
    loader = flags.make(LoaderSettings)
    loader = replace(loader, augment=loader.augment + translation.augment)
    return DataSettings(**flags.fields_of(DataSettings), plan=plan, check=flags.make(CheckSettings), loader=loader)


def step_settings(flags: Flags) -> StepSettings:
    own_rates = (getattr(flags, name) for name in DROPOUT_FLAGS)
    rates = tuple(rate if rate >= 0 else flags.dropout_rate for rate in own_rates)
    return replace(flags.make(StepSettings), dropout_rates=rates)


def _checkpoint_settings(flags: Flags) -> CheckpointSettings:
    named = CheckpointSettings(**{"save_dir": "", **flags.fields_of(CheckpointSettings)})
    source = named.load_dir or flags.checkpoint_dir
    save_dir = named.save_dir or flags.checkpoint_dir or data_home("checkpoints")
    must_load = bool(source) and os.path.abspath(source) != os.path.abspath(save_dir)
    if must_load and named.load_train == "init":
        log.warning("%s is not loaded, because of --load_train init.", source)
    return replace(named, save_dir=save_dir, load_dir=source or data_home("checkpoints"), must_load=must_load)


def _train_settings(flags: Flags) -> TrainSettings:
    settings = TrainSettings(
        **flags.fields_of(TrainSettings),
        data=_data_settings(flags),
        checkpoints=_checkpoint_settings(flags),
        step=step_settings(flags),
        schedule=flags.make(ScheduleSettings),
        show_progress=flags.show_progressbar,
        flag_lines=flags.as_flagfile(),
        from_recipe=flags.from_recipe,
        given_sizes=tuple(sorted({*SIZE_FLAGS, *DROPOUT_FLAGS} & set(flags.given))) if flags.size_from_data else (),
    )
    if settings.summary_dir:
        return settings
    return replace(settings, summary_dir=data_home("summaries"), summary_dir_is_shared=True)


def cluster_settings(flags: Flags) -> Optional[ClusterSettings]:
    cluster = read_tf_config(os.environ.get("TF_CONFIG", ""))
    if cluster is None:
        for flag in ClusterSettings.declared_flags().values():
            if flag.name in flags.changed():
                log.warning("--%s has no effect unless TF_CONFIG lists two workers or more.", flag.name)
        return None
    shared = {}
    for name, flag in flags.table.items():
        if name not in _MAY_DIFFER and flag.group not in _GROUPS_THAT_MAY_DIFFER and NO_EFFECT not in flag.help:
            value = getattr(flags, name)
            shared[f"--{name}"] = str(list(value) if isinstance(value, tuple) else value)
    return replace(cluster, **flags.fields_of(ClusterSettings), flags=shared)


def evaluation_settings(flags: Flags) -> EvaluationSettings:
    is_for_training = flags.table["augment"].needs == TRAIN  # In `evaluate` and `tune` it is the test's condition.
    return EvaluationSettings(
        **flags.fields_of(EvaluationSettings),
        check=flags.make(CheckSettings),
        decoder=flags.make(DecoderSettings),
        show_progress=flags.show_progressbar,
        augment=() if is_for_training else flags.augment,
    )


def one_shot_settings(flags: Flags) -> OneShotSettings:
    channel = flags.make(CheckSettings).channel
    return replace(flags.make(OneShotSettings), decoder=flags.make(DecoderSettings), channel=channel)


def _export_warnings(settings: ExportSettings) -> Iterator[str]:
    if settings.batch_size == -1 and "tflite" in settings.formats:
        yield "--export_batch_size -1 has no effect on a .tflite, whose shapes are fixed: its batch size is 1."
    if settings.zip and not settings.scorer_path:
        yield "--export_zip has no --scorer_path, so the zip will hold the model and its card alone."
    if PACKAGE in settings.formats and settings.card.model_name == ModelCard.model_name:
        yield "The package will be called model, and a model.py would hide it. Name it with --export_model_name."
    if PACKAGE in settings.formats and not settings.scorer_path:
        yield "There is no --scorer_path, so the package will decode with no language model."


def _package_decoding(flags: Flags) -> Tuple[Tuple[str, Any], ...]:
    """A package decodes as a test in the same command does, but for hot words and cutoffs."""
    names = ["lm_alpha", "lm_beta", "vocabulary", "open_weights"] if flags.scorer_path else []
    if flags.test_files or flags.one_shot_infer:
        names.append("beam_width")
    decoding = {name: flags.given[name] for name in names if name in flags.given}
    if "export_beam_width" in flags.given:
        decoding["beam_width"] = flags.export_beam_width
    return tuple(decoding.items())


def export_settings(flags: Flags) -> ExportSettings:
    fields = {**flags.fields_of(ExportSettings), "formats": export_formats(flags)}
    stem, _, extension = fields.get("file_name", "").rpartition(".")
    if stem and extension.lower() in FORMATS:
        log.warning("The .%s of --export_file_name has no effect: --export_format chooses the formats.", extension)
        fields["file_name"] = stem
    # DeepSpeech's own flags.txt has a prompt in angle brackets for each field that was not set.
    texts = {
        name: "" if re.fullmatch(r"<[^>]* [^>]*>", text) else text for name, text in flags.fields_of(ModelCard).items()
    }
    settings = ExportSettings(**fields, card=ModelCard(**texts), scorer_path=flags.scorer_path)
    if PACKAGE in settings.formats:
        settings = replace(settings, decoding=_package_decoding(flags))
    for line in _export_warnings(settings):
        log.warning("%s", line)
    return settings


def job_from_flags(flags: Flags) -> "Job":
    from deepspeech_training.jobs.train import Job

    source = model_source(flags)
    return Job(
        cluster=cluster_settings(flags) if flags.train_files else None,
        train=_train_settings(flags) if flags.train_files else None,
        test=evaluation_settings(flags) if flags.test_files else None,
        export=export_settings(flags) if flags.export_dir else None,
        one_shot=one_shot_settings(flags) if flags.one_shot_infer else None,
        checkpoint=source.path,
        load_evaluate=source.which,
        model=source.request,
        compute=source.compute,
    )


def _scorer_alphabet(labels: ScorerLabels) -> Alphabet:
    models = {labels.model, labels.checkpoint_dir} - {""}
    if len(models) + bool(labels.alphabet_config_path) + labels.bytes_output_mode > 1:
        raise UserError(
            "--alphabet_config_path, --bytes_output_mode, --model and --checkpoint_dir each name the labels. Give one."
        )
    if models:
        return model_alphabet(models.pop())
    if labels.bytes_output_mode:
        return Alphabet.utf8_bytes()
    return read_alphabet(labels.alphabet_config_path) if labels.alphabet_config_path else default_alphabet()


def scorer_settings(flags: Flags) -> Tuple[ScorerSettings, Alphabet]:
    fields = flags.fields_of(ScorerSettings)
    if not fields.get("output"):
        raise UserError("Name the scorer to write with --output.")
    for name in ("order", "top_k", "prune"):
        if name in fields and fields.get("lm"):
            raise UserError(f"--{name} applies to --text alone. A model given with --lm keeps its order and n-grams.")
    # Files may be separated by commas, as they are in --train_files.
    for name in ("text", "words", "dev_files"):
        fields[name] = tuple(path for item in fields.get(name, ()) for path in split_list(item))
    fields["prune"] = " ".join(fields.get("prune") or "0")
    labels = flags.make(ScorerLabels)
    alphabet = _scorer_alphabet(labels)
    has_no_words = alphabet.bytes_mode or (fields.get("open_vocabulary", False) and " " not in alphabet.labels)
    characters = labels.units == "characters" if labels.units else has_no_words
    return ScorerSettings(**fields, characters=characters), alphabet
