"""Write a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tap_core.errors import TapError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes `path`'s place only if the block ends well."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise TapError(f"{path} is not a regular file: give the name of a file to write")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("x+b") as file:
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
