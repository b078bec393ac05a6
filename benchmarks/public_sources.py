"""Fetching the public sources of the test sets, and keeping their credit."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple, Optional

import imageio_ffmpeg
import numpy as np

from deepspeech_training.errors import UserError
from deepspeech_training.importers.download import download, unpack
from deepspeech_training.io.storage import staged

RATE = 16000


class Repository(NamedTuple):
    """A repository on GitHub, at one revision."""

    name: str
    revision: str
    inner: str  # the folder that is read

    def checkout(self, given: Optional[Path], downloads: Path) -> Path:
        """The user's own checkout, or else one that is downloaded once."""
        root = given or downloads / self.name.split("/")[1]
        if not given and not root.exists():
            url = f"https://github.com/{self.name}/archive/{self.revision}.tar.gz"
            archive = Path(f"{root}.tar.gz")
            print(f"Unpacking {archive}" if archive.exists() else f"Downloading {url}", flush=True)
            unpack(download(url, archive), root, depth=1)
        if not (root / self.inner).is_dir():
            raise UserError(f"{root} has no folder {self.inner}. Give a checkout of {self.name} at {self.revision}.")
        return root


def debian_package(name: str, downloads: Path) -> Path:
    """A package's usr/share, which has its terms in doc/NAME/copyright. It is unpacked, and not installed."""
    root = downloads / name
    if not root.exists():
        downloads.mkdir(parents=True, exist_ok=True)
        if not any(downloads.glob(f"{name}_*.deb")):
            if not shutil.which("apt-get"):
                raise UserError(f"There is no apt-get here. Save Debian 12's package {name} in {downloads}.")
            print(f"Downloading Debian's {name}", flush=True)
            _output(f"Cannot download {name}; try `apt-get update`", "apt-get", "download", name, cwd=downloads)
        archive = max(downloads.glob(f"{name}_*.deb"))
        with staged(str(root), f"{root}.partial", resumable=True) as partial:
            _output(f"Cannot unpack {archive}; delete it and run again", "dpkg-deb", "--extract", archive, partial)
    return root / "usr/share"


def converted(path: Path, start: float = 0, seconds: float = 600) -> np.ndarray:
    """Mono samples at RATE. It takes FFmpeg to read bare G.722, and to resample the sounds as the figures had them."""
    reading = ["-nostdin", "-v", "error", "-i", path.resolve(), "-ss", start, "-t", seconds]
    writing = ["-ac", 1, "-ar", RATE, "-f", "s16le", "-"]
    pcm = _output(f"Cannot read {path}", imageio_ffmpeg.get_ffmpeg_exe(), *reading, *writing)
    return np.frombuffer(pcm, "<i2") / np.float32(32768)


def _output(failure: str, *command: object, cwd: Optional[Path] = None) -> bytes:
    try:
        return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, check=True).stdout
    except subprocess.CalledProcessError as error:
        raise UserError(f"{failure}.\n{error.stderr.decode(errors='replace').strip()}") from None
    except FileNotFoundError:
        raise UserError(f"{command[0]} is needed, and is not installed.") from None
