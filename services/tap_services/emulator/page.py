"""The live page and its API."""

from importlib import resources
from pathlib import Path

from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse, JSONResponse

from tap_services.emulator.live import Live
from tap_services.emulator.settings import Controls
from tap_services.settings import Listening
from tap_services.web.app import new_app

_STATIC = Path(__file__).parent / "static"
_PLOTLY = Path(str(resources.files("plotly") / "package_data" / "plotly.min.js"))
_FILES = {file.name: file for file in (*_STATIC.iterdir(), _PLOTLY)}
# Not the system's table: some call a script text/plain, and a browser then refuses to run it.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    # Plotly sets styles inline. Nothing loads from elsewhere, and no other page may frame this one.
    "content-security-policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"
    )
}


def page_app(live: Live, settings: Listening) -> FastAPI:
    app = new_app("TAP emulator", settings, live.emulator.scores.metrics, live.is_ready)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return await static("index.html")

    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> FileResponse:
        if name not in _FILES:
            raise HTTPException(404)
        return FileResponse(_FILES[name], headers=_HEADERS, media_type=_TYPES[_FILES[name].suffix])

    @app.get("/v1/view", tags=["live page"])
    async def view() -> JSONResponse:
        """The first UE as the BS holds it, and all UEs' recent scores. `stale` says why they are old, if they are."""
        return JSONResponse(live.view())

    @app.patch("/v1/controls", tags=["live page"])
    async def control(controls: Controls) -> Controls:
        """Change the settings that are given, from the next round on."""
        live.emulator.change(**controls.model_dump(exclude_unset=True))
        return Controls(**live.emulator.next_scene.controls)

    return app
