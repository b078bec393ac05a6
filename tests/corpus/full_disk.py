"""A disk that fills, for tests."""

import contextlib
import resource


@contextlib.contextmanager
def room_for(size):
    """No file takes more than this many bytes. A write beyond that fails as on a full disk, naming no file."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
