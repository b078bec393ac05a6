"""What `search` looks for, and where."""

from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.base.settings import POSITIVE, Settings, setting


@dataclass(frozen=True)
class SearchSettings(Settings):
    """The words, the recordings and the file of hits."""

    GROUP = "Searching"

    words: Tuple[str, ...] = setting(
        (), "words or phrases with commas between them, or a file with one to a line", common=True
    )
    source: str = setting("", "audio, or a folder of it at any depth", flag="src", common=True)
    destination: str = setting("", "the .csv, .eaf or .html to write", flag="dst", common=True)
    min_confidence: float = setting(0.6, "the least confidence of a hit", (0.01, 1), common=True)
    max_hits: int = setting(1000, "the most hits of each word", POSITIVE)
    channel: Optional[int] = channel_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.destination.lower().endswith((".csv", ".eaf", ".html")):
            raise UserError(f"--dst is {self.destination}; it must end in .csv, .eaf or .html.")
