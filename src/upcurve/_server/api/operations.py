"""What a load balancer, a monitor and a nightly job ask."""

import tempfile
from pathlib import Path

from fastapi import Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from upcurve._server.api import responses
from upcurve._server.refusals import RefusedError
from upcurve._server.routing import Call, new_router

_SQLITE = "application/vnd.sqlite3"

router = new_router("operations")


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", openapi_extra={"security": []})
def health(call: Call) -> responses.Health:
    """Whether this worker has loaded its bandits, and could write. It needs no token."""
    if not call.app.state.loaded.wait(1):
        message = "the bandits are still being loaded"
        raise RefusedError("store_unavailable", message, headers={"Retry-After": "1"})
    call.catalog.store.try_to_write()
    return responses.Health(status="ok")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(call: Call) -> Response:
    """Prometheus metrics, summed over the workers."""
    return Response(call.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.post("/v1/backup", response_class=Response, responses={200: {"content": {_SQLITE: {}}}})
def backup(call: Call) -> Response:
    """A consistent copy of the whole SQLite store."""
    with tempfile.TemporaryDirectory(prefix="upcurve-") as folder:
        call.catalog.store.backend.back_up(path := Path(folder, "backup.db"))
        file = path.open("rb")  # It outlasts its name, so nothing is left if the download stops.
    headers = {"Content-Disposition": "attachment; filename=upcurve-backup.db"}
    return StreamingResponse(iter(lambda: file.read(1 << 20), b""), 200, headers, _SQLITE)
