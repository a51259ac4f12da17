"""Calibration while the emulator runs, from UEs that pass through the cell."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import get_args

import numpy as np

from tap_core import Link
from tap_core.arrays import Complex
from tap_core.calibration.flaws import Radio
from tap_services.client import Client
from tap_services.emulator.channels import Channels, drops, measure
from tap_services.emulator.settings import Scenario, Scene
from tap_services.errors import Refusal
from tap_services.items import Calibrated, Window

# So that a run shows what reports cost without it.
_AFTER_REPORTS = 100
_CELL = "passers-by"


class Calibrator:
    """Sets the client's link. The BS learns on a thread of its own, while the emulator's UEs go on reporting."""

    def __init__(self, client: Client) -> None:
        self._client, self._plain = client, client.link
        self._thread = ThreadPoolExecutor(1)
        self._learning: Future[Calibrated] | None = None
        self.restart(0)

    def restart(self, reports: int) -> None:
        """Go back to the plain link. `reports` is how many the run has sent."""
        if self._learning:
            self._learning.cancel()
        self._client.link, self._learning, self._due = self._plain, None, reports + _AFTER_REPORTS
        self.outcome: Calibrated | None = None

    @property
    def is_in_force(self) -> bool:
        return bool(self.outcome and self.outcome.changed)

    def advance(self, scene: Scene, reports: int, *, patient: bool) -> None:
        """Begin when it is time, and take up the outcome once it is there or, if `patient`, wait for it.

        After a `Refusal` it begins again later.
        """
        if not scene.calibrate or self.outcome or reports < self._due:
            return
        learning = self._learning = self._learning or self._thread.submit(self._learn, scene)
        if wait([learning], None if patient else 0).done:
            try:
                self.outcome = outcome = learning.result()
            except Refusal:
                self.restart(reports)
                raise
            self._client.link = outcome.link

    def close(self) -> None:
        """Closing the client ends a call that is under way."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _learn(self, scene: Scene) -> Calibrated:
        radio, rng = Radio(self._plain, scene.radio, scene.seed), np.random.default_rng([scene.seed, 1])
        for number, h in enumerate(passers_by(scene, self._plain)):
            window = Window(measure(radio(h), scene.noise_var, rng, scene.noise)[None], f"passer-by-{number}")
            if refusal := self._client.encode([window], cell=_CELL)[0].refusal:
                raise refusal
        return self._client.calibrate(cell=_CELL)


def passers_by(scene: Scene, link: Link) -> Iterator[Complex]:
    """Every drop that the emulator does not play, so the UEs that are scored have no part in the calibration."""
    for scenario in get_args(Scenario):
        count = len(drops(scenario))
        channels = Channels(scenario, link, count, scene.seed, scene.blockage)
        for ue in range(scene.ues if scenario == scene.scenario else 0, count):
            yield channels.channel(ue, 0)
