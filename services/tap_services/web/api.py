"""What the UE's and the BS's APIs have in common."""

from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.security import HTTPBearer

from tap_services.service import Service
from tap_services.settings import Listening
from tap_services.web import openapi
from tap_services.web.app import new_app
from tap_services.web.binary import BinaryResponse, read_body
from tap_services.web.parameters import SimulationParameters


def new_router() -> APIRouter:
    """The bearer scheme here only gives the OpenAPI page its button: `Guard` does the checking."""
    return APIRouter(
        prefix="/v1",
        tags=["feedback"],
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        default_response_class=BinaryResponse,
    )


def service_app(title: str, service: Service, settings: Listening, api: APIRouter) -> FastAPI:
    """A service's app, whose root leads to its OpenAPI page."""
    app = new_app(title, settings, service.metrics, lambda: service.is_ready)
    app.description = openapi.GUIDE
    app.openapi_tags = [{"name": "feedback"}, {"name": "operation"}]

    takes_link = openapi.binary_body("A saved link, from the BS's /v1/calibrate or from `tap-csi calibrate`")

    @api.post("/calibrations", response_class=PlainTextResponse, openapi_extra=takes_link)
    async def add_calibration(request: Request, given: Annotated[SimulationParameters, Query()]) -> str:
        """Hold a saved link's calibration, and return the name that other requests give as `calibration`.

        Send it again after `unknown_calibration`. The UE passes it on with the reports that it forwards.
        """
        return f"{service.add_calibration(await read_body(request, service), given.simulation):016x}"

    @app.get("/", include_in_schema=False)
    async def root() -> RedirectResponse:
        return RedirectResponse("docs")

    app.include_router(api)
    openapi.correct_schema(app)
    return app
