"""What an effect may know beside its data and its own keys."""

from dataclasses import dataclass
from typing import Mapping, Optional

import numpy as np

from deepspeech_training.feeding.augment.noise import Crowd, NoiseSource


@dataclass(frozen=True)
class Context:
    """An effect is `effect(data, context, **keys)`. It returns float32 and leaves `data` as it was."""

    random: np.random.Generator
    domain: str
    rows_per_second: float  # of the data's first axis: samples or frames
    fewest_rows: int
    most_rows: int
    noise: Mapping[str, NoiseSource]
    seed: int = 0  # the run's
    crowd: Optional[Crowd] = None
