"""A DataFrame or a list of sentences, where a keyword takes files. It is written to one, and so read like any other.

The file is in the cache and is named by its content, so that a build that is repeated finds nothing changed.
"""

import hashlib
import os
import re
from typing import Any, Iterable, List

from deepspeech_training.errors import UserError
from deepspeech_training.io.storage import absolute, cache_folder, write_file

_TEXTS = ("text", "words")
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w{1,5}")


def _stored(name: str, content: bytes) -> str:
    path = cache_folder() / "given" / hashlib.sha256(content).hexdigest()[:16] / name
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(str(path), content)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Set XDG_CACHE_HOME to a folder of yours.") from None
    return str(path)


def _is_table(value: Any) -> bool:
    return hasattr(value, "itertuples")  # A recogniser does without pandas.


def _manifest(keyword: str, table: Any) -> str:
    from deepspeech_training.corpus.manifests import csv_bytes

    table = table.astype(object).where(table.notna(), "")
    audio = next((name for name in ("wav_filename", "audio_filepath", "path") if name in table), None)
    if audio is None:
        raise UserError(f"The DataFrame of {keyword} needs the columns wav_filename and transcript.")
    table[audio] = [absolute(os.path.expanduser(str(path))) if path else "" for path in table[audio]]
    return _stored(f"{keyword}.csv", csv_bytes(table.itertuples(index=False), list(map(str, table.columns))))


def _text(keyword: str, sentences: List[Any]) -> str:
    for number, sentence in enumerate(sentences):
        if not isinstance(sentence, str):
            raise UserError(f"Item {number} of {keyword} is {sentence!r}; it must be text.")
    # An empty line keeps two items apart even where they read as prose.
    return _stored(f"{keyword}.txt", "\n\n".join(sentences).encode("utf-8", "replace"))


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, (str, bytes))


def _are_sentences(items: List[Any]) -> bool:
    """A misspelt path must not become a sentence, so most must neither be files nor end as their names do."""
    files = (not isinstance(item, str) or _FILE_NAME.fullmatch(item) or os.path.exists(item) for item in items)
    return 2 * sum(map(bool, files)) < len(items)


def as_files(keyword: str, value: Any) -> Any:
    """The keyword's value, with a path in place of each DataFrame and each list of sentences."""
    takes_text = keyword in _TEXTS
    if not (_is_list(value) and (takes_text or keyword.endswith("_files"))):
        return value
    items = [value] if _is_table(value) else list(value)
    if takes_text and _are_sentences(items):
        items = [items]
    return [
        _manifest(keyword, item) if _is_table(item) else _text(keyword, list(item)) if _is_list(item) else item
        for item in items
    ]
