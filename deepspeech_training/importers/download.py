"""Fetching a corpus: downloads that go on from where they stopped, and unpacking that stays inside its folder."""

import gzip
import http.client
import logging
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

from deepspeech_training.errors import UserError
from deepspeech_training.io.progress import counting
from deepspeech_training.io.storage import naming_full_disk, staged, unpack_member
from deepspeech_training.runtime.base.files import COMPRESSED, other_kind, read_head

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60


class LinkRefused(UserError):
    """The server answered, but not with the file."""


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def obtain(source: str, name: str, folder: Path) -> Path:
    """The file `name` of `source`: in place when that is a folder, and downloaded into `folder` when it is a URL."""
    if is_url(source):
        return download(f"{source.rstrip('/')}/{quote(name)}", folder / name)
    if not Path(source, name).is_file():
        raise UserError(f"{source} has no {name}.")
    return Path(source, name)


def download(url: str, path: Path) -> Path:
    """Fetch `url` unless `path` is there already. The file gets its name only once it is whole."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged(str(path), f"{path}.partial", resumable=True) as partial:
        log.info("%s %s", "Resuming" if Path(partial).exists() else "Downloading", url)
        _fetch(url, Path(partial), f"Run again to go on from here, or save the file as {path}.")
    return path


def _fetch(url: str, partial: Path, advice: str) -> None:
    while True:
        before = _size(partial)
        try:
            return _fetch_the_rest(url, partial)
        except urllib.error.HTTPError as error:
            raise LinkRefused(f"Cannot download {url}: {error}. {advice}") from None
        except (OSError, http.client.HTTPException) as error:
            # A broken connection is worth another for as long as each gets further.
            if _size(partial) <= before:
                raise UserError(f"Cannot download {url}: {getattr(error, 'reason', error)}. {advice}") from None


def is_served(url: str) -> bool:
    try:
        urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS).close()
    except (OSError, http.client.HTTPException):
        return False
    return True


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_the_rest(url: str, partial: Path) -> None:
    have = _size(partial)
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if not have or error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        if error.headers["Content-Range"] != f"bytes */{have}":  # not whole, but longer than the server's file
            partial.unlink()
            _fetch_the_rest(url, partial)
        return
    have = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0  # a server may ignore the range
    total = None if response.length is None else have + response.length
    progress = counting("Downloading", response.length, "B")
    with response, progress as bar, naming_full_disk(str(partial)), partial.open("ab" if have else "wb") as file:
        for block in iter(lambda: response.read1(1 << 20), b""):
            bar.update(file.write(block))
    if total is not None and _size(partial) < total:
        raise ConnectionError(f"the connection closed after {_size(partial)} of {total} bytes")


def unpack(archive: Path, folder: Path, depth: int) -> None:
    """Unpack a .tar.gz as `folder`, less the first `depth` parts of each path. Links and devices are left out."""
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        with staged(str(folder), str(partial)), gzip.open(archive) as stream, tarfile.open(
            fileobj=stream, mode="r|"
        ) as members:
            for member in members:
                _copy_out(members, member, archive, partial, depth)
            while stream.read(1 << 20):  # gzip's checksum is at the very end
                pass
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the archive's
            raise
        damage = f"{archive} is damaged or is not a .tar.gz ({error}). Delete it and fetch it again."
        wrong_file = other_kind(read_head(str(archive)), str(archive), "a .tar.gz", [COMPRESSED])
        raise UserError(wrong_file or damage) from None


def _copy_out(members: tarfile.TarFile, member: tarfile.TarInfo, archive: Path, folder: Path, depth: int) -> None:
    path = Path(member.name)
    if path.anchor or ".." in path.parts:
        raise UserError(f"{archive} holds {member.name!r}, which points outside its folder. It was not unpacked.")
    content = members.extractfile(member) if member.isfile() and len(path.parts) > depth else None
    if content is not None:
        unpack_member(content, member.size, str(folder.joinpath(*path.parts[depth:])), str(archive))
