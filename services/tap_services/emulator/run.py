"""Run the emulator: for a number of reports, or live, with its page and metrics."""

import asyncio
import sys
import threading
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from threadpoolctl import threadpool_limits

from tap_core.link.profiles import PROFILES
from tap_services.client import Client
from tap_services.emulator.loop import Emulator
from tap_services.emulator.scores import Summary
from tap_services.emulator.settings import Controls, RunSettings
from tap_services.server import on_stop_signal
from tap_services.settings import Credentials, Listening
from tap_services.web.app import new_app
from tap_services.web.listener import serve_http

_STATIC = Path(__file__).parent / "static"
# Plotly sets styles inline. Nothing loads from elsewhere, and no other page may frame this one.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"


def run(settings: RunSettings, ue: str, bs: str, reports: int | None, credentials: Credentials | None = None) -> None:
    """Play `reports` reports, or until SIGTERM or SIGINT if that is None, and print the summary."""
    with (
        threadpool_limits(1),
        Client(PROFILES[settings.profile], ue=ue, bs=bs, credentials=credentials) as client,
        closing(Emulator(settings, client)) as emulator,
    ):
        summary = asyncio.run(_play_live(emulator, settings)) if reports is None else emulator.play(reports)
    print(summary.model_dump_json() if settings.as_json else summary)


async def _play_live(emulator: Emulator, settings: RunSettings) -> Summary:
    stop = threading.Event()
    on_stop_signal(stop.set)
    async with serve_http(_app(emulator, settings), settings) as url:
        print(f"The live page is at {url}. Ctrl-C stops.", file=sys.stderr, flush=True)
        return await asyncio.to_thread(emulator.play_until, stop, settings.rate)


def _app(emulator: Emulator, settings: Listening) -> FastAPI:
    app = new_app("TAP emulator", settings, emulator.scores.metrics, lambda: emulator.frame is not None)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _POLICY})

    @app.get("/plotly.min.js", include_in_schema=False)
    async def plotly() -> FileResponse:
        return FileResponse(str(resources.files("plotly") / "package_data" / "plotly.min.js"))

    @app.get("/v1/view", tags=["live page"])
    async def view() -> JSONResponse:
        """The first UE's newest report, and all UEs' scores in recent rounds."""
        frame, problem, history = emulator.frame, emulator.problem, emulator.history.copy()
        series = {name: [getattr(scores, name) for _, scores in history] for name in ("bits", "nmse_db", "latency_ms")}
        state: dict[str, Any] = {
            "controls": emulator.controls.model_dump(),
            "problem": problem.message if problem else None,
            "curves": frame.curves() if frame else None,
            "history": {"time_s": [time_s for time_s, _ in history], **series},
            "rates": history[-1][1].spectral_efficiency if history else None,
        }
        return JSONResponse(state)

    @app.patch("/v1/controls", tags=["live page"])
    async def control(controls: Controls) -> Controls:
        """Change the settings that are given, from the next round on."""
        emulator.controls = emulator.controls.model_copy(update=controls.model_dump(exclude_unset=True))
        return emulator.controls

    return app
