"""How much to measure."""

from dataclasses import dataclass

from tap_lab.baselines.csinet import Budget

EXPERIMENTS = ("fidelity", "noise", "precoding", "ablation", "transfer", "physics", "cost")
PAPER_ENVIRONMENTS = ("rt_uma", "rt_inf", "rt_umi", "rt_inh", "cdl_a")


@dataclass(frozen=True)
class Scope:
    environments: tuple[str, ...]
    ues: int
    """Test UEs in each environment. The experiments on noise use half of them."""
    training_ues: int
    csinet: Budget
    delaynet_steps: int
    budgets: tuple[int, ...]
    taps: tuple[int, ...]
    widths: tuple[int, ...]
    coefficients: tuple[int, ...]
    snrs_db: tuple[float, ...]
    windows: tuple[int, ...]
    arrays: tuple[tuple[int, int], ...]
    combinations: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)
    """Of eType II."""
    profiles: tuple[str, ...] = ("wide", "nr")
    quick: bool = False


FULL = Scope(
    environments=(*PAPER_ENVIRONMENTS, "tr38901_uma"),
    ues=32,
    training_ues=512,
    csinet=Budget(steps=1000),
    delaynet_steps=400,
    budgets=tuple(2**power for power in range(5, 16)),
    taps=(1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 48, 64),
    widths=(2, 3, 4, 5, 6, 8, 16),
    coefficients=(4, 8, 16, 32, 64, 128, 256, 512, 1024),
    snrs_db=(-10, 0, 10, 20, 30),
    windows=(1, 2, 4, 8, 16),
    arrays=((8, 8), (4, 16), (16, 4), (1, 32)),
)
CSINET_SAMPLES = 200
"""CsiNet's field gives a linear mean, which a few hard samples decide. So its files get more test UEs."""
QUICK = Scope(
    environments=("rt_uma", "cdl_a"),
    ues=4,
    training_ues=32,
    csinet=Budget(depth=32, code_size=64, examples=128, held_out=16, steps=12, batch=8),
    delaynet_steps=12,
    budgets=(64, 256, 1024, 4096, 16384),
    taps=(1, 4, 12, 20, 48, 64),
    widths=(4, 6, 16),
    coefficients=(16, 64, 256),
    snrs_db=(0, 20),
    windows=(1, 8),
    arrays=((8, 8), (1, 32)),
    quick=True,
)
