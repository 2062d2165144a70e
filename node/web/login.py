"""Logging in and out."""

import logging
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from node.ledger.events import record
from node.web.guard import TheSite, address_of
from node.web.pages import page

router = APIRouter(include_in_schema=False)


@router.get("/login")
def follow_link(request: Request, site: TheSite, token: str = "") -> Response:
    return log_in(request, site, token) if token else page(request, "login", wrong=False, destination="/")


@router.post("/login")
def log_in(
    request: Request, site: TheSite, token: Annotated[str, Form()] = "", destination: Annotated[str, Form()] = "/"
) -> Response:
    right, actor = request.app.state.guard.is_token(token), f"console@{address_of(request)}"
    with site.ledger.write() as connection:
        record(
            connection,
            None,
            actor,
            "logged in" if right else "login refused",
            level=logging.INFO if right else logging.WARNING,
        )
    if not right:
        return page(request, "login", 401, wrong=True, destination=destination)
    response = RedirectResponse(destination if destination.startswith(("/studies/", "/status")) else "/", 303)
    request.app.state.guard.start_session(response)
    return response


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(request.app.state.guard.cookie)
    return response
