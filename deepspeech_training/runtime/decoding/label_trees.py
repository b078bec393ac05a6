"""Trees of labels in flat arrays: the prefixes of a vocabulary, and backoff n-gram models of labels.

Node 0 is the root. The children of node i are the nodes from `first[i]` up to `first[i + 1]`, in the order of their
labels, so a spare node ends the array. Logs are natural.
"""

from typing import Any, List, Sequence, Tuple

import numpy as np

from ..base.jit import inner
from .kenlm_layout import Damaged

ROOT, NO_NODE = 0, -1
PREFIX = np.dtype(
    [
        ("label", "<i4"),
        ("first", "<i4"),
        ("word", "<i4"),  # the id of the unit that ends here, or 0
        ("log_mass", "<f4"),  # of all the units that begin so
    ]
)
LABEL_NGRAM = np.dtype(
    [
        ("label", "<i4"),
        ("first", "<i4"),
        ("shorter", "<i4"),  # the node without the oldest label
        ("log_probability", "<f4"),
        ("log_backoff", "<f4"),
    ]
)
# Besides the alphabet's labels, a label model has these two, which are counted from the alphabet's size.
END_OFFSET, START_OFFSET = 0, 1
_LARGEST_LOG = 1e6


@inner
def start_context(label_count: int) -> int:
    """The node of a label model at which a word or a sentence begins."""
    return 1 + label_count + START_OFFSET


@inner
def child(tree: np.ndarray, node: int, label: int) -> int:
    """The node that `label` leads to, or NO_NODE."""
    if node == NO_NODE:
        return NO_NODE
    low, high = np.int64(tree[node].first), np.int64(tree[node + 1].first)
    while low < high:
        middle = (low + high) >> 1
        if tree[middle].label == label:
            return int(middle)
        low, high = (middle + 1, high) if tree[middle].label < label else (low, middle)
    return NO_NODE


@inner
def predict(model: np.ndarray, context: Any, label: int) -> Tuple[float, int]:
    """ln P(label | context), and the context after it."""
    total = 0.0
    while context != ROOT:
        found = child(model, context, label)
        if found != NO_NODE:
            break
        total += model[context].log_backoff
        context = np.int64(model[context].shorter)
    if context == ROOT:
        found = np.int64(label + 1)
    total += model[found].log_probability
    # A context that predicts nothing is its shorter one. Naming that lets more hypotheses share their results.
    while found != ROOT and model[found].first == model[found + 1].first:
        found = np.int64(model[found].shorter)
    return total, found


def prefix_tree(entries: Sequence[Sequence[int]], words: Sequence[int], masses: Sequence[float]) -> np.ndarray:
    """The tree of some label sequences, none of them empty, each with its word id and its mass."""
    lengths = np.array([len(entry) for entry in entries], np.int64)
    labels = np.fromiter((label for entry in entries for label in entry), np.int64, lengths.sum())
    starts, size = np.cumsum(lengths) - lengths, labels.max(initial=0) + 1
    word_ids, weights = np.asarray(words, np.int32), np.asarray(masses, np.float64)
    levels, parents = [np.zeros(1, PREFIX)], [np.zeros(0, np.int64)]
    unfinished, reached, count = np.arange(len(entries)), np.zeros(len(entries), np.int64), 1
    while len(unfinished):
        depth = len(levels)
        keys, places = np.unique(reached * size + labels[starts[unfinished] + depth - 1], return_inverse=True)
        level = np.zeros(len(keys), PREFIX)
        level["label"] = keys % size
        level["log_mass"] = np.log(np.bincount(places, weights[unfinished]) + 1e-300)
        ends = lengths[unfinished] == depth
        level["word"][places[ends]] = word_ids[unfinished[ends]]
        levels.append(level)
        parents.append(keys // size)
        unfinished, reached = unfinished[~ends], count + places[~ends]
        count += len(keys)
    return linked(levels, parents)


def linked(levels: List[np.ndarray], parents: List[np.ndarray]) -> np.ndarray:
    """A tree from its nodes, depth by depth, and the ascending parents of all but the root."""
    tree = np.concatenate([*levels, np.zeros(1, levels[0].dtype)])
    tree["first"] = 1 + np.searchsorted(np.concatenate(parents), np.arange(len(tree)))
    return tree


def check_prefixes(tree: np.ndarray, word_count: int) -> None:
    """Raises Damaged unless every walk stays inside the tree, and every word inside the language model."""
    _check_links(tree)
    if not (0 <= tree["word"].min() <= tree["word"].max() < word_count and _is_finite(tree["log_mass"])):
        raise Damaged("its tree of words is not valid")


def check_label_model(model: np.ndarray, label_count: int) -> None:
    """Raises Damaged unless every query stays inside the model, and ends."""
    _check_links(model)
    shorter = model["shorter"][1:]
    if not (
        model["first"][1] == label_count + START_OFFSET + 2
        and ((shorter >= 0) & (shorter <= np.arange(len(shorter)))).all()
        and _is_finite(model["log_probability"])
        and _is_finite(model["log_backoff"])
    ):
        raise Damaged("its model of spelling is not valid")


def _check_links(tree: np.ndarray) -> None:
    first = tree["first"]
    if len(tree) < 2 or first[0] != 1 or first[-1] != len(tree) - 1 or (first[1:] < first[:-1]).any():
        raise Damaged("its open vocabulary's links are not valid")


def _is_finite(logs: np.ndarray) -> bool:
    return bool(logs.min() > -_LARGEST_LOG and logs.max() < _LARGEST_LOG)
