"""What a package is called: by `import`, by pip, and as a file. It follows from the card's name and version."""

import keyword
import re
import unicodedata
from pathlib import Path
from typing import List, NamedTuple

from packaging.version import InvalidVersion, Version

from deepspeech_training.errors import UserError
from deepspeech_training.export.card import ModelCard
from deepspeech_training.runtime.base.files import shell_quote

LONGEST_NAME = 60  # Windows allows a path 260 characters, and compiled code is cached deep inside the package.
_TAKEN_NAMES = Path(__file__).with_name("taken_names.txt")
_IMPORTABLE = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")


class PackageName(NamedTuple):
    """A package's name as it is imported, and its version in the normal form of PEP 440."""

    module: str
    version: str

    @property
    def stem(self) -> str:
        return f"{self.module.lower()}-{self.version}"

    @property
    def file_name(self) -> str:
        return f"{self.stem}-py3-none-any.whl"


def _is_taken(name: str) -> bool:
    return name.lower() in re.sub("#.*", "", _TAKEN_NAMES.read_text("ascii")).split()


def _module_name(given: str) -> str:
    """A name that can be imported stays as it is. Any other goes into lower case, with no accents, and underscores."""

    def refusal(reason: str, example: str) -> UserError:
        return UserError(
            f"--export_model_name {given!r} cannot name a package: {reason}. Give another, such as {example}."
        )

    plain = "".join(each for each in unicodedata.normalize("NFKD", given) if not unicodedata.combining(each))
    words = re.findall(r"[^\W_]+", plain.lower())
    name = given.strip() if _IMPORTABLE.fullmatch(given.strip()) else "_".join(words)
    if not name.isascii():
        letter = next(each for each in name if not each.isascii())
        raise refusal(f"pip takes only the letters a to z, not {letter!r}", "my_model")
    if not name:
        raise refusal("it has no letters", "my_model")
    if len(name) > LONGEST_NAME:
        raise refusal(f"it has {len(name)} characters, and the limit is {LONGEST_NAME}", "my_model")
    if name[0].isdigit():
        raise refusal("Python imports no name that starts with a digit", f"model_{name}")
    if keyword.iskeyword(name):
        raise refusal(f"{name} is a keyword of Python", f"{name.lower()}_model")
    if _is_taken(name):
        raise refusal(f"Python, the system or a library that it needs has the name {name.lower()}", f"{name}_model")
    return name


def _version(given: str) -> str:
    try:
        return str(Version(given))
    except InvalidVersion:
        example = ".".join(re.findall("[0-9]+", given)[:4]) or "1.0"
        raise UserError(
            f"--export_model_version {given!r} is not a version that pip takes (PEP 440). Give one such as "
            f"{example}, {example}rc1 or {example}+label."
        ) from None


def package_name(card: ModelCard) -> PackageName:
    """Raises UserError if the card's name or version cannot be a package's."""
    return PackageName(_module_name(card.model_name), _version(card.model_version))


def package_usage(path: str, module: str) -> List[str]:
    return [
        f"In an application, on Python 3.9 or later, as `from {module} import Model` or:",
        f"  pip install {shell_quote(path)}",
        f"  python -m {module} AUDIO",
    ]
