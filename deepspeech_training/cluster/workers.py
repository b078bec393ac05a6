"""What training asks of its workers, as one machine answers it. `Team` answers for many."""

from typing import Any, List, Mapping, Sequence, TypeVar

_Share = TypeVar("_Share")


class Workers:
    """Every worker must make the same calls in the same order."""

    rank, size = 0, 1

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    def own(self, shares: Sequence[_Share]) -> Sequence[_Share]:
        """This worker's equal part of a step's shares."""
        count = len(shares) // self.size
        return shares[self.rank * count : (self.rank + 1) * count]

    def gather(self, value: Any) -> List[Any]:
        """Every worker's value, by rank. It must be one that JSON can hold."""
        return [value]

    def from_chief(self, value: Any) -> Any:
        return self.gather(value)[0]

    def concatenate(self, values: List[Any]) -> List[Any]:
        return [value for part in self.gather(values) for value in part]

    def agree(self, facts: Mapping[str, str]) -> None:
        """Refuse to go on unless all workers have these facts alike."""


ALONE = Workers()
