"""What to export, and what to say about it. No TensorFlow."""

import re
from dataclasses import dataclass
from typing import Any, Iterable, Optional, Tuple

from deepspeech_training.backends.exports import FORMATS
from deepspeech_training.errors import UserError
from deepspeech_training.export.card import ModelCard
from deepspeech_training.export.package_name import package_name
from deepspeech_training.runtime.base.settings import EXPORT, REQUIRED, Settings, setting
from deepspeech_training.runtime.decoding.settings import MAX_BEAM_WIDTH, DecoderSettings
from deepspeech_training.runtime.exports import USUAL_STEPS

# The ONNX files that take samples, and how their names end.
AUDIO_FORMATS = {"onnx_audio": "audio.onnx", "onnx_audio_int8": "audio.int8.onnx"}
PACKAGE = "package"
_CHOICES = (*FORMATS, *AUDIO_FORMATS, PACKAGE)
FORMATS_HELP = f"any of {', '.join(_CHOICES)}, with commas"


def file_ending(kind: str) -> str:
    return "onnx" if kind == PACKAGE else AUDIO_FORMATS.get(kind, kind)


def _format_named(word: str) -> str:
    """A format may also be given as its file's ending, or with hyphens."""
    name = word.lower().lstrip(".")
    endings = {"whl": PACKAGE, "wheel": PACKAGE, **{ending: kind for kind, ending in AUDIO_FORMATS.items()}}
    return endings.get(name, name.replace("-", "_"))


def format_names(items: Iterable[str]) -> Tuple[str, ...]:
    return tuple(dict.fromkeys(_format_named(word) for item in items for word in item.split()))


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Which files an export writes, and the shape of their graphs."""

    GROUP = "Export"
    NEEDS = EXPORT

    directory: str = setting(
        REQUIRED, "folder for the exported model and its card", flag="export_dir", shown="", needs="", common=True
    )
    file_name: str = setting("output_graph", "the model's file name, without an extension", flag="export_file_name")
    batch_size: int = setting(
        1, "batch size of the graph; -1 for any; clients need 1 or -1", (-1, 4096), flag="export_batch_size"
    )
    n_steps: int = setting(USUAL_STEPS, "frames that the exported graph takes in one call", (1, 4096))
    beam_width: int = setting(500, "beam width that clients use by default", (1, 1 << 20), flag="export_beam_width")
    remove_earlier: bool = setting(
        False, "remove the files that earlier exports wrote in the folder, and no others", flag="remove_export"
    )
    card: ModelCard = ModelCard()
    formats: Tuple[str, ...] = setting(
        ("pb",),
        f"{FORMATS_HELP}; pb if none",
        flag="export_format",
        shown=(),
        common=True,
    )
    quantize: bool = setting(
        True, "use 8 bits for a .tflite, and for a package's LSTM of over 512 units", flag="export_quantize"
    )
    zip: bool = setting(False, "zip a .tflite with its card and the scorer, as EXPORT_DIR.zip", flag="export_zip")
    scorer_path: str = ""  # for the zip and the package
    decoding: Tuple[Tuple[str, Any], ...] = ()  # other fields of the package's `DecoderSettings`, by name

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settle("formats", format_names(self.formats))
        if not self.formats or not set(self.formats) <= set(_CHOICES):
            raise UserError(f"--export_format is {','.join(self.formats)!r}; choose from {', '.join(_CHOICES)}.")
        if self.zip and "tflite" not in self.formats:
            raise UserError("--export_zip holds a .tflite, so tflite must be among the formats.")
        if self.batch_size == 0:
            raise UserError("--export_batch_size is 0; it must be 1 or more, or -1 for any.")
        if not self.file_name or re.search(r"[/\\]", self.file_name):
            raise UserError(f"--export_file_name is {self.file_name!r}; it must be a name without a folder.")
        if PACKAGE in self.formats:
            package_name(self.card)
            if dict(self.decoding).get("beam_width", 1) > MAX_BEAM_WIDTH:
                raise UserError(f"--export_beam_width is {self.beam_width}; a package's is at most {MAX_BEAM_WIDTH}.")

    @property
    def fixed_batch(self) -> Optional[int]:
        return self.batch_size if self.batch_size > 0 else None

    @property
    def holds_scorer(self) -> bool:
        return bool(self.scorer_path) and (self.zip or PACKAGE in self.formats)

    @property
    def package_decoder(self) -> DecoderSettings:
        return DecoderSettings(scorer_path=self.scorer_path, **dict(self.decoding))

    def model_name(self, kind: str) -> str:
        if kind == PACKAGE:
            return package_name(self.card).file_name
        return f"{self.file_name}.{file_ending(kind)}"

    def is_quantised(self, kind: str) -> bool:
        return kind == "onnx_audio_int8" or (kind == "tflite" and self.quantize)
