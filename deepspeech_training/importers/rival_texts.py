"""Which text is read, where a recording has several. A model's draft never displaces a person's own file."""

import logging
from pathlib import Path
from typing import List, Sequence, Tuple

from deepspeech_training.corpus.drafts import is_untouched, read_marks, read_record
from deepspeech_training.corpus.report import first_few
from deepspeech_training.io.storage import file_digest

log = logging.getLogger(__name__)

_SHOWN = 5
_FILLED_COPY, _OWN, _EDITED_DRAFT, _SUPERSEDED, _UNTOUCHED_DRAFT = range(5)


class RivalTexts:
    """Chooses for each recording, and names what it passed over. `extensions` are in order of preference."""

    def __init__(self, extensions: Sequence[str]) -> None:
        self._extensions = extensions
        self._passed_over: List[str] = []

    def choose(self, texts: Sequence[Path]) -> List[Path]:
        """The best, and any that are just as good."""
        if len(texts) < 2:
            return list(texts)
        ranks = {path: self._rank(path, texts) for path in texts}
        chosen = [path for path in texts if ranks[path] == min(ranks.values())]
        if len(chosen) == 1:
            self._passed_over += [f"{path} (for {chosen[0].name})" for path in texts if path not in chosen]
        return chosen

    def report(self) -> None:
        if self._passed_over:
            log.warning(
                "One text is read for each recording. To have one of these read, move the other away:\n%s",
                "\n".join(first_few(self._passed_over, _SHOWN)),
            )

    def _rank(self, path: Path, texts: Sequence[Path]) -> Tuple[int, int]:
        try:
            standing = _standing(str(path), [str(other) for other in texts if other != path])
        except OSError:  # Its reader says why.
            standing = _OWN
        return standing, extension_rank(path, self._extensions)


def extension_rank(path: Path, extensions: Sequence[str]) -> int:
    """The place of the first that its name ends in."""
    return next(rank for rank, extension in enumerate(extensions) if path.name.lower().endswith(extension))


def _standing(path: str, others: Sequence[str]) -> int:
    """A filled copy has all that its original has, unless a person has gone on working in the original."""
    if file_digest(path) in (read_record(other).original for other in others):
        return _SUPERSEDED
    original = read_record(path).original
    if original and original in map(file_digest, others):
        return _FILLED_COPY
    if is_untouched(path) and not original:
        return _UNTOUCHED_DRAFT
    return _EDITED_DRAFT if read_marks(path) else _OWN
