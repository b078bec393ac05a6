"""What the user asks of an import, whatever the corpus."""

from dataclasses import dataclass
from typing import Optional, Tuple

from deepspeech_training.importers.microphones import TIER_SOURCE_HELP
from deepspeech_training.importers.speaker_names import speaker_pattern_setting
from deepspeech_training.runtime.audio.channels import channel_setting
from deepspeech_training.runtime.audio.reading import MAX_CLIP_SECONDS
from deepspeech_training.runtime.base.settings import ANY, Settings, setting
from deepspeech_training.text.cleaner import TextSettings

_COLUMN = "column: its name or, with no header, its number (found by the usual names)"
_SHARE = "if TARGET has no sets yet (0.1; VoxForge 0.01; Kaldi 0)"


@dataclass(frozen=True)
class ImportSettings(Settings):
    """`flags.importing` says which kinds of import take each."""

    text: TextSettings = TextSettings()
    audio_dir: str = setting("", "where the table's paths start (its folder; Common Voice's clips)")
    parts: Tuple[str, ...] = setting((), "parts such as train-clean-100 and dev-other, with commas between (all)")
    tier: Tuple[str, ...] = setting(
        (), "an ELAN or Praat tier to read, or a pattern such as 'tx@*'; repeatable", repeats=True
    )
    ignore_tier: Tuple[str, ...] = setting((), "a tier that holds no speech; repeatable", repeats=True)
    tier_source: Tuple[str, ...] = setting((), TIER_SOURCE_HELP, repeats=True)
    text_extension: str = setting("", "that of plain transcripts, such as .trn (.txt, .lab)")
    speaker_pattern: str = speaker_pattern_setting()
    channel: Optional[int] = channel_setting()
    audio_column: str = setting("", f"the audio's {_COLUMN}")
    text_column: str = setting("", f"the text's {_COLUMN}")
    speaker_column: str = setting("", f"the speaker's {_COLUMN}")
    split_column: str = setting("", f"the split's {_COLUMN}")
    start_column: str = setting("", f"the start's {_COLUMN}")
    end_column: str = setting("", f"the end's {_COLUMN}")
    dev_fraction: Optional[float] = setting(None, f"fraction for dev, {_SHARE}", ANY, shown=0.0)
    test_fraction: Optional[float] = setting(None, f"fraction for test, {_SHARE}", ANY, shown=0.0)
    max_seconds: Optional[float] = setting(
        None, "skip longer clips (60; scripted Common Voice 18, VoxForge 20)", (1e-30, MAX_CLIP_SECONDS), shown=0.0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("tier", "ignore_tier", "tier_source"):  # A script's variable may be empty.
            self.settle(name, tuple(filter(None, getattr(self, name))))
