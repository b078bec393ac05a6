"""Finding a pretrained model's files, in a folder or on the Hugging Face hub, and a teacher's name for a language.

Only descriptions and safetensors are fetched or opened. The descriptions come first, so that a model that will not
do is refused before its weights are downloaded and PyTorch is imported.
"""

import difflib
import importlib.util
import json
import logging
import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any, Callable, Collection, Dict, List, NamedTuple, Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import HEADLINE
from deepspeech_training.io.storage import file_digest
from deepspeech_training.runtime.base.files import decode_text
from deepspeech_training.spec import RECOMMENDED_ENCODER
from deepspeech_training.text.number_languages import base_language

log = logging.getLogger(__name__)

RECOMMENDED = "openai/whisper-large-v3-turbo"
WHISPER = "whisper"
OMNILINGUAL = "omniasr_ctc"
# Those whose labels are in vocab.json, and whose blank is the padding token.
CTC_TYPES = (
    *("wav2vec2", "wav2vec2-bert", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio"),
    *("unispeech", "unispeech-sat", "sew", "sew-d"),
)
ENCODER_TYPES = ("wav2vec2-bert", "wav2vec2", "hubert", "wavlm", WHISPER)
_LIBRARIES = ("torch", "transformers", "langcodes")
_HUB_PREFIX = "hf:"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_DESCRIPTIONS = (
    *("config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json", "README.md"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt", "added_tokens.json", _INDEX),
)
_OWN_MODEL = "For a language that no teacher knows, train a model on what is transcribed, and give it as --model."


class TeacherFiles(NamedTuple):
    """A teacher or an encoder whose files are all on this machine."""

    name: str
    folder: Path
    config: Dict[str, Any]
    language: str  # as the teacher writes it
    weights: Tuple[str, ...]  # file names; a language's adapter comes last, and replaces what it shares with the rest

    @property
    def licence(self) -> str:
        return str(_card(self.folder).get("license") or "not stated")

    @property
    def revision(self) -> str:
        """The hub's commit, after which its cache names a folder."""
        return self.folder.name if re.fullmatch("[0-9a-f]{40}", self.folder.name) else ""

    def weight_digests(self) -> List[str]:
        return [file_digest(str(self.folder / name)) for name in self.weights]


class _Incomplete(UserError):
    """A file is lacking. In the hub's cache, that is a reason to download."""


class _Role(NamedTuple):
    """What a pretrained model is wanted for."""

    flag: str
    example: str
    otherwise: str  # how a model of the user's own is given
    describe: Callable[[str, Path, Dict[str, Any]], TeacherFiles]  # of a name, a folder and a config


def find_teacher(name: str, language: str) -> TeacherFiles:
    """The network is used only for a hub's model that is not in the cache yet."""
    own = "A model of your own goes with --model."
    return _find(name, _Role("--teacher", RECOMMENDED, own, partial(_describe_teacher, language)))


def find_encoder(name: str) -> TeacherFiles:
    """The same for a model whose encoder alone is wanted."""
    own = "A checkpoint of your own goes with --load_checkpoint_dir."
    return _find(name, _Role("--encoder", RECOMMENDED_ENCODER, own, _describe_encoder))


def _find(name: str, role: _Role) -> TeacherFiles:
    if os.path.isdir(name):
        _require_libraries(role)
        return _complete(_describe(Path(name).resolve().name, Path(name), role))
    repository = _hub_name(name, role)
    _require_libraries(role)
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, "config.json")
    except ValueError as error:
        raise UserError(f"{role.flag} {name} is neither a folder nor a name on Hugging Face: {error}") from None
    try:
        if isinstance(cached, str):
            return _complete(_describe(repository, Path(cached).parent, role))
    except _Incomplete as lack:
        log.debug("%s", lack)
    return _download(repository, role)


def _hub_name(name: str, role: _Role) -> str:
    """What may be a mistyped path is not sent to the hub."""
    is_explicit = name.startswith(_HUB_PREFIX)
    repository = name[len(_HUB_PREFIX) :] if is_explicit else name
    if os.path.isfile(name):
        raise UserError(f"{role.flag} {name} is a file. Give a pretrained model's folder. {role.otherwise}")
    if not _HUB_NAME.fullmatch(repository):
        raise UserError(f"{role.flag} {name} is neither a folder nor a name on Hugging Face, such as {role.example}.")
    owner = repository.partition("/")[0]
    if os.path.isdir(owner) and not is_explicit:
        raise UserError(f"The folder {owner} has no {name}. If you mean Hugging Face, write {_HUB_PREFIX}{name}.")
    return repository


def _require_libraries(role: _Role) -> None:
    # The cuDNN that PyTorch brings would overwrite the one that TensorFlow needs.
    install = "In the project's folder, and in an environment without the extra [gpu], run: pip install '.[teacher]'"
    if sys.version_info < (3, 11):
        raise UserError(
            f"{role.flag} needs Python 3.11 or later. Make an environment with that. {install}\n"
            "Clips that are labelled there train on any Python."
        )
    missing = [library for library in _LIBRARIES if not importlib.util.find_spec(library)]
    if missing:
        raise UserError(f"{role.flag} needs the extra [teacher], for {', '.join(missing)}. {install}")


def _download(repository: str, role: _Role) -> TeacherFiles:
    from httpx2 import HTTPError
    from huggingface_hub import HfApi, hf_hub_download

    log.info("Asking Hugging Face for %s.", repository)
    try:
        sizes = {entry.path: getattr(entry, "size", 0) for entry in HfApi().list_repo_tree(repository)}
        if "config.json" not in sizes:
            raise _has_no_config(repository, role)
        folder = Path(hf_hub_download(repository, "config.json")).parent  # which is named after the revision
        for name in set(_DESCRIPTIONS) & set(sizes):
            hf_hub_download(repository, name, revision=folder.name)
        files = _describe(repository, folder, role)
        _require_weights(files, sizes)
        wanted = [name for name in files.weights if not (folder / name).is_file()]
        if wanted:
            megabytes = sum(sizes[name] for name in wanted) / 1e6
            message = "Downloading %s, %.0f MB, to %s. Its licence is %s."
            log.info(message, ", ".join(wanted), megabytes, folder, files.licence, extra=HEADLINE)
        for name in wanted:
            hf_hub_download(repository, name, revision=folder.name)
    except (OSError, HTTPError) as error:
        raise UserError(
            f"{role.flag} {repository} is no folder here, and cannot be fetched from Hugging Face: "
            f"{first_line(error)}\nCheck the name and the connection. A private or gated model needs `hf auth login`."
        ) from None
    return files


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def read_json(folder: Path, name: str) -> Dict[str, Any]:
    path = folder / name
    if not path.is_file():
        raise _Incomplete(f"The model in {folder} has no {name}.")
    try:
        content = json.loads(decode_text(path.read_bytes(), str(path)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a JSON object.")
    return content


def _has_no_config(name: str, role: _Role) -> UserError:
    return UserError(
        f"{name} has no config.json, so it is no model in the form of the transformers library. {role.otherwise}"
    )


def _describe(name: str, folder: Path, role: _Role) -> TeacherFiles:
    if not (folder / "config.json").is_file():
        raise _has_no_config(str(folder), role)
    config = read_json(folder, "config.json")
    if config.get("quantization_config"):
        raise UserError(f"{name} is quantised, which needs code of its own. Give the model that it was made from.")
    return role.describe(name, folder, config)


def _describe_encoder(name: str, folder: Path, config: Dict[str, Any]) -> TeacherFiles:
    kind = config.get("model_type")
    if kind not in ENCODER_TYPES:
        raise UserError(
            f"{name} is of the type {kind!r}. A speech encoder is one of {', '.join(ENCODER_TYPES)}, "
            f"such as {RECOMMENDED_ENCODER}."
        )
    _require_any(folder, "preprocessor_config.json", "processor_config.json")
    return TeacherFiles(name, folder, config, "", _weight_files(folder))


def _describe_teacher(language: str, name: str, folder: Path, config: Dict[str, Any]) -> TeacherFiles:
    kind = config.get("model_type")
    kinds = (WHISPER, OMNILINGUAL, *CTC_TYPES)
    if kind not in kinds:
        raise UserError(f"{name} is of the type {kind!r}. A teacher is one of {', '.join(kinds)}.")
    weights = _weight_files(folder)
    if kind == WHISPER:
        _require_any(folder, "tokenizer.json", "merges.txt")
        return TeacherFiles(name, folder, config, _choose(language, _whisper_languages(folder), name), weights)
    _require_any(folder, "preprocessor_config.json", "processor_config.json")
    if kind == OMNILINGUAL:  # One set of labels serves all its languages.
        _require_any(folder, "tokenizer.json")
        return TeacherFiles(name, folder, config, language, weights)
    vocabulary = read_json(folder, "vocab.json")
    if any(isinstance(labels, dict) for labels in vocabulary.values()):  # MMS has labels for each language
        language = _choose(language, list(vocabulary), name)
        # A fine-tuned model has its one language's adapter among its weights.
        adapters = [f"adapter.{language}.safetensors"] if len(vocabulary) > 1 else []
        return TeacherFiles(name, folder, config, language, (*weights, *adapters))
    known = _languages_on_card(folder)
    return TeacherFiles(name, folder, config, _choose(language, known, name) if known else "", weights)


def _require_any(folder: Path, *names: str) -> None:
    if not any((folder / name).is_file() for name in names):
        raise _Incomplete(f"The model in {folder} has no {names[0]}.")


def _weight_files(folder: Path) -> Tuple[str, ...]:
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return (_WEIGHTS,)
    shards = read_json(folder, _INDEX).get("weight_map")
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
        raise UserError(f"{folder / _INDEX} must list .safetensors files of its own folder, and nothing else.")
    return tuple(names)


def _complete(files: TeacherFiles) -> TeacherFiles:
    _require_weights(files, [path.name for path in files.folder.iterdir() if path.is_file()])
    return files


def _require_weights(files: TeacherFiles, present: Collection[str]) -> None:
    for name in files.weights:
        if name not in present:
            raise _Incomplete(
                f"{files.name} has no {name}. Weights in .bin or .pt files are pickles, which can run code, and are "
                "never opened. Choose a model with safetensors, or convert this one if you trust it."
            )


def _whisper_languages(folder: Path) -> List[str]:
    generation = read_json(folder, "generation_config.json")
    if generation.get("is_multilingual") is False:
        return ["en"]
    if not isinstance(generation.get("lang_to_id"), dict):
        raise UserError(
            f"{folder / 'generation_config.json'} lists no languages as lang_to_id. "
            "Take that file from the Whisper model that this one was made from."
        )
    return [token.strip("<|>") for token in generation["lang_to_id"]]


def _card(folder: Path) -> Dict[str, Any]:
    """The facts at the top of a model's README."""
    import yaml
    from huggingface_hub import metadata_load

    try:
        return metadata_load(folder / "README.md") or {}
    except (OSError, ValueError, yaml.YAMLError):
        return {}


def _languages_on_card(folder: Path) -> List[str]:
    """A CTC model's README is all that tells its language. Nothing, if that says no more than "multilingual"."""
    stated = _card(folder).get("language")
    tags: List[Any] = stated if isinstance(stated, list) else [stated]
    return tags if all(isinstance(tag, str) and plain_language(tag) for tag in tags) else []


def plain_language(tag: str) -> Optional[str]:
    """One spelling for ru, rus and ru-RU, and for a language and the group that it is the main one of: cmn and zh."""
    import langcodes

    try:
        language = langcodes.Language.get(base_language(tag)).prefer_macrolanguage().language
    except ValueError:
        return None
    return "no" if language == "nb" else language  # Whisper's Norwegian is Bokmål


def _choose(language: str, known: List[str], teacher: str) -> str:
    plain = plain_language(language)
    matches = [tag for tag in known if tag.lower() == language.lower()]
    matches = matches or [tag for tag in known if plain and plain_language(tag) == plain]
    if len(matches) > 1:
        raise UserError(f"{teacher} knows several kinds of {language}. Give one as --language: {', '.join(matches)}.")
    if matches:
        return matches[0]
    shown = known if len(known) <= 120 else difflib.get_close_matches(language.lower(), known, 10, 0)
    raise UserError(
        f"{teacher} does not know the language {language!r}. Give its ISO 639 code. "
        f"The teacher has {'' if shown is known else 'among others '}{', '.join(sorted(shown))}.\n"
        f"If it was fine-tuned under another language's code, give that as --teacher_language.\n{_OWN_MODEL}"
    )
