"""Finding a teacher's files, in a folder or on the Hugging Face hub, and the language among those that it knows.

Only descriptions and safetensors are fetched or opened. The descriptions come first, so that a teacher that will not
do is refused before its weights are downloaded and PyTorch is imported.
"""

import difflib
import importlib.util
import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any, Collection, Dict, List, NamedTuple, Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import decode_text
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
    """A teacher whose files are all on this machine."""

    name: str
    folder: Path
    config: Dict[str, Any]
    language: str  # as the teacher writes it
    weights: Tuple[str, ...]  # file names; a language's adapter comes last, and replaces what it shares with the rest


class _Incomplete(UserError):
    """A file is lacking. In the hub's cache, that is a reason to download."""


def find_teacher(name: str, language: str) -> TeacherFiles:
    """The network is used only for a hub's model that is not in the cache yet."""
    if os.path.isdir(name):
        _require_libraries()
        return _complete(_describe(Path(name).resolve().name, Path(name), language))
    repository = _hub_name(name)
    _require_libraries()
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, "config.json")
    except ValueError as error:
        raise UserError(f"--teacher {name} is neither a folder nor a name on Hugging Face: {error}") from None
    try:
        if isinstance(cached, str):
            return _complete(_describe(repository, Path(cached).parent, language))
    except _Incomplete as lack:
        log.debug("%s", lack)
    return _download(repository, language)


def _hub_name(name: str) -> str:
    """What may be a mistyped path is not sent to the hub."""
    is_explicit = name.startswith(_HUB_PREFIX)
    repository = name[len(_HUB_PREFIX) :] if is_explicit else name
    if os.path.isfile(name):
        raise UserError(f"--teacher {name} is a file. Give a teacher's folder, or a model of your own as --model.")
    if not _HUB_NAME.fullmatch(repository):
        raise UserError(f"--teacher {name} is neither a folder nor a name on Hugging Face, such as {RECOMMENDED}.")
    owner = repository.partition("/")[0]
    if os.path.isdir(owner) and not is_explicit:
        raise UserError(f"The folder {owner} has no {name}. If you mean Hugging Face, write {_HUB_PREFIX}{name}.")
    return repository


def _require_libraries() -> None:
    # The cuDNN that PyTorch brings would overwrite the one that TensorFlow needs.
    install = "In the project's folder, and in an environment without the extra [gpu], run: pip install '.[teacher]'"
    if sys.version_info < (3, 11):
        raise UserError(
            f"--teacher needs Python 3.11 or later. Make an environment with that. {install}\n"
            "The clips that it labels train on any Python, and --model works on this one."
        )
    missing = [library for library in _LIBRARIES if not importlib.util.find_spec(library)]
    if missing:
        raise UserError(f"--teacher needs the extra [teacher], for {', '.join(missing)}. {install}")


def _download(repository: str, language: str) -> TeacherFiles:
    from httpx2 import HTTPError
    from huggingface_hub import HfApi, hf_hub_download

    log.info("Asking Hugging Face for %s.", repository)
    try:
        sizes = {entry.path: getattr(entry, "size", 0) for entry in HfApi().list_repo_tree(repository)}
        if "config.json" not in sizes:
            raise _not_a_teacher(repository)
        folder = Path(hf_hub_download(repository, "config.json")).parent  # which is named after the revision
        for name in set(_DESCRIPTIONS) & set(sizes):
            hf_hub_download(repository, name, revision=folder.name)
        files = _describe(repository, folder, language)
        _require_weights(files, sizes)
        wanted = [name for name in files.weights if not (folder / name).is_file()]
        if wanted:
            megabytes = sum(sizes[name] for name in wanted) / 1e6
            log.info("Downloading %s, %.0f MB, to %s", ", ".join(wanted), megabytes, folder)
        for name in wanted:
            hf_hub_download(repository, name, revision=folder.name)
    except (OSError, HTTPError) as error:
        raise UserError(
            f"--teacher {repository} is no folder here, and cannot be fetched from Hugging Face: {first_line(error)}\n"
            "Check the name and the connection. A private or gated model needs `hf auth login`."
        ) from None
    return files


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def read_json(folder: Path, name: str) -> Dict[str, Any]:
    path = folder / name
    if not path.is_file():
        raise _Incomplete(f"The teacher in {folder} has no {name}.")
    try:
        content = json.loads(decode_text(path.read_bytes(), str(path)))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a JSON object.")
    return content


def _not_a_teacher(name: str) -> UserError:
    return UserError(
        f"{name} has no config.json, so it is no model in the form of the transformers library. "
        "A checkpoint of your own goes with --model."
    )


def _describe(name: str, folder: Path, language: str) -> TeacherFiles:
    if not (folder / "config.json").is_file():
        raise _not_a_teacher(str(folder))
    config = read_json(folder, "config.json")
    kind = config.get("model_type")
    kinds = (WHISPER, OMNILINGUAL, *CTC_TYPES)
    if kind not in kinds:
        raise UserError(f"{name} is of the type {kind!r}. A teacher is one of {', '.join(kinds)}.")
    if config.get("quantization_config"):
        raise UserError(f"{name} is quantised, which needs code of its own. Give the model that it was made from.")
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
        raise _Incomplete(f"The teacher in {folder} has no {names[0]}.")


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
                "never opened. Choose a teacher with safetensors, or convert this one if you trust it."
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


def _languages_on_card(folder: Path) -> List[str]:
    """A CTC model's README is all that tells its language. Nothing, if that says no more than "multilingual"."""
    import yaml
    from huggingface_hub import metadata_load

    try:
        stated = (metadata_load(folder / "README.md") or {}).get("language")
    except (OSError, ValueError, yaml.YAMLError):
        return []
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
