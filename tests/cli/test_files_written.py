"""What the commands write: `.tap` files that notice damage, and outputs that harm nothing else."""

import gzip
import hashlib
import json
import os
import resource
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

from tap_cli.main import main
from tap_core import TapError
from tap_core.files import decode_file
from tap_core.files.tone_lists import format_tones, parse_tones

FLAGS = "--axes time,rx,port,subcarrier --spacing-hz 312500"


@pytest.fixture
def h(cell, in_an_empty_folder):
    np.save("in.npy", cell[0])
    return cell[0]


def test_every_cut_and_every_altered_byte_of_a_tap_file_is_noticed(round_trip, h):
    restored, _ = round_trip(h[:1])
    whole = Path("out.tap").read_bytes()
    altered = [whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*altered, *(whole[:at] for at in range(len(whole))), whole + b"\0"]:
        Path("bad.tap").write_bytes(damaged)
        with pytest.raises(TapError, match=r"cut or altered|not a \.tap file|upgrade"):
            decode_file("bad.tap", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), restored)


def with_header(change):
    def rewrite(body):
        end = 5 + struct.unpack_from("<I", body, 1)[0]
        text = body[5:end].replace(*change)
        return b"H" + struct.pack("<I", len(text)) + text + body[end:]

    return rewrite


@pytest.mark.parametrize(
    ("rewrite", "cause"),
    [
        (with_header((b"312500", b"15000")), "link"),
        (with_header((b"[5,", b"[6,")), "5 reports for 6"),
        (with_header((b"[5,", b"[4,")), "unexpected record"),
        (with_header((b"[5,", b"[5000000000,")), "over the limit"),
        (with_header((b"complex64", b"object")), "no valid header"),
        (lambda body: body + b"R\xff\xff\xff\xff", "malformed"),
        (lambda body: body + b"G\1\0\0\0\0", "missing values"),
        (lambda body: body[:-3], "checksum"),
    ],
)
def test_a_wrong_file_with_a_right_checksum_is_refused(tap, round_trip, h, rewrite, cause):
    """This writes the format from its description in docs/files.md."""
    round_trip(h)
    body = gzip.compress(rewrite(gzip.decompress(Path("out.tap").read_bytes()[42:])))
    Path("bad.tap").write_bytes(b"\x89TAP\r\n\x1a\n\2\0" + hashlib.sha256(body).digest() + body)
    assert cause in tap("decode bad.tap -o out.npy", fails=True)


@pytest.mark.parametrize(
    "command", [f"encode in.npy {FLAGS} -o out.tap", "decode out.tap -o out.npy", "decode out.tap -o out.mat"]
)
def test_a_write_that_runs_out_of_room_keeps_the_old_file(tap, round_trip, h, command):
    round_trip(h)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        message = tap(command, fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "nothing was written" in message


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["encode -o out.tap", "inspect --plot out.png"])
def test_a_stopped_job_leaves_no_partial_file(monkeypatch, h, number, command):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)
    assert main(f"{command} in.npy {FLAGS}".split()) == 130
    assert signal.signal(number, before) == signal.SIG_DFL
    assert list(Path().iterdir()) == [Path("in.npy")]


def test_under_nohup_a_hang_up_stops_nothing(monkeypatch, h):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    status = main(f"encode in.npy {FLAGS} -o out.tap".split())
    signal.signal(signal.SIGHUP, before)
    assert status == 0


def test_encode_replaces_only_tap_files(tap, h):
    np.savez("other.npz", h=h)
    Path("notes").write_text("a day's work")
    for name in "other.npz", "notes", "new.MAT":
        assert "is left alone" in tap(f"encode in.npy {FLAGS} -o {name}", fails=True)
    Path("reserved").touch()
    Path("damaged.tap").write_text("?")
    for name in "reserved", "reserved", "damaged.tap":
        tap(f"encode in.npy {FLAGS} -o {name}")
    assert Path("reserved").read_bytes() == Path("damaged.tap").read_bytes()


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(round_trip, h, mode):
    round_trip(h)
    outputs = Path("out.tap"), Path("out.npy")
    for path in outputs:
        path.chmod(mode)
    assert len(round_trip(h[:2])[0]) == 2
    assert [path.stat().st_mode & 0o777 for path in outputs] == [mode, mode]


def test_the_header_lists_tones_as_runs(round_trip):
    tones = np.r_[-2000:-2, 3:2001]
    flags = "--axes subcarrier --spacing-hz 15e3 --subcarriers -2000..-3,3..2000"
    round_trip(np.exp(-0.01j * tones), flags)
    body = gzip.decompress(Path("out.tap").read_bytes()[42:])
    assert json.loads(body[5 : 5 + struct.unpack_from("<I", body, 1)[0]])["subcarriers"] == "-2000..-3,3..2000"
    assert Path("out.tap").stat().st_size < 350


def test_any_list_of_tones_survives_as_text():
    rng = np.random.default_rng(0)
    for length in range(1, 200):
        tones = np.cumsum(rng.choice([-9, -1, 1, 1, 1, 2, 2], length)).tolist()
        assert list(parse_tones(format_tones(tones))) == tones
