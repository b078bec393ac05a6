"""Files that people give in place of the one that is wanted, each with the words that must name it."""

import gzip
import io
import tarfile

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 566000000\n"
PARQUET = b"PAR1\x15\x04\x15\x10\x15\x14L\x15\x02\x15\x00\x12\x00\x00" + bytes(600) + b"PAR1"


def tar_bytes(members, tar_format=tarfile.GNU_FORMAT):
    """A tar of (name, content) pairs, in that order."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tar_format) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


WRONG_FILES = {
    "Git LFS pointer.*git lfs pull": LFS_POINTER,
    "tar archive": tar_bytes([("notes.md", b"hello")]),
    "Parquet file": PARQUET,
    "compressed": gzip.compress(b"hello"),
}
