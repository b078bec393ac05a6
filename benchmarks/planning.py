"""Time and memory to plan an epoch and walk its steps, for 100,000 clips and for 1,000,000.

python benchmarks/planning.py
"""

import resource
import time
from typing import Dict, List

import numpy as np

from deepspeech_training.data.plan import plan_epoch
from deepspeech_training.data.settings import PlanSettings

SIZES = (100_000, 1_000_000)
ROUNDS = 7
CASES = {
    "32 clips, sorted": PlanSettings(32, order="sorted"),
    "32 clips, shuffled": PlanSettings(32),
    "200 s, sorted": PlanSettings(batch_seconds=200, order="sorted"),
    "200 s, shuffled": PlanSettings(batch_seconds=200),
}


def seconds_to_plan(durations: np.ndarray, settings: PlanSettings) -> float:
    """Processor time. A smaller set is planned more often, so that both sizes meet as much of the machine's noise."""
    repeats = SIZES[-1] // len(durations)
    start = time.process_time()
    for epoch in range(1, repeats + 1):
        planned = sum(len(share) for step in plan_epoch(durations, settings, epoch) for share in step)
        assert planned == len(durations)
    return (time.process_time() - start) / repeats


def main() -> None:
    # Shortest first, as a prepared set is; the median is 5 s.
    sets = {size: np.sort(np.random.RandomState(0).lognormal(1.6, 0.5, size)) for size in SIZES}
    print(f"{'batches':<20}{SIZES[0]:>12,}{SIZES[1]:>12,}{'ratio':>8}")
    for name, settings in CASES.items():
        times: Dict[int, List[float]] = {size: [] for size in SIZES}
        for _ in range(ROUNDS):
            for size in SIZES:
                times[size].append(seconds_to_plan(sets[size], settings))
        small, large = (float(np.median(times[size])) for size in SIZES)
        print(f"{name:<20}{small * 1000:9.1f} ms{large * 1000:9.1f} ms{large / small:8.1f}")
    print(f"Peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
