"""The settings of `label`."""

from dataclasses import dataclass
from typing import Optional

from deepspeech_training.errors import UserError
from deepspeech_training.importers.speaker_names import speaker_pattern_setting
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.base.settings import Settings, setting
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.teachers.files import RECOMMENDED
from deepspeech_training.text.cleaner import TextSettings


@dataclass(frozen=True)
class LabelSettings(Settings):
    """What to label, with which model, and what to keep."""

    source: str
    target: str
    text: TextSettings = TextSettings()
    model: Optional[ModelSource] = None
    decoder: DecoderSettings = DecoderSettings()
    language: str = ""  # for a teacher, as it was typed: MMS tells apart what `text` takes for one language
    teacher: str = setting("", f"Whisper or a CTC model, as a folder or a name on Hugging Face: try {RECOMMENDED}")
    precision: str = setting(
        "auto",
        "the teacher's numbers; auto takes the fastest",
        flag="teacher_precision",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    device: str = setting(
        "auto", "where the teacher runs", flag="teacher_device", choices=("auto", "cpu", "cuda", "mps")
    )
    teacher_language: str = setting("", "the code under which the teacher was fine-tuned, if it is not --language")
    threads: int = setting(0, "for the network; 0 is one for each core", (0, 1024))
    batch_size: int = setting(8, "clips that are labelled at once; raise it on a GPU", (1, 256))
    max_seconds: float = setting(15.0, "the longest clip", (4, 30))
    aggressiveness: int = setting(
        3, "0 cuts only at long, deep silences; 3 at a third of a second", (0, 3), flag="vad_aggressiveness"
    )
    min_confidence: Optional[float] = setting(
        None, "drop clips below this; by default it depends on the kind of model", (0, 1), shown=0.0
    )
    keep_fraction: float = setting(1.0, "of the clips that pass every test, keep this much, the surest", (1e-30, 1))
    min_language: float = setting(
        0.1, "drop clips in which Whisper finds --language less likely than this part of the usual", (0, 1)
    )
    speaker_pattern: str = speaker_pattern_setting()
    channel: Optional[int] = channel_setting()
    to_transcribe: int = setting(0, "list this many clips, those most worth correcting, in TARGET/to-transcribe.csv")

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.teacher) == bool(self.model):
            raise UserError(
                f"Give one model to label with: a pretrained one, as in --teacher {RECOMMENDED} --language L, "
                "or your own, as in --model M --scorer_path FILE."
            )
        if self.teacher and not self.language:
            raise UserError("--teacher needs the language that is spoken, as in --language cs.")
        if self.teacher and self.decoder != DecoderSettings():
            raise UserError("--scorer_path and the other decoding flags are for --model. A teacher takes none.")
        if self.decoder.decoder == "ds_ctcdecoder":
            raise UserError("A label's confidence needs the built-in decoder. Leave out --decoder.")
