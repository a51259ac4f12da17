"""What every process serves over HTTP: probes, metrics and the OpenAPI page."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi_swagger import patch_fastapi
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from tap_core import TapError
from tap_services.errors import Refusal, refusal_for
from tap_services.metrics import Metrics
from tap_services.settings import Listening, explain
from tap_services.web import openapi
from tap_services.web.guard import Guard, refusal_response


def new_app(title: str, settings: Listening, metrics: Metrics, is_ready: Callable[[], bool]) -> FastAPI:
    """Handlers are coroutines, because only the event loop may touch a service's state."""
    app = FastAPI(
        title=title,
        version=version("tap-csi"),
        responses=openapi.refusals(),
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
    )
    # FastAPI's own page loads from a CDN, and Swagger UI sends the schema's address to a validator.
    patch_fastapi(app, redirect_from_root_to_docs=False, swagger_ui_parameters={"validatorUrl": None})
    app.add_middleware(Guard, settings=settings, metrics=metrics)

    operation = partial(app.get, tags=["operation"], response_class=PlainTextResponse)

    @operation("/livez")
    async def live() -> PlainTextResponse:
        """The process is running."""
        return PlainTextResponse("live")

    @operation("/readyz", responses={503: {"description": "Not ready"}})
    async def ready() -> PlainTextResponse:
        """200 once the kernels are warm, 503 before that and while stopping."""
        return PlainTextResponse("ready") if is_ready() else PlainTextResponse("not ready", 503)

    @operation("/metrics")
    async def scrape() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(TapError)
    async def refuse(_: Request, error: TapError) -> Response:
        refusal = refusal_for(error)
        if not isinstance(error, Refusal):  # a service has counted its own
            metrics.count_refusal(refusal.reason)
        return refusal_response(refusal)

    @app.exception_handler(RequestValidationError)
    async def refuse_parameters(request: Request, error: RequestValidationError) -> Response:
        return await refuse(request, TapError(explain(error.errors())))

    return app
