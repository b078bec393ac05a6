"""The speaker's place in a file's name, as --speaker_pattern gives it."""

import re
import unicodedata
from pathlib import PurePath
from typing import Pattern

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.settings import setting

_PLACE = re.compile(r"\{speaker(?::([1-9]\d?))?\}")
_EXAMPLES = "'{speaker}_*', '*-{speaker}-*' or, for its first 3 characters, '{speaker:3}*'"


def speaker_pattern_setting() -> str:
    """The field for --speaker_pattern."""
    return setting("", f"the speaker's place in a recording's name, as in {_EXAMPLES}")


def speaker_in(path: PurePath, pattern: str) -> str:
    """Raises UserError if the name does not fit, since any other speaker would be a guess."""
    name, compiled = unicodedata.normalize("NFC", path.name), _compiled(pattern)
    match = compiled.fullmatch(PurePath(name).stem) or compiled.fullmatch(name)
    if not match:
        raise UserError(f"The name of {path} does not fit --speaker_pattern {pattern!r}. Change the one or the other.")
    return match[1]


def _compiled(pattern: str) -> Pattern[str]:
    parts = _PLACE.split(unicodedata.normalize("NFC", pattern))
    if len(parts) != 3:
        raise UserError(f"--speaker_pattern is {pattern!r}. It must have {{speaker}} once, as in {_EXAMPLES}.")
    before, length, after = parts
    # The speaker is one field: it holds none of the signs that stand beside it.
    signs = "".join(sign for sign in before[-1:] + after[:1] if sign not in "*?" and not sign.isalnum())
    character = f"[^{re.escape(signs)}]" if signs else "."
    speaker = f".{{{length}}}" if length else f"{character}+"
    before, after = (re.escape(part).replace(r"\*", ".*?").replace(r"\?", ".") for part in (before, after))
    return re.compile(f"{before}({speaker}){after}", re.IGNORECASE)
