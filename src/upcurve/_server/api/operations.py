"""What a load balancer and a monitor ask."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from upcurve._server.api import responses
from upcurve._server.routing import Call, new_router

router = new_router("operations")


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", openapi_extra={"security": []})
def health(call: Call) -> responses.Health:
    """Whether this worker can reach the database. It needs no token."""
    call.catalog.ping()
    return responses.Health(status="ok")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(call: Call) -> Response:
    """Prometheus metrics, summed over the workers."""
    return Response(call.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
