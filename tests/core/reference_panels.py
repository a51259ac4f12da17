"""The layout of several panels, written from docs/format-panels.md alone. `page` holds the first page's names."""

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Group:
    members: list = field(default_factory=list)


@dataclass(eq=False)
class Panel:
    group: Group
    gain: int = 0
    across: int = 0
    up: int = 0
    phase: int = 0


class Layout:
    def __init__(self, page, decoder):
        self.page, self.panels, self.groups = page, [], []
        symbols, count = decoder.symbols, decoder.panels
        case = symbols.uniform(min(count, 3))
        for p in range(count):
            joins = symbols.uniform(p + 1) if case == 2 else p if case == 1 else 0
            self.groups += [Group()] if joins == p else []
            self.panels.append(Panel(self.groups[-1] if joins == p else self.panels[joins].group))
            self.panels[p].group.members.append(self.panels[p])
        self.placed = len(self.groups) < count and symbols.weighted(32768)
        has_gains = len(self.groups) < count and symbols.weighted(16384)
        self.f = symbols.uniform(4) if self.placed or has_gains else 0
        self.f += symbols.uniform(12) if self.f == 3 else 0
        for p, panel in enumerate(self.panels):
            if panel is panel.group.members[0]:
                continue
            if has_gains:
                panel.gain = symbols.uniform((16 << self.f) + 1) - (8 << self.f)
            if self.placed:
                panel.across = self.read_place(symbols, p, "across") if decoder.cols > 1 else 0
                panel.up = self.read_place(symbols, p, "up") if decoder.rows > 1 else 0
                panel.phase = symbols.uniform(16 << self.f) * page.CIRCLE // (16 << self.f)
        for group in self.groups:
            n = len(group.members)
            group.U, group.V = self.widened(decoder.U, group, "across"), self.widened(decoder.V, group, "up")
            group.TWIST = math.isqrt(1524**2 * (n - 1) // n**2)

    def read_place(self, symbols, p, axis):
        if not symbols.weighted(32768):
            return symbols.uniform((128 << self.f) + 1) - (64 << self.f)
        choice = symbols.uniform(p + (p > 1))
        if choice < p:
            return getattr(self.panels[choice], axis)
        places = [getattr(panel, axis) for panel in self.panels[:p] if panel.group is self.panels[p].group]
        return max(places, key=abs) + next(filter(None, places), 0)

    def widened(self, extent, group, axis):
        a = [getattr(panel, axis) for panel in group.members]
        scatter = self.page.int64(len(a) * sum(x * x for x in a)) - sum(a) ** 2
        return math.isqrt(extent**2 + self.page.int64(12 * 440**2 * (scatter >> 2 * self.f)) // len(a) ** 2)

    def read_ray(self, symbols, ray, earlier, level):
        votes = [2 + sum(e.group is group for e in [*earlier, *earlier[-3:] * 3]) for group in self.groups]
        g = 0
        while g < len(votes) - 1 and not symbols.weighted(65536 * votes[g] // sum(votes[g:])):
            g += 1
        ray.group = group = self.groups[g]
        ties = [e.tied for e in earlier if e.group is group]
        if self.placed and len(group.members) > 1:
            ray.tied = symbols.weighted(65536 * (2 * sum(ties) + 3) // (2 * len(ties) + 4))
        n = max(self.page.points(group.TWIST, level), 4)
        for panel in [] if ray.tied else group.members[1:]:
            ray.twists[panel] = symbols.uniform(n) * self.page.CIRCLE // n

    def read_turns(self, symbols, scene):
        page, turned = self.page, len(self.groups) > 1 or symbols.weighted(4096)
        for panel in self.panels:
            level = max([0] + [ray.level - scene.step + 4 for ray in scene.rays if ray.group is panel.group])
            if turned and level > 0:
                turn = symbols.signed(page.at("COMMON_TURN", 5))
                panel.phase = (panel.phase + page.moved(turn, page.TURN, level)) % page.CIRCLE

    def weights(self, ray):
        members = ray.group.members
        sizes = np.array([2 ** (panel.gain / (4 << self.f)) for panel in members])
        places = np.array([(panel.across, panel.up) for panel in members]) / 2**self.f
        own = (places - places.mean(axis=0)) @ [ray.u, ray.v] if ray.tied else [ray.twists.get(m, 0) for m in members]
        turns = (np.array([panel.phase for panel in members]) + own) / self.page.CIRCLE
        weights = np.zeros(len(self.panels), complex)
        weights[[self.panels.index(panel) for panel in members]] = sizes * self.page.cis(turns)
        return weights * math.sqrt(len(self.panels) / (sizes @ sizes))
