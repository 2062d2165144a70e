"""Logging in and out, and changing one's own password."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from node.admin import accounts
from node.admin.errors import AdminError
from node.roles import User
from node.web.credentials import SESSION_SECONDS
from node.web.guard import TheSite, Viewer, address_of, cookie_name, cookie_of, credentials_of, site_of
from node.web.pages import page

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]

# A browser takes "//host" and "/\host" for another site, and drops control characters before it looks.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


def login_page(
    request: Request, code: int = 200, destination: str = "/", problem: str = "", typed_name: str | None = None
) -> Response:
    """`typed_name` is None unless a name and password have just been tried."""
    has_people = accounts.any_person(site_of(request))
    return page(
        request, "login", code, destination=destination, problem=problem, typed_name=typed_name, has_people=has_people
    )


def ask_to_log_in(request: Request) -> Response:
    """Show the form in the place of the page that was asked for. A login leads back there, filter and all."""
    asked = (request.scope["raw_path"] + b"?" + request.scope["query_string"]).decode("latin-1").removesuffix("?")
    return login_page(request, 401, asked if request.method == "GET" else "/")


@router.get("/login")
def follow_link(request: Request, token: str = "") -> Response:
    return log_in(request, token=token) if token else login_page(request)


@router.post("/login")
def log_in(
    request: Request, name: Field = "", password: Field = "", token: Field = "", destination: Field = "/"
) -> Response:
    credentials, address, typed_name = credentials_of(request), address_of(request), None if token else name
    try:
        user = credentials.by_token(token, address) if token else credentials.by_password(name, password, address)
    except HTTPException as too_soon:
        return login_page(request, too_soon.status_code, destination, too_soon.detail, typed_name)
    if not user:
        problem = "That is not the token." if token else "The name or the password is wrong."
        return login_page(request, 401, destination, problem, typed_name)
    return _logged_in(request, user, destination if _OWN_PAGE.fullmatch(destination) else "/")


def _logged_in(request: Request, user: User, destination: str) -> Response:
    web, response = site_of(request).config.web, RedirectResponse(destination, 303)
    cookie = credentials_of(request).start_session(user, cookie_of(request))
    response.set_cookie(cookie_name(web), cookie, httponly=True, samesite="lax", secure=bool(web.certificate))
    return response


@router.post("/logout")
def log_out(request: Request, site: TheSite) -> Response:
    credentials_of(request).end_session(cookie_of(request), address_of(request))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(cookie_name(site.config.web))
    return response


def _account_page(request: Request, code: int = 200, problem: str = "", *, changed: bool = False) -> Response:
    limits = {"shortest": accounts.SHORTEST_PASSWORD, "hours": SESSION_SECONDS // 3600}
    return page(request, "account", code, problem=problem, changed=changed, **limits)


@router.get("/account")
def account(request: Request, user: Viewer, changed: bool = False) -> Response:
    return _account_page(request, changed=changed)


@router.post("/account")
def change_password(
    request: Request, site: TheSite, user: Viewer, password: Field = "", new: Field = "", repeated: Field = ""
) -> Response:
    if not user.is_person:
        raise HTTPException(409, "Only a person's account has a password.")
    if new != repeated:
        return _account_page(request, 400, "The two new passwords differ.")
    if not credentials_of(request).by_password(user.name, password, user.address):
        return _account_page(request, 400, "The present password is wrong.")
    try:
        accounts.set_password(site, user.name, new, user.actor)
    except AdminError as error:
        return _account_page(request, 400, str(error))
    return _logged_in(request, user, "/account?changed=true")
