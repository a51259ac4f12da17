"""Run jobs on Dask, and keep each one's outcome on disk, so that a run can be interrupted and resumed."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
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
    """A digest of the code and the shipped weights that the outcome depends on: see `digest_of`."""
    trains: bool = False
    """Its outcome has weights, for the jobs that need it."""
    stored: bool = True
    """If False, it runs afresh each time, in this process. That suits a user's code, which may read any file."""

    @cached_property
    def place(self) -> Path:
        recipe = (self.function.__name__, self.channels, self.arguments, self.needs and self.needs.place.name)
        digest = hashlib.sha256(repr((version("tap-csi"), self.code, recipe)).encode()).hexdigest()
        return Path(re.sub(r"\W+", "-", self.method.lower()).strip("-"), digest[:24])


@cache
def digest_of(*modules: ModuleType) -> str:
    """Of these modules' files, and of everything in the folders of those that are packages."""
    roots = [Path(str(module.__file__)) for module in modules]
    files = [file for root in roots for file in (root.parent.rglob("*") if root.stem == "__init__" else [root])]
    kept = sorted(file for file in files if file.is_file() and "__pycache__" not in file.parts)
    return hashlib.sha256(b"".join(file.read_bytes() for file in kept)).hexdigest()


@cache
def _file_digest(file: Path, _changed_ns: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _with_trainings(jobs: Sequence[Job]) -> Iterable[Job]:
    return {job.place: job for job in [*(job.needs for job in jobs if job.needs), *jobs]}.values()


@dataclass(frozen=True)
class Store:
    """One folder for each method. A job is done once its rows are there: they are written last.

    Rows that were measured with trained weights are filed under those very weights, so other weights never meet them.
    """

    folder: Path

    def _file(self, job: Job, suffix: str) -> Path:
        if not job.needs:
            return self.folder / f"{job.place}{suffix}"
        weights = self._file(job.needs, ".npz")
        return self.folder / f"{job.place}-{_file_digest(weights, weights.stat().st_ctime_ns)[:16]}{suffix}"

    def has(self, job: Job) -> bool:
        if job.needs and not self.has(job.needs):
            return False
        files = [self._file(job, suffix) for suffix in ((".json", ".npz") if job.trains else (".json",))]
        return all(file.exists() for file in files)

    def rows(self, job: Job) -> list[Row]:
        return list(json.loads(self._file(job, ".json").read_bytes()))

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
            job = running[future]
            if job.needs and not store.has(job.needs):
                store.save(job.needs, outcomes[job.needs.place].result())
            store.save(job, future.result())
            bar.update()


def run_all(jobs: Sequence[Job], store: Store, scheduler: str | None, workers: int | None) -> list[Row]:
    """Every job's rows, in the jobs' order, wherever and whenever they ran. A user's jobs run first, to fail early."""
    fresh = {job: job.function(job.channels, *job.arguments).rows for job in jobs if not job.stored}
    stored = [job for job in jobs if job.stored]
    if missing := [job for job in stored if not store.has(job)]:
        with connect(scheduler, workers) as client:
            sweep(client, missing, store)
    return [row for rows in (*map(store.rows, _with_trainings(stored)), *fresh.values()) for row in rows]


class _Call:
    """Keeps a job's arguments whole: Dask would take apart, and rebuild, any container that it is given."""

    def __init__(self, function: Callable[..., Outcome], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self, channels: Channels, *needed: Outcome) -> Outcome:
        return self.function(channels, *self.arguments, *needed)
