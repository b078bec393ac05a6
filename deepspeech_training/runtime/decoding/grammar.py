"""Phrases as a graph of labels. It grows with the templates, and not with the number of sentences that they allow.

A node either outputs a label after one other node, or joins two nodes. Marks are joins that say what a path means.
"""

import os
from itertools import combinations
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple, Union
from unicodedata import category

import numpy as np

from ..alphabet import Alphabet, describe_character
from ..base.errors import UserError
from ..base.files import read_text
from ..spelling import compose, lower_case
from .templates import ANY_ORDER, CHOICE, Expression, Reference, Template, read_templates

Phrases = Union[str, "os.PathLike[str]", Iterable[str]]  # a file, or its lines

UNKNOWN = "[unk]"
NOWHERE, START = 0, 1
JOIN = 2**32 - 1  # in place of a label
SPACE, OPEN, CLOSE, END = "space", "open", "close", "end"
MOST_STEPS = 1_000_000  # a label or a part of a template, wherever it is used
_MOST_BYTES = 1 << 20
_MOST_FAULTS_SHOWN = 10


class Mark(NamedTuple):
    """A word's end, the start or the end of a slot, or a phrase's end."""

    kind: str
    name: str = ""  # of the slot or the command
    value: str = ""  # of the slot, if it is not the words that were said


class Grammar:
    """What may be said. It does not change once it is made, so any number of searches can share it."""

    def __init__(self, alphabet: Alphabet, description: str, is_loop: bool = False) -> None:
        self.alphabet, self.description, self.is_loop = alphabet, description, is_loop
        self.space = alphabet.labels.index(" ") if " " in alphabet.labels else alphabet.size  # or else the blank
        self.filler = alphabet.size + 1  # a label that stands for any letter
        self.end = NOWHERE
        self.nodes = [(alphabet.size, NOWHERE, NOWHERE)] * 2  # each has its label, and the nodes before it
        self.table = np.zeros((0, 3), np.uint32)  # the same for compiled code, where unsigned indices are faster
        self.joins = np.zeros(0, np.uint32)
        self._marks: Dict[int, Mark] = {}
        self._known: Dict[tuple, int] = {}  # Phrases that begin alike share their nodes.
        self._between: Dict[Tuple[int, int], Tuple[Mark, ...]] = {}

    def add(self, label: int, first: int, second: int = NOWHERE, mark: Optional[Mark] = None) -> int:
        node = self._known.setdefault((label, first, second, mark), len(self.nodes))
        if node == len(self.nodes):
            self.nodes.append((label, first, second))
            if mark:
                self._marks[node] = mark
        return node

    def mark(self, node: int, mark: Mark) -> int:
        return self.add(JOIN, node, mark=mark)

    def join(self, nodes: Iterable[int]) -> int:
        """As a balanced tree, which keeps the way back from it short."""
        level = list(dict.fromkeys(nodes)) or [NOWHERE]
        while len(level) > 1:
            level = [self.add(JOIN, first, second) for first, second in zip(level[::2], [*level[1::2], NOWHERE])]
        return level[0]

    def spell(self, node: int, text: str) -> int:
        for label in self.alphabet.encode(text):
            node = self.add(label, node)
        return node

    def finish(self, end: int) -> "Grammar":
        self.end, self.table = end, np.array(self.nodes, np.uint32)
        self.joins = np.flatnonzero(self.table[:, 0] == JOIN).astype(np.uint32)
        self._known.clear()
        return self

    def marks_between(self, earlier: int, later: int) -> Tuple[Mark, ...]:
        """Those on a way from one node to another that outputs no label."""
        if (earlier, later) not in self._between:
            ways: List[Tuple[int, Tuple[Mark, ...]]] = [(later, ())]
            seen = set()
            node, marks = ways.pop()
            while node != earlier:
                label, first, second = self.nodes[node]
                if label == JOIN and node not in seen:
                    seen.add(node)
                    marks = (self._marks[node], *marks) if node in self._marks else marks
                    ways += [(second, marks), (first, marks)]
                node, marks = ways.pop()
            self._between[earlier, later] = marks
        return self._between[earlier, later]


def _spoken_words(text: str, alphabet: Alphabet) -> List[str]:
    """In the alphabet's case and form, without the punctuation that it lacks. A space at an end gives an empty word."""

    def spoken(character: str) -> str:
        kind = category(character)
        is_learnt = character in "'-" if alphabet.bytes_mode else not alphabet.unknown_characters(character)
        if character.isspace() or ((kind == "Pd" or character in ",;/") and not is_learnt):
            return " "
        return "" if kind[0] == "P" and not is_learnt and character not in "%&#@" else character

    if alphabet.bytes_mode:  # Its labels tell no case or form, so these are the importers'.
        text = lower_case(compose(text))
    if "'" in alphabet.labels and "’" not in alphabet.labels:
        text = text.replace("’", "'")
    in_labels = "" if alphabet.bytes_mode else "".join(alphabet.labels).replace(" ", "")
    plain = "".join(character if character in in_labels else spoken(character) for character in text)
    return [alphabet.normalize(word) for word in plain.split(" ")]


def spoken_text(text: str, alphabet: Alphabet) -> str:
    return " ".join(filter(None, _spoken_words(text, alphabet)))


class _Compiler:
    """Adds templates to a grammar. Each method takes the node before a part, and gives the node after it."""

    def __init__(self, grammar: Grammar, definitions: Dict[str, List[Template]]) -> None:
        self._grammar, self._definitions = grammar, definitions
        self._within: List[Template] = []
        self._steps = 0
        self.faults: Dict[str, None] = {}

    def template(self, node: int, template: Template) -> int:
        if any(template is outer for outer in self._within) or len(self._within) > 20:
            raise UserError(f"{template.place}: this definition leads back to itself, or through over 20 others.")
        self._within.append(template)
        node = self._expression(node, template.expression)
        self._within.pop()
        return node

    def _expression(self, node: int, expression: Expression) -> int:
        self._steps += len(expression) if isinstance(expression, str) else 1
        if self._steps > MOST_STEPS:
            raise UserError(
                f"{self._within[0].place}: the phrases pass {MOST_STEPS:,} letters here, counting each use of a list "
                "or a rule. Join phrases that use the same list, as in (open|close) {door}."
            )
        if isinstance(expression, str):
            return self._text(node, expression)
        if isinstance(expression, Reference):
            return self._reference(node, expression)
        if expression.kind == CHOICE:
            return self._grammar.join([self._expression(node, part) for part in expression.parts])
        if expression.kind == ANY_ORDER:
            return self._any_order(node, expression.parts)
        for part in expression.parts:
            node = self._expression(node, part)
        return node

    def _text(self, node: int, text: str) -> int:
        grammar = self._grammar
        for index, word in enumerate(_spoken_words(text, grammar.alphabet)):
            node = self._space(node) if index else node
            unknown = grammar.alphabet.unknown_characters(word)
            if unknown:
                self._fault(f"the model's alphabet has no {describe_character(unknown[0])}, which is in {word!r}.")
            else:
                node = grammar.spell(node, word)
        return node

    def _space(self, node: int) -> int:
        """It may be left out, since an optional word leaves two of them, and speakers run words together."""
        grammar = self._grammar
        return grammar.add(JOIN, node, grammar.add(grammar.space, node), Mark(SPACE))

    def _reference(self, node: int, reference: Reference) -> int:
        grammar, values = self._grammar, self._definitions.get(reference.name, [])
        if not values:
            self._fault(f"{reference.name} is not defined. Add a line such as: {reference.name} = this | that")
        if not reference.slot:
            return grammar.join([self.template(node, value) for value in values])
        node = grammar.mark(node, Mark(OPEN))
        ends = [grammar.mark(self.template(node, value), Mark(CLOSE, reference.slot, value.name)) for value in values]
        return grammar.join(ends)

    def _any_order(self, node: int, parts: tuple) -> int:
        """There is a node for each set of the parts that have been said, which is far fewer than their orders."""
        after: Dict[frozenset, int] = {frozenset(): node}
        for count in range(1, len(parts) + 1):
            for said in map(frozenset, combinations(range(len(parts)), count)):
                ends = [self._expression(after[said - {last}], parts[last]) for last in said]
                node = self._grammar.join(ends)
                after[said] = self._space(node)
        return node

    def _fault(self, text: str) -> None:
        self.faults[f"{self._within[-1].place}: {text}"] = None


def phrase_grammar(phrases: Phrases, alphabet: Alphabet) -> Grammar:
    """One phrase to an utterance. Raises UserError, which names the lines that the alphabet cannot spell."""
    if isinstance(phrases, (str, os.PathLike)):
        source = os.path.expanduser(phrases)
        lines: Iterable[str] = read_text(source, "a list of phrases", _MOST_BYTES).split("\n")
    else:
        source, lines = "phrases", phrases
    templates, definitions = read_templates(lines, source)
    grammar = Grammar(alphabet, f"{len(templates)} lines of {source}")
    compiler = _Compiler(grammar, definitions)
    start = grammar.join([START, grammar.add(grammar.space, START)])
    ends = [grammar.mark(compiler.template(start, each), Mark(END, each.name)) for each in templates]
    faults = list(compiler.faults)
    if faults:
        rest = len(faults) - _MOST_FAULTS_SHOWN
        raise UserError("\n".join(faults[:_MOST_FAULTS_SHOWN] + [f"There are {rest} more."] * (rest > 0)))
    end = grammar.join(ends)
    return grammar.finish(grammar.join([end, grammar.add(grammar.space, end)]))


def word_grammar(phrases: Iterable[str], alphabet: Alphabet) -> Grammar:
    """As in Vosk: their words, in any order and number. `[unk]` among them stands for any other word.

    Words that the alphabet cannot spell are left out, as Vosk leaves out those that its model lacks.
    """
    text = " ".join(phrases)
    words = sorted(set(spoken_text(text.replace(UNKNOWN, " "), alphabet).split()))
    grammar = Grammar(alphabet, f"{len(words)} words", is_loop=True)
    start = grammar.mark(START, Mark(SPACE))
    ends = [grammar.spell(start, word) for word in words if not alphabet.unknown_characters(word)]
    if UNKNOWN in text:
        again = grammar.add(JOIN, start)
        ends.append(grammar.add(grammar.filler, again))
        grammar.nodes[again] = JOIN, start, ends[-1]
    end = grammar.join([*ends, start])
    grammar.nodes[start] = JOIN, START, grammar.add(grammar.space, end)
    return grammar.finish(end)
