"""A scene's rays at other times than their own."""

import numpy as np

from tap_core.arrays import Floats
from tap_core.format.scene import CIRCLE, Scene


def part_rays(scene: Scene) -> Floats:
    """Give each ray a tap of its own, and the gains of the horizon's start. Gives the Dopplers, in turns an interval.

    The scene is then only fit for `taps_of`.
    """
    rays, taps = np.asarray(scene.rays)[: scene.ray_count], np.asarray(scene.taps)
    taps["delay"][: len(rays)] = taps["delay"][rays["tap"]]
    rays["tap"], scene.tap_count = np.arange(len(rays)), len(rays)
    dopplers: Floats = rays["doppler"] / CIRCLE
    _turn(scene, -dopplers * scene.horizon / 2)
    return dopplers


def foresee(scene: Scene) -> None:
    """Turn the gains as the next update will before any change, if it comes as long after as the last did."""
    rays = np.asarray(scene.rays)[: scene.ray_count]
    _turn(scene, (rays["spin"] + rays["doppler"] * scene.last_elapsed) / CIRCLE)


def _turn(scene: Scene, turns: Floats) -> None:
    np.asarray(scene.rays)["gain"][: len(turns), : scene.branches] *= np.exp(2j * np.pi * turns)[:, None]
