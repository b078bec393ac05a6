"""The flags of `align`, `label` and `search`, and their settings from those."""

from typing import List, Tuple, Type

from deepspeech_training.aligning.settings import AlignSettings
from deepspeech_training.errors import UserError
from deepspeech_training.flags.command import Command
from deepspeech_training.flags.text import TEXT_GROUPS, text_settings
from deepspeech_training.flags.values import Flags
from deepspeech_training.labelling.settings import LabelSettings
from deepspeech_training.loading import ModelSource
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.base.settings import Flag, Settings
from deepspeech_training.runtime.decoding.settings import DecoderSettings
from deepspeech_training.searching.settings import SearchSettings
from deepspeech_training.spec import ModelRequest
from deepspeech_training.teachers.files import RECOMMENDED

_MODEL = [
    Flag("model", "", "a checkpoint or an export, which may be a weak one"),
    Flag("alphabet_config_path", "", "the alphabet's file, for a checkpoint that does not hold its own"),
]


def _declared(*kinds: Type[Settings]) -> List[Flag]:
    return [flag for kind in kinds for flag in kind.declared_flags().values()]


ALIGNING = Command(
    {"Aligning": [*_MODEL, *_declared(AlignSettings)], **TEXT_GROUPS},
    """deepspeech-training align --model M [FLAGS] SOURCE TARGET
Cuts long recordings into clips by their running text, and writes TARGET/aligned.csv. What does not match is listed.
SOURCE is a folder of recordings with a .txt beside each, or one recording.
Run it again to go on after an interruption, or with a better model.""",
    "SOURCE TARGET",
)
_OWN_MODEL = [*_MODEL, Flag("checkpoint_dir", "", "the same as --model"), *_declared(ModelSource, DecoderSettings)]
LABELLING = Command(
    {"Labelling": _declared(LabelSettings), **TEXT_GROUPS, "Your own model, in place of a teacher": _OWN_MODEL},
    f"""deepspeech-training label (--teacher NAME --language L | --model M --scorer_path FILE) [FLAGS] SOURCE TARGET
Cuts untranscribed recordings at pauses, has a model transcribe the clips, and writes TARGET/labelled.csv.
SOURCE is a folder of recordings, or one recording. What looks invented is dropped and listed.
Run it again to go on after an interruption, or with other settings; your corrections stay.
A teacher's name on Hugging Face, such as {RECOMMENDED}, asks for its download.""",
    "SOURCE TARGET",
    implied=["one_shot_infer"],
)
SEARCHING = Command(
    {"Searching": [*_MODEL, *_declared(SearchSettings)]},
    """deepspeech-training search --model M --words W --src AUDIO --dst HITS.csv [FLAGS]
Finds where words are said, best first, and writes a table, ELAN files or a page to listen on.
The model's output is kept in the cache, so a second search of the same recordings is quick.""",
    required=["model", "words", "src", "dst"],
)


def _model(path: str, flags: Flags) -> ModelSource:
    alphabet = read_alphabet(flags.alphabet_config_path) if flags.alphabet_config_path else None
    return ModelSource(path, request=ModelRequest(alphabet=alphabet), **flags.fields_of(ModelSource))


def align_settings(source: str, target: str, flags: Flags) -> AlignSettings:
    if not flags.model:
        raise UserError("`align` needs --model, a checkpoint or an export.")
    model = _model(flags.model, flags)
    return AlignSettings(source, target, model, text_settings(flags), **flags.fields_of(AlignSettings))


def search_settings(flags: Flags) -> Tuple[ModelSource, SearchSettings]:
    return _model(flags.model, flags), flags.make(SearchSettings)


def label_settings(source: str, target: str, flags: Flags) -> LabelSettings:
    path = flags.model or flags.checkpoint_dir
    if not path:  # Beside a teacher, the alphabet of the training to come can only be meant as the filter.
        flags.given["filter_alphabet"] = flags.filter_alphabet or flags.alphabet_config_path
    return LabelSettings(
        source,
        target,
        text_settings(flags, any_language=True),
        _model(path, flags) if path else None,
        flags.make(DecoderSettings),
        flags.language.strip(),
        **flags.fields_of(LabelSettings),
    )
