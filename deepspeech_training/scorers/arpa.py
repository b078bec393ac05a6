"""Reading a language model in the ARPA text format."""

import math
import re
from array import array
from typing import Callable, Dict, List, NamedTuple, Sequence, Tuple

import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.decoding.kenlm_layout import MAX_ORDER
from deepspeech_training.scorers.ngram_model import (
    CAPITAL_UNKNOWN,
    END,
    SPECIAL_WORDS,
    START,
    UNKNOWN,
    Level,
    NgramModel,
    in_id_order,
)
from deepspeech_training.scorers.reading import read_lines
from deepspeech_training.scorers.tokens import spare_memory

_ABSENT_UNKNOWN = -100.0  # KenLM's value for a model without <unk>.
_BYTES_PER_WORD, _BYTES_PER_NGRAM = 600, 80  # at the peak of packaging
_FIELDS = re.compile(r"[^ \t\n]+")  # Other white space may be part of a word.


class _Entries(NamedTuple):
    rows: np.ndarray  # [n-grams, order] word ids, oldest first
    values: np.ndarray  # [n-grams, 2] probability and backoff


def read_arpa(path: str, normalize: Callable[[str], str]) -> NgramModel:
    """Each word takes its normalised spelling, unless another word has it: a model in capitals is usable as it is."""
    listed, orders = _parse(path)
    has_two_unknowns = UNKNOWN in listed and CAPITAL_UNKNOWN in listed
    listed = [UNKNOWN if word == CAPITAL_UNKNOWN else word for word in listed]
    taken = set(listed)
    for index, word in enumerate(listed):
        spelling = UNKNOWN if word.lower() == UNKNOWN else normalize(word)
        if word not in SPECIAL_WORDS and spelling not in taken and _FIELDS.fullmatch(spelling):
            taken.add(spelling)
            listed[index] = spelling
    if START not in listed or END not in listed:
        raise UserError(f"{path} has no unigram for {START} or {END}. Estimate it with sentence marks.")
    words = in_id_order(listed)
    ids = {word: index for index, word in enumerate(words)}
    renumbered = np.array([ids[word] for word in listed], np.int32)
    unigrams = np.tile(np.array([_ABSENT_UNKNOWN, 0], np.float32), (len(words), 1))
    unigrams[renumbered] = orders[0].values  # of <unk> and <UNK> the later counts, as in KenLM
    orders = [_Entries(renumbered[rows], values) for rows, values in orders]
    if has_two_unknowns:
        orders = [_without_repeated_unknowns(entries) for entries in orders]
    return NgramModel(words, _arrange(Level(np.arange(len(words)), *unigrams.T), orders, path))


def _without_repeated_unknowns(entries: _Entries) -> _Entries:
    """Of n-grams that differed only in the spelling of <unk>, whose id is 0, the first stays."""
    rows, values = entries
    affected = np.flatnonzero((rows == 0).any(axis=1))
    if not len(affected):
        return entries
    _, firsts = np.unique(rows[affected], axis=0, return_index=True)
    repeats = np.delete(affected, firsts)
    return _Entries(np.delete(rows, repeats, axis=0), np.delete(values, repeats, axis=0))


def _check_memory(counts: Sequence[int], path: str) -> None:
    needed = _BYTES_PER_WORD * sum(counts[:1]) + _BYTES_PER_NGRAM * sum(counts)
    spare = spare_memory()
    if needed > spare:
        raise UserError(
            f"{path} declares {sum(counts):,} n-grams, which need about {needed >> 20:,} MB, and this process may use "
            f"{spare >> 20:,} MB more. Make a binary of it with KenLM's build_binary, and give that as --lm."
        )


def _parse(path: str) -> Tuple[List[str], List[_Entries]]:
    lines = read_lines(path)
    if not any(line.strip() == "\\data\\" for (_, line), _ in zip(lines, range(1000))):
        raise UserError(f"{path} is neither a KenLM binary nor an ARPA model. To build from text, give it as --text.")
    declared: List[int] = []
    ids: Dict[str, int] = {}
    sections: List[Tuple[array, array]] = []
    for number, line in lines:
        fields, order = _FIELDS.findall(line), len(sections)
        if fields == ["\\end\\"]:
            break
        if fields == [f"\\{order + 1}-grams:"]:
            if not order:
                _check_memory(declared, path)
            sections.append((array("i"), array("f")))
        elif fields and not order:
            match = re.fullmatch(rf"ngram{len(declared) + 1}=(\d{{1,18}})", "".join(fields))
            if not match:
                raise UserError(f"{path}:{number} should be `ngram {len(declared) + 1}=COUNT` or `\\1-grams:`.")
            declared.append(int(match[1]))
        elif fields:
            try:
                probability, backoff = float(fields[0]), float(" ".join(fields[order + 1 :]) or 0)
                if len(fields) <= order or not (probability <= 0 and backoff < 100):
                    raise ValueError
                if order == 1:
                    ids.setdefault(fields[1], len(ids))
                sections[-1][0].extend(map(ids.__getitem__, fields[1 : order + 1]))
            except ValueError:
                raise UserError(
                    f"{path}:{number} should be a log10 probability, {order} word(s) and perhaps a backoff."
                ) from None
            except KeyError as error:
                raise UserError(f"{path}:{number} has the word {error}, which is not among the unigrams.") from None
            sections[-1][1].extend((probability, backoff))
    else:
        raise UserError(f"{path} is truncated: it has no \\end\\ line.")
    found = [len(values) // 2 for _, values in sections]
    if found != declared:
        raise UserError(f"{path} declares {declared} n-grams, order by order, but lists {found}.")
    if not 2 <= len(found) <= MAX_ORDER or not all(found):
        raise UserError(f"{path} has {found} n-grams. A scorer needs 2 to {MAX_ORDER} orders, none of them empty.")
    if len(ids) != found[0]:
        raise UserError(f"{path} lists a unigram twice.")
    return list(ids), [
        _Entries(np.asarray(rows).reshape(-1, order), np.asarray(values).reshape(-1, 2))
        for order, (rows, values) in enumerate(sections, 1)
    ]


def _locate(levels: Sequence[Level], rows: np.ndarray) -> np.ndarray:
    """The index of each n-gram in its level, or -1."""
    index = rows[:, -1].astype(np.int64)
    for depth in range(1, rows.shape[1]):
        keys, wanted = levels[depth].keys, index * len(levels[0].keys) + rows[:, -1 - depth]
        index = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        index[keys[index] != wanted] = -1
    return index


def _arrange(unigrams: Level, orders: List[_Entries], path: str) -> List[Level]:
    levels = [unigrams]
    while len(levels) < len(orders):
        depth = len(levels)
        rows, values = orders[depth]
        suffixes, contexts = _locate(levels, rows[:, 1:]), _locate(levels, rows[:, :-1])
        missing = np.concatenate([rows[suffixes < 0, 1:], rows[contexts < 0, :-1]])
        if len(missing):
            # KenLM reaches an n-gram through its parts, which SRILM's pruning may drop: add them and go back a level.
            missing, below = np.unique(missing, axis=0), orders[depth - 1]
            blanks = np.tile(np.array([math.nan, 0], np.float32), (len(missing), 1))
            orders[depth - 1] = _Entries(np.concatenate([below.rows, missing]), np.concatenate([below.values, blanks]))
            levels.pop()
            continue
        backed_off = np.minimum(levels[-1].probabilities[suffixes] + levels[-1].backoffs[contexts], 0)
        probabilities = np.where(np.isnan(values[:, 0]), backed_off, values[:, 0])
        keys, places = np.unique(suffixes * len(unigrams.keys) + rows[:, 0], return_index=True)
        if len(keys) < len(rows):
            raise UserError(f"{path} lists a {depth + 1}-gram twice.")
        levels.append(Level(keys, probabilities[places], values[places, 1]))
    return levels
