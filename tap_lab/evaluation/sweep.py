"""Run jobs on Dask, and keep each one's outcome on disk, so that a run can be interrupted and resumed."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, Future, LocalCluster, as_completed
from tqdm import tqdm

from tap_core.atomic import replacing
from tap_lab.baselines.method import Weights
from tap_lab.evaluation.channels import Channels

Row = dict[str, Any]


class Outcome(NamedTuple):
    rows: list[Row]
    weights: Weights | None = None


@dataclass(frozen=True, eq=False)
class Job:
    """`function(channels, *arguments)`, with the outcome of `needs` as a last argument if there is one.

    The arguments' reprs must say all that the outcome depends on.
    """

    method: str
    function: Callable[..., Outcome]
    channels: Channels
    arguments: tuple[Any, ...] = ()
    needs: "Job | None" = None
    code: str = ""
    """Identifies code that changes between releases."""

    @cached_property
    def place(self) -> Path:
        recipe = (self.function.__name__, self.channels, self.arguments, self.needs and self.needs.place.name)
        digest = hashlib.sha256(repr((version("tap-csi"), self.code, recipe)).encode()).hexdigest()
        return Path(re.sub(r"\W+", "-", self.method.lower()).strip("-"), digest[:24])


def _with_trainings(jobs: Sequence[Job]) -> Iterable[Job]:
    return {job.place: job for job in [*(job.needs for job in jobs if job.needs), *jobs]}.values()


@dataclass(frozen=True)
class Store:
    """One folder for each method. A job is done once its rows are there: they are written last."""

    folder: Path

    def _file(self, job: Job, suffix: str) -> Path:
        return (self.folder / job.place).with_suffix(suffix)

    def has(self, job: Job) -> bool:
        return self._file(job, ".json").exists()

    def rows(self, job: Job) -> list[Row]:
        return list(json.loads(self._file(job, ".json").read_bytes()))

    def all_rows(self, jobs: Sequence[Job]) -> list[Row]:
        """In the jobs' order, wherever and whenever they ran."""
        return [row for job in _with_trainings(jobs) for row in self.rows(job)]

    def trained(self, job: Job) -> Outcome:
        with np.load(self._file(job, ".npz")) as weights:
            return Outcome(self.rows(job), dict(weights))

    def save(self, job: Job, outcome: Outcome) -> None:
        (self.folder / job.place).parent.mkdir(parents=True, exist_ok=True)
        if outcome.weights:
            with replacing(self._file(job, ".npz")) as file:
                np.savez(file, allow_pickle=False, **outcome.weights)
        with replacing(self._file(job, ".json")) as file:
            file.write(json.dumps(outcome.rows).encode())


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Client]:
    """A client of the scheduler at that address, or else of single-threaded local workers that listen on loopback."""
    if scheduler:
        with Client(scheduler) as client:  # type: ignore[no-untyped-call]
            yield client
        return
    with (
        # Dask would have workers hand freed memory back at once, and then page faults take as long as the arithmetic.
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=None,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,  # type: ignore[no-untyped-call]
    ):
        yield client


def sweep(client: Client, jobs: Sequence[Job], store: Store) -> None:
    """Run those of the jobs, and of the trainings that they need, that the store lacks.

    Workers need no files: channels and weights travel through the scheduler, and outcomes are saved here.
    """
    channels: dict[str, Future[Channels]] = {}
    outcomes: dict[Path, Future[Outcome]] = {}
    running: dict[Future[Outcome], Job] = {}

    def send(value: Channels | Outcome) -> Any:
        return client.scatter([value], hash=False)[0]  # type: ignore[no-untyped-call]

    for job in _with_trainings(jobs):
        if store.has(job):
            continue
        if repr(job.channels) not in channels:
            channels[repr(job.channels)] = send(job.channels)
        inputs: list[Any] = [channels[repr(job.channels)]]
        if job.needs:
            if job.needs.place not in outcomes:
                outcomes[job.needs.place] = send(store.trained(job.needs))
            inputs.append(outcomes[job.needs.place])
        call = _Call(job.function, job.arguments)
        outcomes[job.place] = client.submit(call, *inputs, key=f"{job.place.parent}-{uuid.uuid4().hex}")
        running[outcomes[job.place]] = job

    with tqdm(total=len(running), unit=" jobs", mininterval=2, leave=False) as bar:
        for future in as_completed(running):  # type: ignore[no-untyped-call]
            store.save(running[future], future.result())
            bar.update()


class _Call:
    """Keeps a job's arguments whole: Dask would take apart, and rebuild, any container that it is given."""

    def __init__(self, function: Callable[..., Outcome], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, channels: Channels, *needed: Outcome) -> Outcome:
        return self.function(channels, *self.arguments, *needed)
