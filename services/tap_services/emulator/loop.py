"""The closed loop: snapshots go to the UE, and the BS's precoders are applied to the true channel."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tap_core import precoding, quality
from tap_core.arrays import Complex
from tap_core.calibration.flaws import Radio
from tap_core.precoding import Precoder
from tap_services.client import Client
from tap_services.emulator.calibrator import Calibrator
from tap_services.emulator.calls import Calls, Fault
from tap_services.emulator.channels import Channels, measure
from tap_services.emulator.curves import Frame
from tap_services.emulator.scores import Scores, Summary
from tap_services.emulator.settings import Scene
from tap_services.items import Outputs, Result, Window


class PlayedCell(NamedTuple):
    errors: dict[int, float]
    """The true NMSE of each UE whose report the BS took."""
    fault: Fault | None
    frame: Frame | None
    """Of the cell's first UE, if the BS serves it."""


class Emulator:
    """Plays on one thread. Others may `change` the scene."""

    def __init__(self, scene: Scene, client: Client) -> None:
        scene.check(client.link)
        self.scene = self.next_scene = scene
        """The scene of this round, and of those that follow."""
        self.scores = Scores()
        self.calls = Calls(client, scene)
        self.calibrator = Calibrator(client)
        self.link = client.link
        self._build_site()
        self._rng = np.random.default_rng(scene.seed)
        self._slot = 0
        self._travelled_m = 0.0

    def play(self, reports: int) -> Summary:
        """Send this many reports at full speed. A fault of the services ends the run."""
        while (left := reports - self.scores.run.reports) > 0:
            self.calibrator.advance(self.scene, self.scores.run.reports, patient=True)
            for cell in self.cells(left):
                if fault := self.play_cell(cell).fault:
                    raise fault.refusal
            self.end_round()
        return self.summary()

    def summary(self) -> Summary:
        outcome = self.calibrator.outcome
        return self.scores.run.summary(outcome.summary if outcome else None)

    def change(self, **controls: Any) -> None:
        """From the next round on. What the encoder would refuse is refused now."""
        scene = Scene(**self.next_scene.model_dump(include=set(Scene.model_fields)) | controls)
        scene.check(self.link)
        self.next_scene = scene

    def cells(self, most_ues: int) -> list[range]:
        ues, size = min(most_ues, self.scene.ues), self.scene.cell_size
        return [range(first, min(first + size, ues)) for first in range(0, ues, size)]

    def play_cell(self, ues: range) -> PlayedCell:
        scene, cell, names = self.scene, f"cell-{ues[0] // self.scene.cell_size}", [f"ue-{ue}" for ue in ues]
        measured = np.stack([self._seen(ue) for ue in ues])
        used = np.stack([self._seen(ue, scene.delay_ms) for ue in ues]) if scene.delay_ms else measured
        reported = used if scene.predict else measured

        results = [self._report(*each, cell) for each in zip(ues, names, measured, strict=True)]
        held = self.calls.query(names, Outputs(channel=True, precoder=scene.precoder("rzf")), cell)
        self._score_together(used, held)
        errors, frame = {}, None
        for index, (ue, result, at_bs) in enumerate(zip(ues, results, held, strict=True)):
            # Without a new report, the BS goes on with the one that it holds.
            served = result or self.calls.query([names[index]], Outputs(precoder=scene.precoder("svd")), cell)[0]
            perfect = self._score_alone(used[index], served)
            if result and not at_bs.refusal:
                errors[ue] = self._error(reported[index], at_bs.channel)
                self.scores.add_error(errors[ue])
            if index == 0 and not (at_bs.refusal or served.refusal):
                precoders = served.precoder, perfect
                frame = Frame(self.link, self._radio, reported[index], at_bs, *precoders, bool(scene.layers))
        return PlayedCell(errors, self.calls.take_fault(), frame)

    def end_round(self) -> None:
        self._slot += 1
        self._travelled_m += self._distance_m(self.scene.period_ms)
        ended, self.scene = self.scene, self.next_scene
        if (self.scene.scenario, self.scene.radio) != (ended.scenario, ended.radio):
            self._build_site()
            self.calls.close()  # the windows hold another site's snapshots
        if (self.scene.radio, self.scene.calibrate) != (ended.radio, ended.calibrate):
            self.calibrator.restart(self.scores.run.reports)

    def channel_to_code(self, ue: int) -> Complex:
        """The true channel now, without the radio's flaws once the BS has learned them."""
        return self._channels.channel(ue, self._travelled_m) if self.calibrator.is_in_force else self._seen(ue)

    def close(self) -> None:
        self.calibrator.close()
        self.calls.close()

    def _seen(self, ue: int, later_ms: float = 0) -> Complex:
        return self._radio(self._channels.channel(ue, self._travelled_m + self._distance_m(later_ms)))

    def _build_site(self) -> None:
        scene = self.scene
        self._channels = Channels(scene.scenario, self.link, scene.ues, scene.seed, scene.blockage)
        self._radio = Radio(self.link, scene.radio, scene.seed)

    def _distance_m(self, time_ms: float) -> float:
        return self.scene.speed_kmh / 3.6 * time_ms / 1e3

    def _report(self, ue: int, name: str, h: Complex, cell: str) -> Result | None:
        """The result, if the report reached the BS."""
        scene = self.scene
        is_lost = self._rng.random() < scene.loss
        ahead = scene.delay_ms / scene.period_ms if scene.predict else 0
        snapshot = measure(h, scene.noise_var, self._rng, scene.noise)
        window = Window(snapshot[None], name, ahead=ahead, slot=self._slot, withhold=is_lost)
        start = time.perf_counter()
        result = self.calls.report(ue, window, scene, cell)
        self.scores.add_report(result, is_lost, time.perf_counter() - start, self.calibrator.is_in_force)
        return None if is_lost or result.refusal else result

    def _score_alone(self, h: Complex, served: Result) -> Precoder:
        """Returns the precoder from perfect CSI."""
        noise_var, perfect = self.scene.noise_var, precoding.svd(h, **self.scene.precoder_arguments)
        feedback = 0 if served.refusal else quality.spectral_efficiency(h, served.precoder, noise_var)
        self.scores.add_rates("single_user", feedback, quality.spectral_efficiency(h, perfect, noise_var))
        return perfect

    def _score_together(self, h: Complex, held: Sequence[Result]) -> None:
        noise_var, perfect = self.scene.noise_var, precoding.rzf(h, **self.scene.precoder_arguments)
        known = [index for index, at_bs in enumerate(held) if not at_bs.refusal]
        precoder = Precoder(np.array([held[index].precoder.weights for index in known]), self.scene.subband)
        feedback = quality.sum_rate(h[known], precoder, noise_var) if known else 0
        self.scores.add_rates("multi_user", feedback, quality.sum_rate(h, perfect, noise_var))

    def _error(self, truth: Complex, rebuilt: Complex) -> float:
        if self.scene.layers:
            return max(1 - float(quality.received_power(truth, Precoder(rebuilt.conj()))), 0)
        return float(quality.nmse(truth, rebuilt))
