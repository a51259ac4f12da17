"""Saved links, seals, radios and envelopes, written from the last two sections of docs/format.md alone."""

import hashlib
import io
import struct
import zlib
from types import SimpleNamespace

import numpy as np


def checked(stored):
    """A reader of the fields before the checksum."""
    assert zlib.crc32(stored[:-4]) == int.from_bytes(stored[-4:], "little")
    return io.BytesIO(stored[:-4])


def fields(stream, layout):
    return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))


def complexes(stream, count):
    return np.reshape(fields(stream, f"{2 * count}e"), (count, 2)) @ [1, 1j]


def envelope(packed):
    stream = checked(packed)
    names = "version", "fingerprint", "epoch", "counter", "level", "taps", "nmse_db", "outcome", "snr_db"
    return SimpleNamespace(**dict(zip(names, fields(stream, "BQQQdHdBd"), strict=True)), payload=stream.read())


class SavedLink:
    def __init__(self, saved):
        stream = checked(saved)
        assert stream.read(9) == bytes.fromhex("89 54 41 50 6C 69 6E 6B 01")
        self.spacing_hz, first, stride, tones = fields(stream, "dqqH")
        self.rx, self.panels, self.pols, self.rows, self.cols = fields(stream, "5H")
        self.indices = [first + stride * place for place in fields(stream, f"{tones}H")]
        self.ports, self.calibration = self.panels * self.pols * self.rows * self.cols, stream.read()
        sizes = [self.spacing_hz, self.rx, self.pols, self.rows, self.cols] + [self.panels] * (self.panels > 1)
        described = struct.pack(f"<{len(sizes)}d{tones}q", *sizes, *self.indices) + self.calibration
        self.fingerprint = int.from_bytes(hashlib.sha256(described).digest()[:8], "little")
        if self.calibration:
            self.read_radio(io.BytesIO(self.calibration))

    def read_radio(self, stream):
        knots, has_coupling, has_crosstalk, _, _ = fields(stream, "HBBdd")
        self.knots, self.delays = fields(stream, f"{knots}d"), np.array(fields(stream, f"{self.ports}d"))
        self.gains = complexes(stream, self.ports * knots).reshape(self.ports, knots)
        self.coupling = self.read_matrix(stream) if has_coupling else np.eye(self.ports)
        self.crosstalk = self.read_matrix(stream) if has_crosstalk else np.eye(self.ports)
        assert not stream.read()

    def read_matrix(self, stream):
        bits = "".join(f"{byte:08b}" for byte in stream.read((self.ports**2 + 7) // 8))
        places, matrix = [place for place, bit in enumerate(bits) if bit == "1"], np.zeros(self.ports**2, complex)
        matrix[places] = complexes(stream, len(places))
        return matrix.reshape(self.ports, self.ports)

    def through_the_radio(self, h, subcarriers):
        if not self.calibration:
            return h
        f = np.asarray(subcarriers, float) * self.spacing_hz
        gain = np.array([np.interp(f, self.knots, of_port) for of_port in self.gains])
        response = gain * np.exp(-2j * np.pi * np.outer(self.delays, f - (self.knots[0] + self.knots[-1]) / 2))
        return self.crosstalk @ (response * (self.coupling @ h))

    def unsealed(self, sent):
        """The payload; nothing if these bytes could not have been written so."""
        if not self.calibration:
            return sent
        if not sent or sent[0] < 191:
            return b""
        key = hashlib.shake_128(self.fingerprint.to_bytes(8, "little")).digest(len(sent) - 1)
        rest, mark = bytes(a ^ b for a, b in zip(sent[1:], key, strict=True)), 191 + self.fingerprint % 64
        if sent[0] != mark:
            return sent[:1] + rest
        return rest if rest and (rest[0] == mark or rest[0] < 191) else b""
