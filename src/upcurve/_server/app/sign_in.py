"""Signing in and out, and the script that every page loads."""

import re
from importlib import resources

from fastapi import Response
from starlette.exceptions import HTTPException

from upcurve._errors import StoreError
from upcurve._limits import MAX_SESSION_SECONDS
from upcurve._server import sessions
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._server.refusals import RefusedError

_OWN_ADDRESS = re.compile(r"/(?!/)[\w/?&=%+.~-]*", re.ASCII)

router = page_router()


@router.get("/sign-in")
def sign_in_page(visit: Visit) -> Response:
    return visit.page("sign_in.html") if visit.access.needs_token else visit.redirect("/")


@router.post("/sign-in")
@refused_on(sign_in_page)
def sign_in(visit: Visit) -> Response:
    token = visit.access.matching(visit.field("token"))
    if token is None:
        raise RefusedError("forbidden", "that is not one of this service's tokens")
    wanted = visit.query_params.get("next", "")
    response = visit.redirect(wanted if _OWN_ADDRESS.fullmatch(wanted) else "/")
    response.set_cookie(
        sessions.cookie_name(visit.headers),
        sessions.new_cookie(token, visit.field("token")),
        MAX_SESSION_SECONDS,
        httponly=True,
        secure=visit.headers.get("origin", "").startswith("https:"),
    )
    return response


@router.post("/sign-out")
def sign_out(visit: Visit) -> Response:
    notice = "You are signed out."
    try:
        if visit.visitor.session:
            sessions.end(visit.catalog.store, visit.visitor.session)
    except StoreError:
        notice = (
            "This browser is signed out, but the store could not record that the session ended."
        )
    response = visit.redirect("/sign-in", notice)
    response.delete_cookie(sessions.cookie_name(visit.headers))
    return response


@router.get("/static/{file}")
def script(file: str) -> Response:
    scripts = {each.name: each for each in (resources.files(__package__) / "static").iterdir()}
    if file not in scripts:
        raise HTTPException(404)
    return Response(scripts[file].read_bytes(), media_type="text/javascript")
