"""An empty scorer with the types of a real one, so that the search's code can be compiled before any scorer is chosen.

It is good for no frames and no hypotheses: its tables cannot be queried.
"""

import numpy as np

from .kenlm_layout import TRIE, Layout, Section
from .ngram_lookup import map_ngrams
from .open_vocabulary import TABLE_TYPES, OpenVocabulary, Tables
from .scorer import Scorer
from .settings import OpenWeights
from .vocabulary import read_vocabulary, serialize_vocabulary


def stand_in_scorer(label_count: int) -> Scorer:
    # Arrays over bytes are read-only, as those of a mapped file are. numba compiles anew for the other kind.
    data = np.frombuffer(serialize_vocabulary([[0]], 0), np.uint8)
    empty = Section(start=0, entries=0, width=0)
    layout = Layout(TRIE, (2, 0), False, empty, (empty, empty), probability_bits=0, backoff_bits=0, end=0)
    tables = Tables(*(np.frombuffer(bytes(label_count * dtype.itemsize), dtype) for dtype in TABLE_TYPES))
    opened = OpenVocabulary(tables, unknown_share=0.5, weights=OpenWeights._make(0.0 for _ in OpenWeights._fields))
    return Scorer("", layout, map_ngrams(data, layout), read_vocabulary(data, 0), False, 0.0, 0.0, opened)
