"""What importers take from DeepSpeech's module of this name: their flag, the cleaning of text, and the report."""

import argparse
import os
import re
from collections import Counter
from functools import lru_cache, partial
from typing import Mapping, Optional

from deepspeech_training.text.validators import Validator, load_validator
from deepspeech_training.util.helpers import secs_to_hours

_REASONS_TO_SKIP = {
    "failed": "could not be converted",
    "invalid_label": "have a transcript that was rejected",
    "too_short": "are too short for their transcript",
    "too_long": "are longer than {max_secs:g} seconds",
}
_load_once = lru_cache(maxsize=None)(load_validator)


def get_counter() -> Counter:
    """Counts of clips, and two times in samples, for the importer to add to."""
    return Counter(dict.fromkeys(["all", *_REASONS_TO_SKIP, "imported_time", "total_time"], 0))


def get_imported_samples(counter: Mapping[str, int]) -> int:
    return counter["all"] - sum(counter[reason] for reason in _REASONS_TO_SKIP)


def print_import_report(counter: Mapping[str, int], sample_rate: int, max_secs: float) -> None:
    print(f"Imported {get_imported_samples(counter)} samples.")
    for reason, words in _REASONS_TO_SKIP.items():
        if counter[reason] > 0:
            print(f"Skipped {counter[reason]} samples that {words.format(max_secs=max_secs)}.")
    total = secs_to_hours(counter["total_time"] / sample_rate)
    imported = secs_to_hours(counter.get("imported_time", 0) / sample_rate)
    # Older importers count only the total.
    print(f"Audio imported: {imported} of {total}." if counter.get("imported_time") else f"Audio in all: {total}.")


def get_importers_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--validate_label_locale", help="run this Python file; its validate_label(text) cleans the text"
    )
    return parser


def get_validate_label(args: argparse.Namespace) -> Optional[Validator]:
    """The function in the file that `args` names, `validate_label_eng` if it names none, and None if it is missing."""
    path = getattr(args, "validate_label_locale", None)
    if path is None:
        print("W There is no --validate_label_locale, so transcripts are cleaned as English.")
        return validate_label_eng
    if not os.path.exists(path):
        print(f"E --validate_label_locale {path} does not exist.")
        return None
    path = os.path.abspath(path)
    _load_once(path)
    return partial(_validate_with_file, path)  # unlike the function itself, this can be sent to a pool's processes


def _validate_with_file(path: str, label: str) -> Optional[str]:
    return _load_once(path)(label)


def validate_label_eng(label: str) -> Optional[str]:
    """Lower case and no punctuation, exactly as in DeepSpeech. None for a digit, a bracket or no words."""
    if set(label) & set("0123456789(<[]&*{"):
        return None
    spaced = re.sub(r"[-_ ]+", " ", label)
    return re.sub(r'[.,;?!:"]', "", spaced).strip().lower() or None
