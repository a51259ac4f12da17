"""The `.tap` format: a signature, a version, a SHA-256, and a gzip stream of records. See docs/files.md."""

import gzip
import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from tap_core.atomic import replacing
from tap_core.errors import TapError
from tap_core.files.gaps import Gaps
from tap_core.files.header import Header
from tap_core.format.report import Report

SIGNATURE = b"\x89TAP\r\n\x1a\n"
VERSION = 2

_PREAMBLE = struct.Struct("<8sH32s")
_RECORD = struct.Struct("<cI")
_HEADER, _GAPS, _REPORT = b"H", b"G", b"R"
_MAX_RECORD_BYTES = 1 << 27


class Entry(NamedTuple):
    """One snapshot."""

    gaps: Gaps
    report: Report


def write_tap(path: Path, header: Header, entries: Iterable[Entry]) -> None:
    with replacing(path) as file:
        file.seek(_PREAMBLE.size)
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as body:
            body.write(_record(_HEADER, header.model_dump_json(exclude_defaults=True).encode()))
            in_force = b""
            for gaps, report in entries:
                if gaps.packed != in_force:
                    body.write(_record(_GAPS, in_force := gaps.packed))
                body.write(_record(_REPORT, report.pack()))
        digest = _digest(file)
        file.seek(0)
        file.write(_PREAMBLE.pack(SIGNATURE, VERSION, digest))


@contextmanager
def open_tap(path: Path) -> Iterator[tuple[Header, Iterator[Entry]]]:
    """The header and the entries, once the whole file has passed its checksum."""
    with path.open("rb") as file:
        signature, version, digest = _PREAMBLE.unpack(file.read(_PREAMBLE.size).ljust(_PREAMBLE.size, b"\0"))
        if signature != SIGNATURE:
            raise TapError(f"{path} is not a .tap file: make one with tap-csi encode")
        if version > VERSION:
            raise TapError(f"{path} is in .tap format {version}, but this tap-csi reads up to {VERSION}: upgrade it")
        if not version or digest != _digest(file):
            raise TapError(f"{path} fails its checksum: it was cut or altered, so copy or encode it again")
        file.seek(_PREAMBLE.size)
        with gzip.GzipFile(fileobj=file) as body:
            records = _records(body)
            header = _header(*next(records, (b"", b"")))
            yield header, _entries(header, records)


def _digest(file: Any) -> bytes:
    file.seek(_PREAMBLE.size)
    return hashlib.file_digest(file, "sha256").digest()


def _record(kind: bytes, content: bytes) -> bytes:
    return _RECORD.pack(kind, len(content)) + content


def _malformed(cause: object) -> TapError:
    return TapError(f"the .tap file is malformed ({cause}): encode it again")


def _records(body: gzip.GzipFile) -> Iterator[tuple[bytes, bytes]]:
    try:
        while start := body.read(_RECORD.size):
            kind, size = _RECORD.unpack(start)
            if size > _MAX_RECORD_BYTES:
                raise _malformed(f"a record of {size} bytes")
            yield kind, body.read(size)
    except (EOFError, gzip.BadGzipFile, struct.error, zlib.error) as error:
        raise _malformed(error) from error


def _header(kind: bytes, content: bytes) -> Header:
    try:
        header = Header.model_validate_json(content if kind == _HEADER else b"")
    except ValidationError as error:
        raise _malformed("no valid header") from error
    header.check()
    return header


def _entries(header: Header, records: Iterator[tuple[bytes, bytes]]) -> Iterator[Entry]:
    gaps, count = Gaps(b"", header), 0
    for kind, content in records:
        if kind == _GAPS:
            gaps = Gaps(content, header)
        elif kind == _REPORT and count < header.snapshots:
            count += 1
            yield Entry(gaps, Report.unpack(content))
        else:
            raise _malformed("an unexpected record")
    if count < header.snapshots:
        raise _malformed(f"{count} reports for {header.snapshots} snapshots")
