"""The JSON file beside each of our checkpoints, which describes its model and the state of its run."""

import json
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Optional, Type, TypeVar

from deepspeech_training.errors import UserError
from deepspeech_training.network import HEAD, NETWORKS, Geometry
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.runtime.base.files import other_kind
from deepspeech_training.runtime.encoder import EncoderFeatures
from deepspeech_training.runtime.features import FeatureSettings
from deepspeech_training.spec import ModelSpec
from deepspeech_training.voices import TrainingSpeech, add_speakers

# Adam's first steps move every weight by the full rate, which undoes a trained model that came without its moments.
FRESH_ADAM_WARM_UP_STEPS = 200


class DevFigures(NamedTuple):
    """How some weights do on all the dev clips. The rates are greedy, and None if they were not counted."""

    loss: float
    wer: Optional[float] = None
    cer: Optional[float] = None


@dataclass(frozen=True)
class RunState:
    """With the weights and the optimiser's moments, all that a run needs to go on as if it had never stopped."""

    run_id: str
    learning_rate: float
    step: int = 0  # DeepSpeech's global_step; it also seeds dropout

    # How the run began, so that a repeated command is not applied again.
    source: str = ""
    source_speakers: str = ""  # as `speakers`
    dropped_layers: int = 0
    learning_rate_flag: Optional[float] = None

    epoch: int = 0  # epochs finished in the whole run; it seeds shuffling and augmentation
    first_epoch: int = 0  # `epoch` when the present command began; --epochs counts from here
    position: int = 0  # steps of the unfinished epoch that are done
    train_clips: str = ""  # identifies the training set
    plan: str = ""  # identifies the batches that `position` counts
    loss_sum: float = 0.0
    loss_clips: int = 0
    train_seconds: float = 0.0
    speakers: str = ""  # digests of all that these weights were trained on, in a source's run too

    dev_sets: str = ""  # identifies the clips, their augmentations and the measure behind every dev figure here
    best_loss: Optional[float] = None
    stalled_epochs: int = 0
    stopped_early: bool = False

    warm_up_steps_left: int = 0
    loss_scale: float = 32768.0
    steps_at_loss_scale: int = 0
    skipped_in_a_row: int = 0

    warm_up_steps: int = FRESH_ADAM_WARM_UP_STEPS  # the length of the warm-up that `warm_up_steps_left` counts down
    best_wer: Optional[float] = None  # of the same checkpoint as `best_loss`, if errors are counted
    average_mass: float = 0.0  # the sum of the coefficients in the weights' moving average: from 0, for none, towards 1

    best_cer: Optional[float] = None
    before: Optional[DevFigures] = None  # of a fine-tuning's source
    after: Optional[DevFigures] = None  # of its best epoch, which may be worse

    def __post_init__(self) -> None:
        for name in ("before", "after"):  # JSON has them as lists
            if getattr(self, name) is not None:
                numbers = (number if number is None else float(number) for number in getattr(self, name))
                object.__setattr__(self, name, DevFigures._make(numbers))

    @property
    def best(self) -> Optional[DevFigures]:
        return None if self.best_loss is None else DevFigures(self.best_loss, self.best_wer, self.best_cer)

    def with_best(self, figures: Optional[DevFigures]) -> "RunState":
        loss, wer, cer = figures or (None, None, None)
        return replace(self, best_loss=loss, best_wer=wer, best_cer=cer)

    def with_figures_of(self, other: "RunState") -> "RunState":
        return replace(self.with_best(other.best), dev_sets=other.dev_sets, before=other.before, after=other.after)

    @property
    def training_speech(self) -> TrainingSpeech:
        if self.source and not (self.epoch or self.position):  # the source itself, which no epoch has beaten
            return TrainingSpeech(frozenset(add_speakers(self.source_speakers, (), True).split()))
        return TrainingSpeech(frozenset(self.speakers.split()), self.train_seconds, bool(self.source))


# docs/architecture.md lists what each version adds. A field that an older file lacks takes its default.
FORMAT_VERSION = 6

_Record = TypeVar("_Record", Geometry, FeatureSettings, RunState)
_JSON_TYPES: Any = {
    float: (int, float),
    Optional[float]: (int, float, type(None)),
    Optional[DevFigures]: (DevFigures, type(None)),
}


class DamagedCheckpoint(UserError):
    """A checkpoint is torn or corrupt, so an earlier one may be used in its place."""


@dataclass(frozen=True)
class Sidecar:
    """What a checkpoint says of its model and its run."""

    # Rises with each save in a folder, since file times and steps do not survive copying and rollbacks. Baselines: 0.
    serial: int
    spec: ModelSpec
    state: RunState

    def to_json(self) -> bytes:
        alphabet, front = self.spec.alphabet, self.spec.features
        document = {
            "format_version": FORMAT_VERSION,
            "serial": self.serial,
            "geometry": asdict(self.spec.geometry),
            **({"encoder": front.stored} if isinstance(front, EncoderFeatures) else {"features": asdict(front)}),
            "alphabet": None if alphabet.bytes_mode else alphabet.labels,
            "heard_narrow_band": self.spec.heard_narrow_band,
            "run": asdict(self.state),
        }
        return json.dumps(document, indent=2, ensure_ascii=False).encode("utf-8") + b"\n"


def _record(kind: Type[_Record], values: Any) -> _Record:
    record = kind(**values)
    for field in fields(record):
        if not isinstance(getattr(record, field.name), _JSON_TYPES.get(field.type, field.type)):
            raise ValueError(f"{field.name} has the wrong type")
    return record


def parse_sidecar(content: bytes, path: str) -> Sidecar:
    try:
        document = json.loads(content)
        if document["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer deepspeech_training. Upgrade this one to open it.")
        labels = document["alphabet"]
        alphabet = Alphabet.utf8_bytes() if labels is None else Alphabet(tuple(map(str, labels)))
        heard = document.get("heard_narrow_band")
        if heard not in (True, False, None):
            raise ValueError("heard_narrow_band has the wrong type")
        encoder = document.get("encoder")
        features = EncoderFeatures.from_stored(encoder) if encoder else _record(FeatureSettings, document["features"])
        spec = ModelSpec(_record(Geometry, document["geometry"]), features, alphabet, heard)
        if spec.geometry.network not in (*NETWORKS, HEAD):
            raise UserError(
                f"{path} is of the network {spec.geometry.network!r}, which is not defined here. "
                "Open it from the program that defines it, or use its export."
            )
        return Sidecar(int(document["serial"]), spec, _record(RunState, document["run"]))
    except (ValueError, TypeError, KeyError) as error:
        damage = f"{path} is torn, or is not a checkpoint's description ({error})."
        raise DamagedCheckpoint(other_kind(content, path, "a checkpoint's description") or damage) from error
