"""Write a file whole or not at all."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tap_core.errors import TapError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes `path`'s place only if the block ends well, with its permissions."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise TapError(f"{path} is not a regular file: give the name of a file to write")
    if target.exists() and not os.access(target, os.W_OK):
        raise TapError(f"{path} is read-only: make it writable, or write to another file")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("x+b") as file:
            if target.exists():
                _inherit_access(partial, target.stat())
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}; nothing was written", str(path)) from error
    except MemoryError:
        raise TapError(f"memory ran out before {path} was whole; nothing was written") from None
    finally:
        partial.unlink(missing_ok=True)


def check_distinct(source: Path, target: Path) -> None:
    if target.exists() and target.samefile(source):
        raise TapError(f"{target} is the input: write to another file")


def _inherit_access(path: Path, old: os.stat_result) -> None:
    """Before anything is written, so that a private file's successor is never open to others."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):  # Only some users may give a file away.
            os.chown(path, owner, group)
    with suppress(PermissionError):  # Some file systems have no permissions.
        path.chmod(stat.S_IMODE(old.st_mode))
