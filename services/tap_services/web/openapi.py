"""The OpenAPI page, from which a user can go from a window to a precoder."""

from collections import defaultdict
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI

from tap_services.errors import HTTP_STATUS, Reason

GUIDE = """
Channel feedback in three steps. The UE and the BS each have a page like this one, by default on ports 8101 and 8102.

**1. Make a window**: complex `[time, rx, port, subcarrier]`, with 1 to 32 evenly spaced snapshots, oldest first.
Ports run panel, polarisation, row, and column (fastest). Subcarriers run from the lowest frequency up.

```python
import numpy as np

ports, hz = np.arange(8), 360e3 * np.arange(52)
h = np.outer(np.exp(0.7j * ports), np.exp(-2j * np.pi * hz * 100e-9))  # one path: [port, subcarrier]
np.save("window.npy", h[None, None])
```

**2. At the UE**, send it to `/v1/encode` with its link, here `subcarriers` 52, `spacing_hz` 360e3 and `cols` 8.
Download `report.bin`.

**3. At the BS**, send that to `/v1/precode` with the same link, `scheme` svd, `normalisation` total and `format` npy.
Download `precoder.npy`, which is `[layer, port, subband]`.
"""

_PROBLEM = {"type": "object", "properties": {"reason": {"enum": list(Reason)}, "message": {"type": "string"}}}
BINARY = "application/octet-stream"
_BINARY_CONTENT = {BINARY: {"schema": {"type": "string", "format": "binary"}}}


def refusals() -> dict[int | str, dict[str, Any]]:
    """Swagger UI calls any status undocumented that is not listed by its own number."""
    reasons = defaultdict(list, {HTTPStatus.FORBIDDEN: [Reason.UNAUTHENTICATED]})
    for reason, status in HTTP_STATUS.items():
        reasons[status].append(reason)
    content = {"application/json": {"schema": _PROBLEM}}
    return {
        int(status): {"description": f"Refused as {' or '.join(reasons[status])}", "content": content}
        for status in sorted(reasons)
    }


def binary_body(description: str) -> dict[str, Any]:
    """It is not marked as required, or Swagger UI would ignore a click without a word."""
    return {"requestBody": {"description": description, "content": _BINARY_CONTENT}}


def binary_operation(*, takes: str = "", gives: str, headers: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of a route that answers with a file."""
    described = {name: {"description": meaning, "schema": {"type": "string"}} for name, meaning in headers.items()}
    return {
        "responses": {200: {"description": gives, "content": _BINARY_CONTENT, "headers": described}},
        "openapi_extra": binary_body(takes) if takes else None,
    }


def correct_schema(app: FastAPI) -> None:
    """Make the schema say what the service does. Call it once the app has all its routes."""
    for path in app.openapi()["paths"].values():
        for operation in path.values():
            operation["responses"].pop("422", None)  # bad parameters get a 400
            for parameter in operation.get("parameters", ()):
                _simplify(parameter["schema"])


def _simplify(schema: dict[str, Any]) -> None:
    """A query has no null, and an empty default goes without saying."""
    if choices := [choice for choice in schema.pop("anyOf", ()) if choice != {"type": "null"}]:
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    if schema.get("default") == "":
        del schema["default"]
    if schema.get("type") == "number":  # Swagger UI's numbers have no exponent
        schema["anyOf"] = [{"type": schema.pop("type")}, {"type": "string"}]
