"""The trainings that the evaluation needs, as jobs, and the methods that use their weights."""

import tempfile
from pathlib import Path

import torch

from tap_core import Link
from tap_core.arrays import Complex
from tap_core.paths import PathSet
from tap_lab.baselines import csinet
from tap_lab.baselines.corrected import ideal
from tap_lab.baselines.method import Method, Weights
from tap_lab.baselines.retrained import Retrained
from tap_lab.delaynet import DelayNet, Pipeline, training
from tap_lab.evaluation.channels import Channels, SimulatedUe
from tap_lab.evaluation.measures import labels
from tap_lab.evaluation.sweep import Outcome

MOST_HELD_OUT = 1 / 4


def train_csinets(channels: Channels, budget: csinet.Budget, with_lstm: bool) -> Outcome:
    """The first UEs are held out, to choose the step that is kept."""
    aside = min(budget.held_out, int(MOST_HELD_OUT * len(channels.ues)))

    def draw(index: int, snapshots: int) -> Complex:
        ues = channels.ues[:aside] if index < budget.held_out else channels.ues[aside:]
        turn, place = divmod(index, len(ues))
        return ideal(channels.link, ues[place].window(channels.link, snapshots, turn))

    curve, weights = csinet.train(channels.link.uncalibrated, draw, budget, with_lstm)
    return Outcome([labels(channels, "training") | {"method": point.pop("model")} | point for point in curve], weights)


def trained_csinet(
    kind: type[csinet.CsiNetUpa | csinet.CsiNetLstmUpa],
    widths: tuple[int, ...],
    budget: csinet.Budget,
    link: Link,
    weights: Weights,
) -> Method:
    return kind(csinet.CsiNets.restore(link, budget.depth, budget.code_size, weights), widths)


def train_delaynet(channels: Channels, steps: int) -> Outcome:
    """As `tap-csi train` does, but on these UEs and this array alone."""
    paths = [ue.paths for ue in channels.ues if isinstance(ue, SimulatedUe)]
    recipe = training.Recipe(steps=steps, array=(channels.link.rows, channels.link.cols))
    with tempfile.TemporaryDirectory() as folder:
        network = training.fit(
            {channels.environment: PathSet(paths, [0] * len(paths))}, Path(folder), recipe, quiet=True
        )
    return Outcome([], {name: values.numpy() for name, values in network.state_dict().items()})


def trained_delaynet(name: str, taps: int, link: Link, weights: Weights) -> Method:
    network = DelayNet()
    network.load_state_dict({key: torch.tensor(values) for key, values in weights.items()})
    return Retrained(name, Pipeline(link, taps, network=network))
