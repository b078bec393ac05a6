"""The options with which `import`, `align` and `label` clean transcripts."""

import argparse

from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.text.cleaner import TextSettings
from deepspeech_training.text.number_languages import language_code, require_number_words
from deepspeech_training.text.replacements import read_replacements
from deepspeech_training.text.validators import load_validator


def add_text_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--language", default="", metavar="L", help="the text's language, as in en or pt-BR; numbers are written out")
    add("--replace", default="", metavar="FILE", help="a table of abbreviations and symbols, and what is said for each")
    add("--filter_alphabet", metavar="FILE", help="skip transcripts that this alphabet cannot spell")
    add(
        "--letters",
        metavar="MARKS",
        help="the marks that are letters, as in ':?' (found, and then remembered)",
    )
    add("--normalize", action="store_true", help="strip accents, and drop what is then not ASCII")
    add("--space_after_every_character", action="store_true", help="make every character a word")
    add("--validate_label_locale", metavar="FILE.py", help="run this file; its validate_label(text) cleans the text")


def text_settings(given: argparse.Namespace, any_language: bool = False) -> TextSettings:
    """With `any_language`, --language may be one that has no number words, since it has another use too."""
    if not any_language:
        require_number_words(given.language)
    return TextSettings(
        normalize=given.normalize,
        validator=load_validator(given.validate_label_locale) if given.validate_label_locale else None,
        alphabet=read_alphabet(given.filter_alphabet) if given.filter_alphabet else None,
        space_after_every_character=given.space_after_every_character,
        language=language_code(given.language),
        replacements=read_replacements(given.replace),
        letters=given.letters,
    )
