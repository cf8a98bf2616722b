"""Writes a file so that a full disk or a kill leaves the old one whole."""

import contextlib
import os
from collections.abc import Iterable


def write_atomically(path: str | os.PathLike[str], parts: Iterable[bytes | memoryview]) -> None:
    """A symbolic link is followed, and permissions follow the umask."""
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".cbp-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
