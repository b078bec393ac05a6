import pytest

from deepspeech_training.errors import UserError
from deepspeech_training.text.cleaner import Cleaner, TextSettings
from deepspeech_training.text.replacements import MAX_TABLE_BYTES, Replacements, read_replacements

PAIRS = (("Dr.", "doctor"), ("%", "per cent"), ("#", "number"), ("e.g.", "for example"))
TABLE = Replacements(
    (
        *PAIRS,
        *[("&", "and"), ("$", "dollars"), ("m", "metres"), ("km", "kilometres"), ("km/h", "an hour")],
        *[("US", "united states"), ("[noise]", ""), ("and", "plus"), ("7", "sedam"), ("कि", "x"), ("円", "えん")],
    )
)


def read(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode("utf-8") if isinstance(text, str) else text)
    return read_replacements(str(path))


@pytest.mark.parametrize(
    "written, said",
    [
        ("Dr. No, DR.No, dr.", "doctor No, doctor No, doctor"),
        ("5%, R&D, #1, 5%&", "five per cent, R and D, number one, five per cent and"),
        ("E. g. this", "for example this"),
        ("I'm 5m from him", "I'm five metres from him"),
        ("5 km/h, 5 km", "five an hour, five kilometres"),
        ("the US and us", "the united states plus us"),
        ("$5 or 6$ 8", "five dollars or six dollars eight"),
        ("$5 million, $5k, $5-6", "$5 million, $5k, $5-6"),
        ("so [noise]yes", "so yes"),
        ("7, 17, 7.5, 7th", "sedam, seventeen, 7.5, 7th"),
        ("किताब कि", "किताब x"),
        ("百円です", "百えんです"),
    ],
)
def test_whole_words_are_replaced_once_and_then_numbers(written, said):
    assert Cleaner(TextSettings(language="en", replacements=TABLE)).written_out(written) == said


@pytest.mark.parametrize("separator", [",", ", ", "\t", ";", " | ", "=", " = ", " -> ", "=>", " → ", ": ", "    "])
@pytest.mark.parametrize("top", ["", "# My table\n\n", "\ufeffFrom{}To\n", "Abbreviations\n\nwritten{}spoken\n"])
def test_a_table_is_read_as_it_is_typed(tmp_path, separator, top):
    rows = "".join(f"{written}{separator}{spoken}\r\n" for written, spoken in PAIRS)
    assert read(tmp_path, top.format(separator) + rows + "\n").pairs == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        'sep=;\n"Dr.";"doctor";;\n;;;\n"a;b";"a, b"\nuh;\n',
        ",,\n,Dr.,doctor\n,a;b,\"a, b\"\n,uh,\n,uh,\n",
        "Note\tReplace with\tFind\nok\tdoctor\tDr.\n\ta, b\ta;b\nfiller\t\tuh",
    ],
)  # fmt: skip
def test_a_table_is_read_as_a_spreadsheet_saves_it(tmp_path, text):
    assert read(tmp_path, text).pairs == (("Dr.", "doctor"), ("a;b", "a, b"), ("uh", ""))


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "has no replacements"),
        ("from,to\n", "has no replacements"),
        ("a,b\nc,d\nSt. saint\n", "table.csv:3 has one column, 'St. saint'"),
        ("a,b\ni.e.,that is, then\n", "table.csv:2 has too many columns"),
        ('a,b\nc,"d\ne"\n', "table.csv:2 opens a double quote"),
        ("a,b\n,c\n", "table.csv:2 must start with what is written"),
        ("St.,saint\n\nSt.,street\n", "table.csv:3 reads 'St.' as 'street', and line 1 as 'saint'"),
        ("a," + "b" * 20_000, "table.csv:1 has over 10,000 characters"),
        ("é,e".encode("cp1252"), "table.csv:1 is not UTF-8"),
        (b"PK\x03\x04", "is a spreadsheet"),
        (b"a,b\n" * MAX_TABLE_BYTES, "is over 4 MB"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_a_bad_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_row_that_may_be_a_title_gets_a_warning(tmp_path, caplog):
    assert read(tmp_path, "My table,\nc\u030c.,c\u030ci\u0301slo\n").pairs == (("My table", ""), ("č.", "číslo"))
    assert "table.csv:1 removes 'My table' from the text. If it is a title" in caplog.text
    assert read(tmp_path, "Saved,today\nfrom,to\na,b\n").pairs == (("a", "b"),)
    assert "table.csv:1 is above the header" in caplog.text


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(UserError, match="Cannot read .*none.csv as a --replace table: No such file"):
        read_replacements(str(tmp_path / "none.csv"))
