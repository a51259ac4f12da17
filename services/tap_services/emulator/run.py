"""Run the emulator: for a number of reports, or live, with its page and metrics."""

import asyncio
import sys
from contextlib import closing

from threadpoolctl import threadpool_limits

from tap_core.link.profiles import PROFILES
from tap_services.client import Client
from tap_services.emulator.live import Live
from tap_services.emulator.loop import Emulator
from tap_services.emulator.page import page_app
from tap_services.emulator.scores import Summary
from tap_services.emulator.settings import RunSettings
from tap_services.server import on_stop_signal
from tap_services.settings import Credentials
from tap_services.web.listener import serve_http

_TIMEOUT_S = 300
# In a live run it is also the longest that Ctrl-C waits for a service that has fallen silent.
_LIVE_TIMEOUT_S = 10


def run(settings: RunSettings, ue: str, bs: str, reports: int | None, credentials: Credentials | None = None) -> None:
    """Play `reports` reports, or until SIGTERM or SIGINT if that is None, and print the summary."""
    timeout_s = _TIMEOUT_S if reports else _LIVE_TIMEOUT_S
    with (
        threadpool_limits(1),
        Client(PROFILES[settings.profile], ue=ue, bs=bs, credentials=credentials, timeout_s=timeout_s) as client,
        closing(Emulator(settings, client)) as emulator,
    ):
        summary = emulator.play(reports) if reports else asyncio.run(_serve(Live(emulator, settings.rate), settings))
    print(summary.model_dump_json() if settings.as_json else summary)


async def _serve(live: Live, settings: RunSettings) -> Summary:
    on_stop_signal(live.stop)
    async with serve_http(page_app(live, settings), settings) as url:
        print(f"The live page is at {url}. Ctrl-C stops.", file=sys.stderr, flush=True)
        return await asyncio.to_thread(live.play)
