"""The role that each route needs, and what keeps other sites' pages out of the console."""

import ipaddress
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from node.admin import audit
from node.config import Web
from node.roles import Role, User
from node.site import Site
from node.web.credentials import Credentials

READING_METHODS = ("GET", "HEAD")

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def cookie_name(web: Web) -> str:
    return f"mammonode-{web.port}"  # browsers share cookies among a host's ports


class SameSiteOnly:
    """Middleware that refuses a request for another host's name, or from another site's page."""

    def __init__(self, web: Web) -> None:
        self._names = {name.lower() for name in ("localhost", socket.gethostname(), web.host, *web.names)}
        self._cookie = cookie_name(web)

    def _is_own_host(self, header: str) -> bool:
        """Another site can point its own name at this address, but it cannot pose as the address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        changes_by_cookie = request.method not in READING_METHODS and self._cookie in request.cookies
        response: Response
        if not self._is_own_host(host):
            response = PlainTextResponse(
                "This host name is not the console's. If it should be, add it to web.names.", 403
            )
        elif (origin or changes_by_cookie) and origin not in (f"http://{host}", f"https://{host}"):
            response = PlainTextResponse("Requests from other sites are refused.", 403)
        else:
            response = await proceed(request)
        response.headers.update(_HEADERS)
        return response


def site_of(request: Request) -> Site:
    return request.app.state.site


def credentials_of(request: Request) -> Credentials:
    return request.app.state.credentials


def address_of(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def cookie_of(request: Request) -> str:
    return request.cookies.get(cookie_name(site_of(request).config.web), "")


def user_of(request: Request) -> User | None:
    """Whoever the request's route has found to be asking, for a page to show."""
    return getattr(request.state, "user", None)


@dataclass(frozen=True)
class Needs:
    """A route's dependency, which gives it the user, or refuses one who has less than this role."""

    role: Role

    def __call__(
        self,
        request: Request,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> User:
        credentials, address = credentials_of(request), address_of(request)
        if bearer:
            user = credentials.by_bearer(bearer.credentials, address)
        else:
            user = credentials.by_cookie(cookie_of(request), address)
        if not user:
            raise HTTPException(401, "This needs a login, an API key or the token.", {"WWW-Authenticate": "Bearer"})
        request.state.user = user
        if not user.may(self.role):
            why = f"This needs the role {self.role}, and yours is {user.role}."
        elif user.read_only and request.method not in READING_METHODS:
            why = "This key is read-only."
        else:
            return user
        # The route's pattern is recorded, since the address itself may hold a name.
        audit.refused(site_of(request), user.actor, f"{request.method} {request.scope['route'].path}")
        raise HTTPException(403, why)


TheSite = Annotated[Site, Depends(site_of)]

# Every route takes one of these as a parameter.
Viewer = Annotated[User, Depends(Needs(Role.VIEWER))]
Reader = Annotated[User, Depends(Needs(Role.READER))]
Administrator = Annotated[User, Depends(Needs(Role.ADMINISTRATOR))]
