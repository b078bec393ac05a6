"""What the user asks of `align`."""

from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.importers.speaker_names import speaker_pattern_setting
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.base.settings import Settings, setting
from deepspeech_training.text.cleaner import TextSettings

TIME_FORMATS = ("srt", "textgrid")
_CLIP_SECONDS = (0, 60)


@dataclass(frozen=True)
class AlignSettings(Settings):
    """All the settings of `align`."""

    source: str  # a folder of recordings, or one
    target: str
    model: ModelSource
    transcripts: TextSettings = TextSettings()
    text: str = setting("", "one text, such as a whole book, for every recording that has none beside it")
    min_seconds: float = setting(2.0, "the shortest clip", _CLIP_SECONDS)
    max_seconds: float = setting(15.0, "the longest clip", _CLIP_SECONDS)
    min_score: float = setting(0.0, "leave out clips with a lower score", (0, 1))
    formats: Tuple[str, ...] = setting((), "write the words' times too: srt, textgrid or both", flag="output_format")
    text_extension: str = setting("", "that of the texts, if it is not .txt or .lab")
    speaker_pattern: str = speaker_pattern_setting()
    channel: Optional[int] = channel_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("formats", tuple(name.lower().lstrip(".") for name in self.formats))
        for name in self.formats:
            if name not in TIME_FORMATS:
                raise UserError(f"--output_format is {name!r}; choose from {', '.join(TIME_FORMATS)}.")
        if self.min_seconds >= self.max_seconds:
            raise UserError(f"--min_seconds, {self.min_seconds:g}, must be below --max_seconds, {self.max_seconds:g}.")
