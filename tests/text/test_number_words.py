import re

import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.importers import kaldi, librispeech, voxforge
from deepspeech_training.runtime.alphabet import Alphabet
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.corpus_rules import Rejected, plain_sentence
from deepspeech_training.text.number_languages import LANGUAGES, base_language, language_code, require_number_words
from deepspeech_training.text.replacements import Replacements

RULES = [plain_sentence, kaldi.RULES.clean, librispeech.RULES.clean, voxforge.RULES.clean]


def spoken(language, text):
    return Cleaner(TextSettings(language=language)).written_out(text)


@pytest.mark.parametrize(
    "language, written, said",
    [
        ("en", "I saw 25 cats, (0) and “7”.", "I saw twenty five cats, (zero) and “seven”."),
        ("en", "4 7 1", "four seven one"),
        ("en", "12,500 or 1,234,567", "twelve thousand five hundred or one million two hundred and thirty four "
         "thousand five hundred and sixty seven"),
        ("en", "There were 25. Then 2000...", "There were twenty five. Then two thousand..."),
        ("en", "2,345", "two thousand three hundred and forty five"),
        ("en-US", "101", "one hundred one"),
        ("en-IN", "200000", "two lakh"),
        ("ru", "— 25 лет и 2 года", "— двадцать пять лет и два года"),
        ("ru", "2000 рублей, 12 345", "две тысячи рублей, двенадцать тысяч триста сорок пять"),
        ("ru", "100\u00a0200 и 3000000", "сто тысяч двести и три миллиона"),
        ("cs", "Je mi 25.", "Je mi dvacet pět."),
        ("cs", "Řekl да, a to 5.", "Řekl да, a to pět."),
        ("de", "25.000 Mann im Jahr 2005", "fünfundzwanzigtausend Mann im Jahr zweitausendfünf"),
        ("nl", "op 25 mei", "op vijfentwintig mei"),
        ("pt-BR", "16", "dezesseis"),
        ("pt", "16", "dezasseis"),
        ("fa", "۲۵ روز", "بیست و پنج روز"),
        ("ja", "猫が２５匹", "猫が二十五匹"),
        # What num2words has wrong.
        ("cs", "200, 300, 900", "dvě stě, tři sta, devět set"),
        ("sv", "41, 1000", "fyrtioett, ettusen"),
        ("it", "118, 163", "centodiciotto, centosessantatré"),
        ("es", "21000", "veintiún mil"),
        ("hu", "102", "százkettő"),
        ("da", "50, 60, 2300", "halvtreds, tres, to tusind tre hundrede"),
        ("tr", "1966", "bin dokuz yüz altmış altı"),
        ("fr-BE", "280, 200", "deux cent quatre vingts, deux cents"),
        ("nl", "2101", "tweeduizend honderdeen"),
        ("nb", "100", "ett hundre"),
    ],
)  # fmt: skip
def test_sure_numbers_are_written_out(language, written, said):
    assert spoken(language, written) == said


DOUBTFUL = {
    "en": "1,23|1.234|1.000|3.5|.5|007|10:30|1/2|5-10|5 – 10|-5|+5|5%|5 %|$5|€ 5|#5|25°|25th|1990s|B52|COVID-19|5-year"
    "|in 1984|2010|May 25|25 December|100 200|5551234|1½|a_1|[1]|5'10|2 + 2|1. Go|1,000,000,000,000|" + "9" * 5000,
    "ru": "3,5|1,000|25 мая|в 45 году|2000 года|1812|5-й|№ 5|глава 2|8 800 555 05|01.02.2024|602 123 456",
    "cs": "25. května|25.\nkvětna|1. Máje|v roce 1984|1.234|25letý",
    "de": "am 3. Mai|1.234|1984",
    "tr": "25'te|%5",
    "sr": "има 25 година",
    "az": "11000",
    "am": "1206386",
}


@pytest.mark.parametrize("language", DOUBTFUL)
def test_doubtful_numbers_stay_and_reject_the_transcript_under_every_rule(language):
    for written in DOUBTFUL[language].split("|"):
        assert spoken(language, written) == written
        for rule in RULES:
            with pytest.raises(Rejected, match="it has the number"):
                Cleaner(TextSettings(language=language), rule).clean(written)


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_language_gives_each_number_words_of_its_own(language):
    numbers = [*range(130), 200, 999, 1000, 3000, 10_000, 21_000, 999_999, 2 * 10**6, 999_999_000, 21 * 10**9]
    said = [spoken(language, str(number)) for number in numbers if number < LANGUAGES[language].below]
    assert len(set(said)) == len(said) > 10
    assert not re.search(r"[\d,.-]|  ", "|".join(said))


@pytest.mark.parametrize("rule", RULES)
def test_numbers_reach_every_rule(rule):
    assert Cleaner(TextSettings(language="en"), rule).clean("take 25 now") == "take twenty five now"


def test_a_validator_gets_the_words_and_never_a_doubtful_number():
    settings = TextSettings(language="en", validator=lambda text: re.sub("[^a-z ]", "", text))
    assert Cleaner(settings).clean("take 25!") == "take twenty five"
    with pytest.raises(Rejected, match="'2.5'"):
        Cleaner(settings).clean("take 2.5")


def test_the_words_are_spelt_as_the_rest_is():
    assert Cleaner(TextSettings(language="en"), kaldi.RULES.clean).clean("TAKE 25") == "TAKE TWENTY FIVE"
    assert Cleaner(TextSettings(language="de")).clean("KAPITEL 30") == "kapitel dreißig"
    assert Cleaner(TextSettings(language="cs", normalize=True)).clean("25") == "dvacet pet"
    with_hyphen = TextSettings(language="fr", alphabet=Alphabet([*" -cginqtv"]))
    assert Cleaner(with_hyphen).clean("25") == "vingt-cinq"


@pytest.mark.parametrize("typed", ["ru", "RU", "ru-RU", "ru_RU", "ru_RU.UTF-8", "rus", " Russian"])
def test_a_language_is_taken_as_people_type_it(typed):
    require_number_words(typed)
    assert base_language(typed) == "ru"
    assert spoken(typed, "5") == "пять"


def test_a_language_without_number_words_keeps_its_digits():
    assert language_code("SR-latn-rs") == "sr_Latn_RS"
    assert spoken("sw", "siku 25") == "siku 25"
    with pytest.raises(UserError, match="--language is 'sw', and numbers can be written out only in these: am ar"):
        require_number_words("sw")


def test_a_roman_numeral_is_doubtful_unless_the_table_reads_it():
    with pytest.raises(Rejected, match="it has the number 'XIX'"):
        Cleaner(TextSettings(language="ru")).clean("В XIX веке")
    settings = TextSettings(language="en", replacements=Replacements((("VIII", "the eighth"),)))
    assert Cleaner(settings).clean("I saw Henry VIII on a CD") == "i saw henry the eighth on a cd"
    assert Cleaner(TextSettings(language="it")).clean("VI DO 2") == "vi do due"
