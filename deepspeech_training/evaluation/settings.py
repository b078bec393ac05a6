"""What to test or tune on, and how."""

from dataclasses import dataclass
from typing import Tuple

from deepspeech_training.data.settings import CheckSettings
from deepspeech_training.runtime.decoding.settings import LARGEST_WEIGHT, DecoderSettings
from deepspeech_training.runtime.settings import POSITIVE, REQUIRED, TEST, Settings, setting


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
        "", "HTML report, with aligned errors and the worst clips to hear", flag="test_html_file", common=True
    )


@dataclass(frozen=True)
class TuningSettings(Settings):
    """The search for a scorer's weights. Each ranges from 0, and the search stops early once it has converged."""

    GROUP = "Tuning a scorer (lm_optimizer.py)"

    alpha_max: float = setting(5.0, "top of the range searched for alpha", (0, LARGEST_WEIGHT), flag="lm_alpha_max")
    beta_max: float = setting(5.0, "top of the range searched for beta", (0, LARGEST_WEIGHT), flag="lm_beta_max")
    trials: int = setting(2400, "most pairs of alpha and beta to try", POSITIVE, flag="n_trials")
