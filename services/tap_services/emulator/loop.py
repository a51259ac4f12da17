"""The closed loop: snapshots go to the UE, and the BS's precoders are applied to the true channel."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tap_core import Encoder, precoding, quality
from tap_core.arrays import Complex
from tap_core.precoding import Precoder
from tap_services import wire
from tap_services.client import Client
from tap_services.emulator.channels import Channels, measure
from tap_services.emulator.scores import Scores, Summary
from tap_services.emulator.settings import Controls, Scene
from tap_services.emulator.view import Frame
from tap_services.errors import Reason, Refusal
from tap_services.items import Outputs, Result, Window
from tap_services.v1 import types_pb2

_MAX_STREAMS = 16
_HISTORY = 400
_CAUSED_BY_LOSS = Reason.TRACKING_LOST, Reason.UNKNOWN_UE


class Emulator:
    """Plays on one thread. Others may set `controls`, and read `frame`, `history` and `problem`."""

    def __init__(self, scene: Scene, client: Client) -> None:
        Encoder(client.link, **wire.to_arguments(scene.encoder_message))  # refuses bad options before the run
        self.controls = Controls(**scene.model_dump(include=set(Controls.model_fields)))
        self.scores = Scores()
        self.frame: Frame | None = None
        """The first UE's newest report."""
        self.history: deque[tuple[float, Summary]] = deque(maxlen=_HISTORY)
        """Each round's simulated time in seconds, and its scores."""
        self.problem: Refusal | None = None
        """What went wrong in the current round, beyond what lost reports explain."""
        self._scene = scene
        self._client = client
        self._streams = [client.stream(scene.window) for _ in range(min(scene.ues, _MAX_STREAMS))]
        self._channels = Channels(scene.scenario, client.link, scene.ues, scene.seed)
        self._rng = np.random.default_rng(scene.seed)
        self._slot = 0
        self._travelled_m = 0.0

    def play(self, reports: int) -> Summary:
        """Send this many reports at full speed. A fault of the services ends the run."""
        while (left := reports - self.scores.run.reports) > 0:
            for cell in self._cells(left):
                self._play_cell(cell)
                if self.problem:
                    raise self.problem
            self._end_round()
        return self.scores.run.summary()

    def play_until(self, stop: threading.Event, rate: float) -> Summary:
        """Send up to `rate` reports a second, and ride out the services' restarts."""
        due, logged = time.monotonic(), None
        while not stop.is_set():
            for cell in self._cells(self._scene.ues):
                self.problem = None
                self._play_cell(cell)
                logged = _log_change(logged, self.problem)
                due = max(due + len(cell) / rate, time.monotonic())
                if stop.wait(due - time.monotonic()):
                    break
            self._end_round()
        return self.scores.run.summary()

    def close(self) -> None:
        for stream in self._streams:
            stream.close()

    def _cells(self, most_ues: int) -> list[range]:
        ues, size = min(most_ues, self._scene.ues), self._scene.cell_size
        return [range(first, min(first + size, ues)) for first in range(0, ues, size)]

    def _end_round(self) -> None:
        scene = self._scene
        self.history.append((self._slot * scene.period_ms / 1e3, self.scores.end_round()))
        self._slot += 1
        self._travelled_m += self._distance_m(scene.period_ms)
        controls = self.controls.model_dump()
        if controls != scene.model_dump(include=set(controls)):
            self._scene = Scene(**scene.model_dump(include=set(Scene.model_fields)) | controls)
        if self._scene.scenario != scene.scenario:
            self._channels = Channels(self._scene.scenario, self._client.link, scene.ues, scene.seed)
            self.close()  # the windows hold another place's snapshots

    def _distance_m(self, time_ms: float) -> float:
        return self._scene.speed_kmh / 3.6 * time_ms / 1e3

    def _play_cell(self, ues: range) -> None:
        scene, cell = self._scene, f"cell-{ues[0] // self._scene.cell_size}"
        measured = np.stack([self._channels.channel(ue, self._travelled_m) for ue in ues])
        used_at_m = self._travelled_m + self._distance_m(scene.delay_ms)
        used = np.stack([self._channels.channel(ue, used_at_m) for ue in ues]) if scene.delay_ms else measured
        reported = used if scene.predict else measured

        results = [self._report(ue, cell, h) for ue, h in zip(ues, measured, strict=True)]
        held = self._query(ues, cell, Outputs(channel=True, precoder=scene.precoder("rzf")))
        self._score_together(used, held)
        for index, (ue, result, at_bs) in enumerate(zip(ues, results, held, strict=True)):
            # Without a new report, the BS goes on with the one that it holds.
            served = result or self._query([ue], cell, Outputs(precoder=scene.precoder("svd")))[0]
            perfect = self._score_alone(used[index], served)
            if result and not at_bs.refusal:
                self.scores.add_error(self._error(reported[index], at_bs.channel))
                if ue == 0:
                    link, is_precoder_report = self._client.link, bool(scene.layers)
                    self.frame = Frame(link, reported[index], at_bs, result.precoder, perfect, is_precoder_report)

    def _score_alone(self, h: Complex, served: Result) -> Precoder:
        """Returns the precoder from perfect CSI."""
        noise_var, perfect = self._scene.noise_var, precoding.svd(h, **self._scene.precoder_arguments)
        feedback = 0 if served.refusal else quality.spectral_efficiency(h, served.precoder, noise_var)
        self.scores.add_rates("single_user", feedback, quality.spectral_efficiency(h, perfect, noise_var))
        return perfect

    def _score_together(self, h: Complex, held: Sequence[Result]) -> None:
        noise_var, perfect = self._scene.noise_var, precoding.rzf(h, **self._scene.precoder_arguments)
        known = [index for index, at_bs in enumerate(held) if not at_bs.refusal]
        precoder = Precoder(np.array([held[index].precoder.weights for index in known]), self._scene.subband)
        feedback = quality.sum_rate(h[known], precoder, noise_var) if known else 0
        self.scores.add_rates("multi_user", feedback, quality.sum_rate(h, perfect, noise_var))

    def _report(self, ue: int, cell: str, h: Complex) -> Result | None:
        """The result, if the report reached the BS."""
        scene = self._scene
        is_lost = self._rng.random() < scene.loss
        ahead = scene.delay_ms / scene.period_ms if scene.predict else 0
        snapshot = measure(h, scene.noise_var, self._rng)
        window = Window(snapshot[None], f"ue-{ue}", ahead=ahead, slot=self._slot, withhold=is_lost)
        outputs = Outputs(precoder=scene.precoder("svd"))
        start = time.perf_counter()
        (result,) = self._ask(partial(self._streams[ue % _MAX_STREAMS].encode, [window], scene, outputs, cell=cell), 1)
        self.scores.add_report(result, is_lost, time.perf_counter() - start)
        return None if is_lost or result.refusal else result

    def _query(self, ues: Sequence[int], cell: str, outputs: Outputs) -> list[Result]:
        return self._ask(partial(self._client.query, [f"ue-{ue}" for ue in ues], outputs, cell=cell), len(ues))

    def _ask(self, call: Callable[[], list[Result]], items: int) -> list[Result]:
        """A call that fails as a whole fails each of its items."""
        try:
            results = call()
        except Refusal as refusal:
            results = [Result(types_pb2.Answer(status=refusal.status))] * items
        for result in results:
            if result.refusal and result.refusal.reason not in _CAUSED_BY_LOSS:
                self.problem = self.problem or result.refusal
        return results

    def _error(self, truth: Complex, rebuilt: Complex) -> float:
        if self._scene.layers:
            return max(1 - float(quality.received_power(truth, Precoder(rebuilt.conj()))), 0)
        return float(quality.nmse(truth, rebuilt))


def _log_change(logged: Reason | None, problem: Refusal | None) -> Reason | None:
    reason = problem.reason if problem else None
    if reason != logged:
        logging.getLogger(__name__).warning("%s", problem or "the link is back")
    return reason
