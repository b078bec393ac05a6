"""How the clips of a set are checked."""

import re
from dataclasses import dataclass
from typing import Optional

from deepspeech_training.errors import UserError
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS
from deepspeech_training.runtime.base.settings import (
    SETS,
    TRAIN,
    Settings,
    setting,
)

BAD_CLIP_POLICIES = ("auto", "skip", "stop")


def _parse_size(text: str) -> int:
    size = re.fullmatch(r"(\d{1,12})\s*([KMGT]?)B?", text.strip().upper())
    if not size:
        raise UserError(f"--read_buffer is {text!r}; it must be a size such as 1MB or 4096.")
    return int(size[1]) << 10 * " KMGT".index(size[2] or " ")


@dataclass(frozen=True)
class CheckSettings(Settings):
    """What counts as a bad clip, and what is done about one."""

    GROUP = "Data"
    NEEDS = SETS

    bad_clips: str = setting(
        "auto", "unusable clips: auto skips up to 5% of a set", needs=TRAIN, choices=BAD_CLIP_POLICIES
    )
    drop_unknown_characters: bool = setting(False, "remove characters that the alphabet lacks from transcripts")
    max_clip_seconds: float = setting(60.0, "longer clips are unusable for training", (1e-30, MAX_CLIP_SECONDS))
    report_dir: str = ""  # Where findings are written; by default, the cache folder.
    read_buffer: int = setting(1 << 20, "buffer for reading an SDB, such as 512KB", shown="1MB", parse=_parse_size)
    channel: Optional[int] = channel_setting(needs=f"{SETS}|one_shot_infer")
