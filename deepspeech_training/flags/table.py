"""Every flag, gathered from the settings that declare them, and which of them each command takes."""

import math
from dataclasses import dataclass
from typing import Collection, Dict, Optional, Sequence

from deepspeech_training.backends.compute import ComputeSettings
from deepspeech_training.cluster.config import ClusterSettings
from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.settings import EvaluationSettings, TuningSettings
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.settings import AUDIO_FORMATS, PACKAGE, ExportSettings
from deepspeech_training.feeding.settings import DataSettings, LoaderSettings, PlanSettings
from deepspeech_training.flags.command import Command, Groups, Idle, by_name, grouped
from deepspeech_training.flags.old import NO_EFFECT, OLD_FLAGS
from deepspeech_training.flags.packages import export_formats
from deepspeech_training.flags.parser import RECIPES
from deepspeech_training.flags.values import Flags
from deepspeech_training.jobs.checking.settings import CheckOptions
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.base.settings import EXPORT, FRACTION, TEST, TRAIN, Flag, Settings, setting
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.runtime.live.command import DisplaySettings
from deepspeech_training.runtime.live.endpointing import EndpointSettings
from deepspeech_training.runtime.live.sources import SourceSettings
from deepspeech_training.runtime.segmentation import CuttingSettings
from deepspeech_training.runtime.serving.settings import ServerSettings
from deepspeech_training.scorers.settings import ScorerSettings
from deepspeech_training.spec import ModelRequest
from deepspeech_training.training.settings import CheckpointSettings, ScheduleSettings, StepSettings, TrainSettings
from deepspeech_training.transcription.settings import FileSettings, OneShotSettings, is_live_source

RATE_OR_UNSET = (-math.inf, FRACTION[1])


@dataclass(frozen=True)
class Dropouts(Settings):
    """DeepSpeech's four flags for `StepSettings.dropout_rates`."""

    GROUP = StepSettings.GROUP
    NEEDS = TRAIN

    dropout_rate: float = setting(
        StepSettings.dropout_rates[0], "dropout after each hidden dense layer", FRACTION, common=True
    )
    dropout_rate2: float = setting(-1.0, "dropout after layer 2; negative for --dropout_rate", RATE_OR_UNSET)
    dropout_rate3: float = setting(-1.0, "dropout after layer 3; negative for --dropout_rate", RATE_OR_UNSET)
    dropout_rate6: float = setting(-1.0, "dropout after layer 5; negative for --dropout_rate", RATE_OR_UNSET)


@dataclass(frozen=True)
class Shorthands(Settings):
    """The flags that stand for several settings, or for none that is kept."""

    GROUP = "General"

    recipe: Optional[str] = setting(None, "a tried set of flags, under yours", shown="", choices=RECIPES, common=True)
    checkpoint_dir: str = setting("", "where to load and save; a prefix or a .tar.gz loads too", common=True)
    train_cudnn: Optional[bool] = setting(
        None, "use the cuDNN LSTM, as is the default on a usable GPU", shown=False, common=True, group="Devices"
    )
    export_tflite: bool = setting(
        False, "write a .tflite in place of the .pb, or besides any --export_format", needs=EXPORT, group="Export"
    )
    log_level: int = setting(1, "0 debug and TensorFlow's own lines, 1 info, 2 warnings, 3 errors", (0, 3))
    show_progressbar: bool = setting(True, "progress with time left; otherwise a line at each end of a pass")
    write_graph: str = setting("", "write the training graph here as a text GraphDef, and stop")


@dataclass(frozen=True)
class ScorerLabels(Settings):
    """The flags that say which labels and units a scorer is for."""

    GROUP = "The scorer's labels"

    alphabet_config_path: str = setting("", "the acoustic model's alphabet; by default as in training")
    bytes_output_mode: bool = setting(False, "for an acoustic model that outputs UTF-8 bytes")
    model: str = setting("", "take the alphabet from this checkpoint, export or wheel")
    checkpoint_dir: str = setting("", "the same as --model")
    units: Optional[str] = setting(
        None, "what is scored; by default words, or in bytes mode characters", shown="", choices=("words", "characters")
    )


GROUPS = grouped(
    *(Shorthands, DataSettings, CheckSettings, LoaderSettings, ScheduleSettings, PlanSettings, TrainSettings, Dropouts),
    *(StepSettings, ModelRequest, CheckpointSettings, ModelSource, ComputeSettings, ClusterSettings),
    *(EvaluationSettings, DecoderSettings, OneShotSettings, ExportSettings, ModelCard, TuningSettings),
)


def trainer_flags() -> Dict[str, Flag]:
    """Ours, and those of older releases."""
    return {**by_name(GROUPS), **{flag.name: flag for flag in OLD_FLAGS}}


def _reads_no_sdb(flags: Flags) -> bool:
    manifests = (*flags.train_files, *flags.dev_files, *flags.metrics_files, *flags.test_files)
    return bool(manifests) and not any(path.lower().endswith(".sdb") for path in manifests)


def _exports(flags: Flags, *formats: str) -> bool:
    return bool(set(formats) & set(export_formats(flags)))


_IDLE = [
    Idle(["alphabet_config_path"], "with --bytes_output_mode", lambda flags: flags.bytes_output_mode),
    Idle(["hot_words", "open_weights"], "on --phrases, which take the scorer's place", lambda flags: flags.phrases),
    Idle(["vad_aggressiveness"], "on --phrases, which only a long pause cuts", lambda flags: flags.phrases),
    Idle(["read_buffer"], "without an SDB to read", _reads_no_sdb),
    Idle(["train_batch_size"], "with --train_batch_seconds", lambda flags: flags.train_batch_seconds),
    Idle(
        ["shuffle_start"],
        "with --batch_order sorted",
        lambda flags: flags.batch_order == "sorted" or not flags.shuffle_batches,
    ),
    Idle(
        ["checkpoint_dir"],
        "beside both --load_checkpoint_dir and --save_checkpoint_dir",
        lambda flags: flags.train_files and flags.load_checkpoint_dir and flags.save_checkpoint_dir,
    ),
    Idle(
        ["export_quantize"],
        "without a .tflite or a package. For ONNX in 8 bits, the format is onnx_audio_int8",
        lambda flags: not _exports(flags, "tflite", PACKAGE),
    ),
    Idle(["n_steps"], "on a .onnx, which takes any length", lambda flags: not _exports(flags, "pb", "pbmm", "tflite")),
    Idle(["export_batch_size"], "on a .onnx that takes samples", lambda flags: _exports(flags, *AUDIO_FORMATS)),
    Idle(
        ["export_file_name", "export_batch_size"],
        "on a package, which is named by --export_model_name and runs one stream",
        lambda flags: export_formats(flags) == (PACKAGE,),
    ),
    Idle(
        ["lm_alpha", "lm_beta"],
        "on the zipped scorer; `deepspeech-training tune` can store it",
        lambda flags: flags.export_dir and flags.export_zip,
    ),
]
_TRAINER = by_name(GROUPS)
_TUNING = GROUPS[TuningSettings.GROUP]
TRAINING = Command(
    GROUPS,
    """python DeepSpeech.py FLAGS    (or: deepspeech-training train FLAGS)
Trains if there are --train_files, then tests if there are --test_files, then exports if there is an --export_dir.""",
    idle=_IDLE,
    trainers=trainer_flags(),
    unused=[flag.name for flag in _TUNING],
)

_OTHER_JOBS = ("train_files", "test_files", "export_dir", "write_graph", "one_shot_infer", "recipe")
_MODEL = [
    Flag("checkpoint_dir", "", "a checkpoint's folder, prefix or .tar.gz, or an exported file", common=True),
    Flag("model", "", "the same as --checkpoint_dir, as in: --model output_graph.pbmm", common=True),
    Flag("load_checkpoint_dir", "", "the same as --checkpoint_dir"),
    Flag("save_checkpoint_dir", "", "the same as --checkpoint_dir, if that is not given"),
]
# The trainer's flags that --help shows in a command that only runs a model.
_MAIN = (
    *("scorer_path", "beam_width", "hot_words", "phrases"),
    *("test_output_file", "test_html_file", "ignore_marks", "channel"),
)


def _running_a_model(
    own: Groups, stage: str, usage: str = "", without: Collection[str] = (), idle: Sequence[Idle] = ()
) -> Command:
    """A command with its `own` flags, and those of the trainer's to which `stage` gives an effect."""
    groups = {**own, "What to run": _MODEL}
    hidden = {*by_name(groups), *without, *_OTHER_JOBS, *TRAINING.unused}
    stages = {"", stage, "scorer_path", "phrases", "export_zip"}
    for title, group in GROUPS.items():
        taken = [flag for flag in group if flag.name not in hidden and stages & set(flag.needs.split("|"))]
        groups[title] = [flag._replace(common=flag.name in _MAIN) for flag in taken]
    unused = _TRAINER.keys() - by_name(groups).keys()
    return TRAINING._replace(groups=groups, usage=usage, idle=[*_IDLE, *idle], unused=unused, implied=(stage,))


_CONDITION = Flag("augment", (), "change the clips first, as in training; repeatable", common=True, repeats=True)
EVALUATING = _running_a_model(
    {"What to test on": [_TRAINER[TEST], _CONDITION]},
    TEST,
    """python evaluate.py --checkpoint_dir DIR --test_files FILES    (or: deepspeech-training evaluate ...)
Reports the WER, CER and loss of a checkpoint or an export, and where its errors lie.""",
)
EXPORTING = _running_a_model(
    {
        "What to write": [
            _TRAINER[name]._replace(common=True) for name in (EXPORT, "export_format", "export_model_name")
        ]
    },
    EXPORT,
    """deepspeech-training export --model M --export_dir DIR [--export_format FORMATS] [--scorer_path FILE]
Writes a checkpoint in the forms that clients load, and compares each with it on a trial clip.
From a .onnx or a wheel it writes package, onnx_audio, onnx_audio_int8 and onnx.""",
)
RECOGNIZING = _running_a_model(grouped(CuttingSettings), "one_shot_infer", without=("channel",))

_LIVE = grouped(SourceSettings, EndpointSettings, DisplaySettings)
_FOR_RECORDINGS = ["recursive", "resume", "tier", "tier_source", "recording", *by_name(grouped(CuttingSettings))]
_OUTLIERS = [
    Flag(name, default, f"{NO_EFFECT}--batch_seconds bounds a batch")
    for name, default in (("outlier_duration_ms", 10000), ("outlier_batch_size", 1))
]
TRANSCRIBING = _running_a_model(
    {**grouped(FileSettings, CuttingSettings), **_LIVE, "DeepSpeech's": _OUTLIERS},
    "one_shot_infer",
    """python transcribe.py --checkpoint_dir DIR --src AUDIO    (or: deepspeech-training transcribe ...)
Cuts audio of any length at its silences, and writes its text, word times, subtitles or a draft to correct.
With an .eaf or a .TextGrid as --src, it fills the empty annotations, in a copy.
With --src - (a pipe) or --src microphone, it prints each utterance as it ends.""",
    idle=[
        Idle(_FOR_RECORDINGS, "on live audio: it is for recordings", lambda flags: is_live_source(flags.src)),
        Idle(by_name(_LIVE), "on recordings: it is for live audio", lambda flags: not is_live_source(flags.src)),
    ],
)
SERVING = _running_a_model(
    grouped(ServerSettings, EndpointSettings),
    "one_shot_infer",
    """deepspeech-training serve --model M [--port P] [--scorer_path FILE]
Serves the clients of Vosk and of OpenAI, Home Assistant, and a page on which to speak or drop a file.""",
    without=("show_progressbar",),
)

_SETS_TO_TUNE_ON = [
    Flag("dev_files", (), "manifests to tune on, separated by commas", common=True),
    Flag("test_files", (), "DeepSpeech's name for --dev_files, which wins"),
    Flag("dev_augment", (), "as --augment, but tune on the clips both as recorded and so changed", repeats=True),
    Flag("write_scorer", False, "store the best weights in the scorer, for every client to use", common=True),
]
TUNING = _running_a_model(
    {"Tuning": [*_SETS_TO_TUNE_ON, _CONDITION, *(flag._replace(common=True) for flag in _TUNING)]},
    TEST,
    """python lm_optimizer.py --checkpoint_dir DIR --scorer_path FILE --dev_files FILES
    (or: deepspeech-training tune ...)
Finds the weights with which a scorer makes the fewest errors on a dev set, or with --phrases their threshold.""",
    without=("test_output_file", "test_html_file", "report_count", "ignore_marks"),
    idle=[Idle(["test_files"], "beside --dev_files, so that the test stays fair", lambda flags: flags.dev_files)],
)

CHECKING = Command(
    grouped(CheckOptions),
    """deepspeech-training check MANIFEST... [FLAGS]
Decodes every clip, reports what cannot be trained on, and describes the rest.
A MANIFEST is CSV, Common Voice TSV, JSON Lines or SDB; a,b is one set of two.
The exit status is 1 if a set has unusable rows and --write_clean has not cleaned it.""",
    "MANIFEST...",
)
SCORING = Command(
    grouped(ScorerSettings, ScorerLabels),
    """deepspeech-training scorer --text train.csv books.txt.gz --output kenlm.scorer [FLAGS]
Builds a scorer that --scorer_path and the DeepSpeech clients load.""",
    required=["output"],
)
