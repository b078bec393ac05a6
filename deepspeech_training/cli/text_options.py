"""The options with which `import`, `align` and `label` clean transcripts."""

import argparse

from deepspeech_training.data.importers.transcripts import TextSettings, load_validator
from deepspeech_training.runtime.alphabet import read_alphabet


def add_text_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--filter_alphabet", metavar="FILE", help="skip transcripts that this alphabet cannot spell")
    add("--normalize", action="store_true", help="strip accents, and drop what is then not ASCII")
    add("--space_after_every_character", action="store_true", help="make every character a word")
    add("--validate_label_locale", metavar="FILE.py", help="run this file; its validate_label(text) cleans the text")


def text_settings(given: argparse.Namespace) -> TextSettings:
    return TextSettings(
        normalize=given.normalize,
        validator=load_validator(given.validate_label_locale) if given.validate_label_locale else None,
        alphabet=read_alphabet(given.filter_alphabet) if given.filter_alphabet else None,
        space_after_every_character=given.space_after_every_character,
    )
