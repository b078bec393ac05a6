"""The model that a package holds beside this folder, and a recogniser that opens it with no argument."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Dict, List, Optional

from .. import recognizer
from ..base.errors import UserError
from ..decoding.settings import DecoderSettings
from ..segmentation import CuttingSettings

DATA = "data"
MODEL = "output_graph.onnx"
SCORER = "lm.scorer"
CONTENTS = "package.json"
_LAYOUT = 1  # the version of these files

FOLDER = Path(os.path.abspath(__file__)).parents[2] / DATA


@dataclass(frozen=True)
class Contents:
    """What a package says of itself, in its `package.json`."""

    name: str  # as it is imported
    version: str
    has_scorer: bool
    decoding: Dict[str, Any]  # fields of `DecoderSettings`
    marks: List[List[str]]  # for each layer: weights, in hex, of which every export of the same checkpoint holds one
    layout: int = _LAYOUT

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), indent=1, sort_keys=True).encode("ascii")

    @classmethod
    def from_json(cls, content: bytes, path: str) -> "Contents":
        try:
            fields = json.loads(content)
            if fields["layout"] > _LAYOUT:
                raise UserError(f"{path} is from a later release of deepspeech-training. Upgrade to read it.")
            contents = cls(**fields)
            DecoderSettings(scorer_path="", **contents.decoding)  # It may set nothing else.
        except (ValueError, TypeError, KeyError):
            raise UserError(f"{path} is damaged. Fetch the package again.") from None
        return contents


def read_contents() -> Contents:
    path = FOLDER / CONTENTS
    try:
        return Contents.from_json(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(
            f"There is no packaged model, as {path} cannot be read: {error.strerror}. Install the package with pip, "
            "or name a .onnx."
        ) from None


def model_path() -> str:
    return str(FOLDER / MODEL)


def scorer_path() -> Optional[str]:
    return str(FOLDER / SCORER) if read_contents().has_scorer else None


def packaged_decoder(**changes: Any) -> DecoderSettings:
    """How the packaged model is decoded. Another scorer does not get the weights that were chosen for its own."""
    settings = DecoderSettings(scorer_path=scorer_path() or "", **read_contents().decoding)
    if str(changes.get("scorer_path", settings.scorer_path)) != settings.scorer_path:
        settings = DecoderSettings(beam_width=settings.beam_width)
    return replace(settings, **changes)


class Recognizer(recognizer.Recognizer):
    """A recogniser that is ready for its first chunk: the packaged model with its scorer, or another .onnx.

    Keywords change single fields of `DecoderSettings`, as in `beam_width=64`. A `decoder` replaces all of them.
    """

    def __init__(
        self,
        model: Optional[recognizer.Path] = None,
        decoder: Optional[DecoderSettings] = None,
        cutting: Optional[CuttingSettings] = None,
        threads: int = 0,
        **changes: Any,
    ) -> None:
        if model is None and decoder is None:
            settings = packaged_decoder(**changes)
        else:
            settings = replace(decoder or DecoderSettings(), **changes)
        loaded = recognizer.load_recognizer(model_path() if model is None else model, settings, cutting, threads)
        super().__init__(loaded.network, loaded.decoder, loaded.cutting)
