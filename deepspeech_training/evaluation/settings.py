"""What to test or tune on, and how."""

from dataclasses import dataclass, field
from typing import Optional, Tuple

from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.evaluation.marks import MARKS_HELP, IgnoredMarks
from deepspeech_training.feeding.settings import check_augmentations
from deepspeech_training.runtime.base.settings import POSITIVE, REQUIRED, TEST, Settings, setting
from deepspeech_training.runtime.decoding.settings import LARGEST_WEIGHT, DecoderSettings

FIRST_RANGE = 5.0  # of the grid on which alpha and beta are first tried


@dataclass(frozen=True)
class EvaluationSettings(Settings):
    """The sets of a test, its decoder and its reports."""

    GROUP = "Testing"
    NEEDS = TEST

    test_files: Tuple[str, ...] = setting(
        REQUIRED, "manifests to decode and report on", shown=(), needs="", common=True, group="Data"
    )
    batch_size: int = setting(1, "clips in a test batch", POSITIVE, flag="test_batch_size")
    limit: int = setting(0, "use only the N shortest clips of each test set", flag="limit_test")
    reverse: bool = setting(False, "longest test clips first", flag="reverse_test")
    check: CheckSettings = CheckSettings()
    decoder: DecoderSettings = DecoderSettings()
    report_count: int = setting(5, "clips in each of the report's best, median and worst groups")
    output_file: str = setting("", "JSON file for every test clip's result", flag="test_output_file", common=True)
    show_progress: bool = True
    html_file: str = setting(
        "", "HTML report, with aligned errors and the audio of the worst clips", flag="test_html_file", common=True
    )
    augment: Tuple[str, ...] = ()  # the condition to test under. It is no flag of the trainer, whose --augment trains.
    ignore_marks: Tuple[str, ...] = setting((), MARKS_HELP)
    feature_cache: str = field(default="", repr=False)  # a run's own. It changes no result, so no digest has it.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("augment", tuple(self.augment))
        check_augmentations(self.augment)
        IgnoredMarks(self.ignore_marks)


@dataclass(frozen=True)
class TuningSettings(Settings):
    """The search for a scorer's weights. It goes as far as errors fall, up to any limit given, and then stops."""

    GROUP = "Tuning a scorer (lm_optimizer.py)"

    alpha_max: Optional[float] = setting(
        None,
        "highest alpha to try; if not given, the search may pass this",
        (0, LARGEST_WEIGHT),
        "lm_alpha_max",
        FIRST_RANGE,
    )
    beta_max: Optional[float] = setting(
        None,
        "highest beta to try; if not given, the search may pass this",
        (0, LARGEST_WEIGHT),
        "lm_beta_max",
        FIRST_RANGE,
    )
    trials: int = setting(2400, "most sets of weights to try, for each kind of vocabulary", POSITIVE, flag="n_trials")
