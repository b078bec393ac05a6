"""The user's own rule for transcripts, from the Python file that --validate_label_locale names."""

import os
import runpy
import sys
from contextlib import contextmanager
from typing import Callable, Iterator, Optional

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.base.files import read_head, refuse_other_kind

# Returns the cleaned text, or None to reject it.
Validator = Callable[[str], Optional[str]]


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    """Only while the user's code runs, so that a neighbour with a common name cannot replace a module of ours."""
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


def load_validator(path: str) -> Validator:
    """Run the user's Python file as a module that can import its neighbours, and return its `validate_label`."""
    if os.path.isfile(path):
        refuse_other_kind(read_head(path), path, "a Python file")
    folder = os.path.dirname(os.path.abspath(path))
    try:
        with _importing_from(folder):
            validate_label = runpy.run_path(path, run_name="validate_label_locale").get("validate_label")
    except Exception as error:
        raise UserError(f"Cannot load --validate_label_locale {path}: {type(error).__name__}: {error}") from None
    if not callable(validate_label):
        raise UserError(f"{path} must define validate_label(text), which returns the cleaned text or None.")

    def validate(text: str) -> Optional[str]:
        try:
            with _importing_from(folder):
                cleaned = validate_label(text)
        except Exception as error:
            raise UserError(f"validate_label in {path} fails on {text!r}: {type(error).__name__}: {error}") from None
        if not (cleaned is None or isinstance(cleaned, str)):
            raise UserError(f"validate_label in {path} returned {cleaned!r} for {text!r}, not text or None.")
        return cleaned

    return validate
