"""Progress through one pass over a set: a bar on a terminal, and a plain line now and then elsewhere."""

import datetime
import shutil
import sys
import time
from typing import Optional

from tqdm import tqdm

RULE = "-" * 80
SECONDS_BETWEEN_LINES = 30


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=int(seconds)))


class Progress:
    """Counts audio rather than steps: in order of length, the last steps take many times as long as the first."""

    def __init__(self, title: str, audio_seconds: float, shown: bool, dataset: str = "", steps_done: int = 0) -> None:
        self._title, self._total, self._shown, self._dataset = title, max(audio_seconds, 1e-9), shown, dataset
        self._steps, self._done = steps_done, 0.0
        self._loss: Optional[float] = None
        self._started = self._printed = time.monotonic()
        self._bar = None
        if shown and sys.stdout.isatty():
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            # A container's terminal may report no size, and tqdm would then draw nothing.
            columns, lines = shutil.get_terminal_size()
            size = {"ncols": (columns or 80) - 1, "nrows": lines or 24}
            self._bar = tqdm(desc=title, total=self._total, file=sys.stdout, bar_format=layout, **size)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._shown and error_type is None:
            self._print_line()

    def step(self, audio_seconds: float, mean_loss: Optional[float] = None) -> None:
        self._steps += 1
        self._done += audio_seconds
        self._loss = mean_loss
        if self._bar is not None:
            loss = "" if mean_loss is None else f"loss {mean_loss:.3f}, "
            self._bar.set_postfix_str(f"{loss}{self._speed():.0f} audio-s/s", refresh=False)
            self._bar.update(min(audio_seconds, self._total - self._bar.n))
        elif self._shown and time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._print_line()

    def _speed(self) -> float:
        return self._done / max(time.monotonic() - self._started, 1e-9)

    def _print_line(self) -> None:
        self._printed = time.monotonic()
        fields = [self._title, f"Elapsed Time: {_clock(self._printed - self._started)}", f"Steps: {self._steps}"]
        if self._loss is not None:
            fields.append(f"Loss: {self._loss:.6f}")
        left = max(0.0, self._total - self._done) / self._speed() if self._done else 0
        fields += [f"Left: {_clock(left)}", f"{self._speed():.1f} audio-s/s"]
        if self._dataset:
            fields.append(f"Dataset: {self._dataset}")
        print(" | ".join(fields), flush=True)
