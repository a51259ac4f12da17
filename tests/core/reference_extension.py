"""The part of the slow decoder that is written from docs/format-extension.md alone, under its names."""

import json
from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np

PRIORS = json.loads((files("tap_core.format.priors") / "extension.json").read_text())


@dataclass
class Held:
    taps: list
    """Each one's delay, and X[stream, port]."""
    anchor: int = 0
    origin: int = 0
    last_octave: int | None = None
    skews: np.ndarray | None = None
    last_precision: int = 7
    last_shift: int = 0
    last_modes: list = field(default_factory=lambda: [-1] * 4)


class Extension:
    """Reads one. `page` is the module of the format's first page, and `decoder` knows the link and the symbols."""

    def __init__(self, page, decoder, place, streams, held):
        self.page, self.link, self.place, self.streams, self.held = page, decoder, place, streams, held
        self.symbols = symbols = decoder.symbols
        self.ports, self.sites = decoder.ports, decoder.rows * decoder.cols
        self.seams = self.skews = self.gain = self.octave = None
        self.taps = []
        symbols.start(PRIORS, rate=80)
        parts = page.at("PARTS", place)
        has_remainder = symbols.decide(0, parts)
        has_seams = symbols.decide(1 + has_remainder, parts)
        chains = symbols.decide(3 + has_remainder, parts) if place in (0, 2) else place == 3
        if has_seams:
            self.read_seams()
        if chains and place == 0:
            self.skews = np.add.outer(self.read_skews(streams), self.read_skews(self.ports))
        elif chains:
            self.read_jumps()
        if has_remainder:
            self.read_remainder()

    def read_seams(self):
        page, symbols, tones = self.page, self.symbols, len(self.link.indices)
        self.seams, tone = [], 0
        for i in range(symbols.number(page.at("SEAMS", 0))):
            page.refuse_if(i == 15 or tone == tones - 1, "too many seams")
            tone += 1 + symbols.uniform(tones - tone - 1)
            quarters = symbols.decide(0, page.at("SEAMS", 1))
            self.seams.append((tone, 256 * (1 + symbols.uniform(3)) if quarters else symbols.uniform(1024)))

    def read_skews(self, count):
        page, symbols = self.page, self.symbols
        if count < 2 or not symbols.decide(0, page.at("SKEW", 0)):
            return [0] * count
        skews = [symbols.signed(page.at("SKEW", 1))]
        for i in range(1, count):
            skews.append(symbols.signed(page.around("SKEW", 1 + min(i, 2), page.class_of(sum(map(abs, skews)) // i))))
        return skews

    def read_jumps(self):
        page, symbols, last = self.page, self.symbols, self.held
        known = last.last_modes[0] >= 0
        self.precision = last.last_precision + symbols.signed(page.at("PRECISION", known))
        page.refuse_if(not 1 <= self.precision <= 30, "no such precision")
        if self.place == 3:
            context = page.around("SHIFT", 2, self.precision) if last.last_shift else page.at("SHIFT", known)
            self.shift = symbols.signed(context)
        self.gain, self.modes = np.ones((self.streams, self.ports), complex), [0] * 4
        shapes = {0: (1, 1), 1: (self.streams, 1), 2: (1, self.ports), 3: (self.streams, self.ports)}
        present = (True, self.streams > 1, self.ports > 1, self.streams > 1 and self.ports > 1)
        for g in range(4 if self.place == 3 else 2):
            if present[g]:
                self.modes[g] = symbols.number(page.at("JUMP_MODE", 5 * g + 1 + last.last_modes[g]))
                page.refuse_if(self.modes[g] > 3, "no such mode")
            if self.modes[g]:
                self.gain *= np.reshape(self.read_group(g, shapes[g][0] * shapes[g][1]), shapes[g])

    def read_group(self, g, n):
        page, symbols, mode, mean = self.page, self.symbols, self.modes[g], [8, 8]
        N, jumps = 4 * page.floor_of(max(self.precision - page.class_of(n) // 2, 1)), []

        def small(part):
            by_mean = page.at("JUMP_BY_MEAN", min(page.class_of(mean[part] >> 1) * 2 // 3, 7))
            x = symbols.signed(page.at("JUMP_SIZE", 2 * g + part), by_mean)
            mean[part] += (16 * min(abs(x), 16) - mean[part]) >> 2
            return x

        for member in range(n):
            a = small(0)
            page.refuse_if(abs(a) > 2 * N, "a jump is too great")
            if mode == 1:
                b = small(1)
            elif g > 0 and member == 0:
                b = 0
            else:
                b = symbols.uniform(4) * N // 4 + small(1) if mode == 2 else symbols.uniform(N)
            jumps.append(np.exp(2 * np.pi * (page.clamp(a, -2 * N, 2 * N) + 1j * b) / N))
        return jumps

    def read_remainder(self):
        page, symbols, held, span = self.page, self.symbols, self.held, self.link.span
        u, M = self.place == 3, self.streams * self.ports
        count, fineness = 1 + symbols.number(page.at("HEAD", u)), symbols.number(page.at("HEAD", 2 + u))
        page.refuse_if(fineness > (1 if u else 15), "the remainder is too fine")
        n = span << fineness
        page.refuse_if(n > 1 << 24 or count > span or (fineness > 0 and count > 256), "the remainder is too large")
        self.beams = beams = self.sites > 1 and symbols.decide(0, page.at("HEAD", 4))
        stack = self.streams if self.streams > 1 and self.ports > 1 and symbols.decide(2, page.at("HEAD", 4)) else 1
        low_rank = stack > 1 or (M > 1 and count > 1 and symbols.decide(1, page.at("HEAD", 4)))
        start = (held.anchor * n + page.CIRCLE // 2) // page.CIRCLE
        first = (start + symbols.signed(page.at("HEAD", 5 + u, 2 * max(fineness - 1, 0)))) % n
        offsets = self.read_offsets(count, fineness, n)
        if held.last_octave is None:
            self.octave = symbols.uniform(223) - 104
        else:
            self.octave = held.last_octave + symbols.signed(page.at("HEAD", 7))
        page.refuse_if(not -104 <= self.octave <= 118, "no such step")
        points = 4 << min(((count * M).bit_length() - 1) // 2, 5)
        step = 2.0 ** (page.clamp(self.octave, -104, 118) + symbols.uniform(points) / points)
        C, mirrors = self.read_coefficients(np.repeat(offsets, stack).tolist(), M // stack, low_rank)

        Y = step * C
        for i, v in reversed(mirrors):
            Y[i + 1 :] -= 2 * np.outer(Y[i + 1 :] @ v.conj(), v)
        Y = Y.reshape(count, M)
        if beams:
            Y = np.fft.ifft2(Y.reshape(-1, self.link.rows, self.link.cols), norm="ortho").reshape(count, M)
        if fineness:
            A = page.cis(-np.outer(self.link.positions(self.link.indices), offsets) / n)
            R = np.linalg.cholesky(A.conj().T @ A / len(A) + 2.0**-20 * np.eye(count)).conj().T
            Y = np.linalg.solve(R, Y)
        delays = [(first + offset) % n * page.CIRCLE // n for offset in offsets]
        self.taps = list(zip(delays, Y.reshape(count, self.streams, self.ports), strict=True))

    def read_offsets(self, count, fineness, n):
        page, symbols, o = self.page, self.symbols, 2 * max(fineness - 1, 0)

        def bins(x):
            return page.class_of(2 * x >> fineness)

        offsets, side, reach, last, mean = [0], 0, [0, 0], 2**fineness >> 1, 8 * 2**fineness
        for _ in range(1, count):
            side = symbols.decide(
                min(bins(abs(reach[0] - reach[1])), 7) + 8 * (reach[0] < reach[1]), page.at("SIDE", side)
            )
            least = max(reach[1 - side] - reach[side] - 1, 0)
            last = symbols.number(
                page.at("GAP_BY_LAST", 7 if least else min(bins(last), 6), o),
                page.at("GAP_BY_MEAN", min(bins(mean >> 3), 6), o),
                page.at("GAP_BY_LATTICE", min(fineness, 3), o),
            )
            mean += (16 * min(last, 16 * 2**fineness) - mean) >> 2
            reach[side] += least + last + 1
            page.refuse_if(sum(reach) >= n, "the taps go more than once around")
            offsets.append(-reach[1] if side else reach[0])
        return offsets

    def read_coefficients(self, offsets, M, low_rank):
        C, mirrors = np.zeros((len(offsets), M), complex), []
        self.state, runs, level = 0, [list(range(M)), []], [1024, 0]
        far, near = [256] * M, [[256] * M, [256] * M]
        trust = [[1000, 1000, 500, 500, 400, 500] for _ in runs]
        trust[0] = [700, 700, 250, 1000, 600, 1000] if self.beams else trust[0]
        for i, offset in enumerate(offsets):
            side, size = offset < 0, {}
            for r, run in enumerate(runs):
                for seen, c in enumerate(run):
                    hints = self.hints(run, seen, size, level[r], near[side], far)
                    place = (
                        24 * (2 if r else self.beams)
                        + 6 * (min(self.page.class_of(i), 5) * 2 // 3)
                        + min(self.page.class_of(seen), 5)
                    )
                    C[i, c], size[c] = self.read_entry(hints, trust[r], place)
                if run:
                    level[r] += (sum(size[c] for c in run) - level[r] * len(run)) // (len(run) + min(i, 3))
            mean = sum(size.values()) // M
            w = 256 * mean // (mean + 32)
            for c in range(M):
                shape = 6 + (self.page.int64((size[c] + 4) * (2**40 // (mean + 4))) >> 32)
                near[side][c] += (shape - near[side][c]) * w >> 8
                far[c] += (shape - far[c]) * (w // min(i + 1, 10)) >> 8
            if i == 0:
                near[1] = list(near[0])
            free = runs[0]
            if low_rank and i < 16 and len(free) > 1 and sum(size[c] for c in free) >= 128 * len(free):
                pivot, v = max(free, key=size.get), np.zeros(M, complex)
                v[free] = C[i, free]
                v[pivot] += np.linalg.norm(v) * v[pivot] / abs(v[pivot])
                mirrors.append((i, v / np.linalg.norm(v)))
                free.remove(pivot)
                runs[1].insert(0, pivot)
                level[1] = level[1] or size[pivot]
        return C, mirrors

    def hints(self, run, seen, size, level, near, far):
        c, cols, prior = run[seen], self.link.cols, 48 // (seen + 3) + 1
        mass = 16 * sum(size[j] for j in run[:seen]) + prior * level
        m = mass // (16 * seen + prior)

        def shaped(x):
            usual = sum(x[j] for j in run) // len(run)
            return self.page.int64(mass * x[c]) // (16 * sum(x[j] for j in run[:seen]) + prior * usual)

        backs = 1, cols if c % self.sites >= cols else 2, self.sites
        return [shaped(near), shaped(far), m, *(size.get(c - d, m) for d in backs)]

    def read_entry(self, hints, trust, place):
        page, symbols, parts = self.page, self.symbols, []
        guess = min(page.int64(sum(t * hint for t, hint in zip(trust, hints, strict=True))) >> 12, 2**29)
        z, twin = page.class_of((guess + 128) // 256), 7 * ((guess >= 64) + (guess >= 256))
        for _ in range(2):
            odd = self.state % 2
            index = symbols.magnitude(
                page.around("VALUE_BY_SIZE", 2 * page.clamp(page.class_of(guess) - 2, 0, 15) + odd, z),
                page.around("VALUE_BY_PLACE", place, z),
                page.around("VALUE_BY_TWIN", twin, z),
            )
            x = 2 * index - odd if index else 0
            parts.append(-x if index and symbols.weighted(32768) else x)
            self.state = (self.state >> 1) ^ 5 * odd ^ 2 * (index % 2)
            twin += 1 + min(page.class_of(256 * x // (guess + 64)), 5)
        size, scale = 64 * sum(map(abs, parts)), 2**36 // (guess + 32)
        surprise = min(page.int64((size - guess) * scale) >> 28, 512)
        for h, t in enumerate(trust):
            share = min(page.int64((t * hints[h] >> 12) * scale) >> 28, 256)
            trust[h] = page.clamp(t + ((t * share * surprise + 2**16) >> 17), 64, 8192)
        return complex(*parts), size
