"""The flags with which `import`, `align` and `label` clean transcripts."""

from deepspeech_training.flags.values import Flags
from deepspeech_training.runtime.alphabet import read_alphabet
from deepspeech_training.runtime.base.settings import Flag
from deepspeech_training.text.cleaner import TextSettings
from deepspeech_training.text.number_languages import language_code, require_number_words
from deepspeech_training.text.replacements import read_replacements
from deepspeech_training.text.validators import load_validator

TEXT_GROUPS = {
    "Cleaning the text": [
        Flag("language", "", "the text's language, as in en or pt-BR; numbers are written out"),
        Flag("replace", "", "a file with a table of abbreviations and symbols, and what is said for each"),
        Flag("filter_alphabet", "", "an alphabet's file; transcripts that it cannot spell are skipped"),
        Flag("letters", "", "the marks that are letters, as in ':?' (found, and then remembered)"),
        Flag("normalize", False, "strip accents, and drop what is then not ASCII"),
        Flag("space_after_every_character", False, "make every character a word"),
        Flag("validate_label_locale", "", "a Python file to run; its validate_label(text) cleans the text"),
    ]
}


def text_settings(flags: Flags, any_language: bool = False) -> TextSettings:
    """With `any_language`, --language may be one that has no number words, since it has another use too."""
    if not any_language:
        require_number_words(flags.language)
    return TextSettings(
        normalize=flags.normalize,
        validator=load_validator(flags.validate_label_locale) if flags.validate_label_locale else None,
        alphabet=read_alphabet(flags.filter_alphabet) if flags.filter_alphabet else None,
        space_after_every_character=flags.space_after_every_character,
        language=language_code(flags.language),
        replacements=read_replacements(flags.replace),
        letters=flags.given.get("letters"),
    )
