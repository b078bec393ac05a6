"""The labels of a search's hypotheses, as a tree in one array, and the compiled walks through it.

Node 0 is the root. A node comes after its parent in the array, and has a later frame.
"""

import numpy as np

from .ngram_lookup import entry

NODE = np.dtype([("previous", "i4"), ("label", "i4"), ("frame", "i4"), ("probability", "f4")])
ROOT = 0


@entry
def trace(history: np.ndarray, node: int, path: np.ndarray) -> int:
    """Write the nodes from the root's child down to `node` at the end of `path`, and give where they start."""
    start = len(path)
    while node != ROOT:
        start -= 1
        path[start] = node
        node = history[node].previous
    return start


@entry
def go_back(history: np.ndarray, nodes: np.ndarray, frame: int) -> None:
    """Replace each of the `nodes` by its latest ancestor from before `frame`."""
    for index in range(len(nodes)):
        node = nodes[index]
        while history[node].frame >= frame:
            node = history[node].previous
        nodes[index] = node


@entry
def compact(history: np.ndarray, nodes: np.ndarray, places: np.ndarray) -> int:
    """Keep only the `nodes` and their ancestors, renumber them, and give their count.

    `places` is scratch space, with a zero for each node in use.
    """
    for index in range(len(nodes)):
        node = nodes[index]
        while node != ROOT and not places[node]:
            places[node] = 1
            node = history[node].previous
    count = 1
    for old in range(1, len(places)):
        if places[old]:
            places[old] = count
            history[count] = history[old]
            history[count].previous = places[history[count].previous]
            count += 1
    for index in range(len(nodes)):
        nodes[index] = places[nodes[index]]
    return count
