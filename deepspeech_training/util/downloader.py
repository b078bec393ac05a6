"""What importers take from DeepSpeech's module of this name: `maybe_download` and `SIMPLE_BAR`."""

import os
from pathlib import Path
from typing import Any, List, Union

from deepspeech_training.importers.download import download

_Path = Union[str, "os.PathLike[str]"]


def maybe_download(archive_name: _Path, target_dir: _Path, archive_url: str) -> str:
    """The path of the file, which is fetched unless it is there. A download that broke off is resumed."""
    path = os.path.join(target_dir, archive_name)
    print(f"{path} is there already." if os.path.exists(path) else f"Downloading {archive_url} to {path}", flush=True)
    download(archive_url, Path(path))
    return path


def __getattr__(name: str) -> List[Any]:
    """`SIMPLE_BAR` is made when it is asked for, since only the scripts that use it have progressbar2."""
    if name != "SIMPLE_BAR":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        import progressbar
    except ImportError:
        raise ImportError("SIMPLE_BAR is a list of progressbar2's widgets: pip install progressbar2") from None
    return [progressbar.Percentage(), " ", progressbar.Bar()]
