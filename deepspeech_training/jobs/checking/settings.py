"""What the user asks of `check`."""

from dataclasses import dataclass
from typing import Optional

from deepspeech_training.corpus.settings import CheckSettings
from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.base.settings import ANY, Settings, setting
from deepspeech_training.runtime.features import FeatureSettings

USUAL_PAGE_CLIPS = 100
_RANKING = "Finding wrong transcripts"
_AS_IN_TRAINING = "As in training; a model's own values need no flag"
_IN_THE_CACHE = "(default: in the cache folder)"


@dataclass(frozen=True)
class CheckOptions(Settings):
    """All the settings of `check` but its sets."""

    GROUP = "Checking"

    alphabet_config_path: str = setting("", "the alphabet's file (default: the model's, the corpus's, or English)")
    bytes_output_mode: bool = setting(False, "check for a model that outputs UTF-8 bytes")
    write_alphabet: str = setting("", "make this alphabet file from the transcripts, and check against it")
    drop_unknown_characters: bool = setting(False, "remove characters that the alphabet lacks")
    write_clean: str = setting("", "a manifest of the last set, less its bad, repeated and shared clips")
    write_findings: str = setting("", f"a CSV of every finding {_IN_THE_CACHE}")
    force: bool = setting(False, "replace output files that exist; an input is never replaced")
    channel: Optional[int] = channel_setting()
    model: str = setting("", "rank the clips whose transcript this checkpoint or export disputes", group=_RANKING)
    write_ranking: str = setting("", f"a CSV of the whole ranking {_IN_THE_CACHE}", group=_RANKING)
    write_page: str = setting("", f"an HTML page of its top, with the audio {_IN_THE_CACHE}", group=_RANKING)
    page_clips: Optional[int] = setting(
        None, "clips of each set on that page", ANY, shown=USUAL_PAGE_CLIPS, group=_RANKING
    )
    max_clip_seconds: float = setting(CheckSettings.max_clip_seconds, "the longest clip", ANY, group=_AS_IN_TRAINING)
    audio_sample_rate: Optional[int] = setting(
        None, "Hz", ANY, shown=FeatureSettings.sample_rate, group=_AS_IN_TRAINING
    )
    feature_win_len: Optional[int] = setting(None, "ms", ANY, shown=FeatureSettings.window_ms, group=_AS_IN_TRAINING)
    feature_win_step: Optional[int] = setting(None, "ms", ANY, shown=FeatureSettings.step_ms, group=_AS_IN_TRAINING)
    feature_mel_limit: Optional[float] = setting(
        None, "Hz; 4000 for a --model from DeepSpeech 0.5 or 0.6", ANY, shown=0.0, group=_AS_IN_TRAINING
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        labels = [
            name for name in ("alphabet_config_path", "bytes_output_mode", "write_alphabet") if getattr(self, name)
        ]
        if len(labels) > 1:
            raise UserError(f"--{labels[0]} and --{labels[1]} each choose the alphabet. Leave one of them out.")
        for name in () if self.model else ("write_ranking", "write_page", "page_clips", "feature_mel_limit"):
            if getattr(self, name) not in (None, ""):
                raise UserError(f"--{name} needs --model, the checkpoint or export that judges the transcripts.")
