"""Who may use the console, and what keeps other sites' pages out of it."""

import hmac
import ipaddress
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from node.config import Web
from node.roles import Role, User
from node.site import Site

SESSION_SECONDS = 12 * 3600

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, web: Web, token: str) -> None:
        self._web, self._token = web, token.encode()
        self._names = {name.lower() for name in ("localhost", socket.gethostname(), web.host, *web.names)}
        self.cookie = f"mammonode-{web.port}"  # browsers share cookies among a host's ports

    def is_token(self, offered: str) -> bool:
        return hmac.compare_digest(offered.strip().encode(errors="replace"), self._token)

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._token, expiry.encode(errors='replace'), 'sha256').hexdigest()}"

    def start_session(self, response: Response) -> None:
        value = self._signed(str(int(time.time() + SESSION_SECONDS)))
        response.set_cookie(self.cookie, value, httponly=True, samesite="lax", secure=bool(self._web.certificate))

    def has_session(self, request: Request) -> bool:
        value = request.cookies.get(self.cookie, "")
        expiry = value.partition(".")[0]
        return (
            hmac.compare_digest(value.encode(errors="replace"), self._signed(expiry).encode())
            and int(expiry) > time.time()
        )

    def _own_host(self, header: str) -> bool:
        """Another site can point its own name at this address, but it cannot pose as the address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    async def screen(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        by_cookie = request.method not in ("GET", "HEAD") and self.cookie in request.cookies
        response: Response
        if not self._own_host(host):
            response = PlainTextResponse(
                "This host name is not the console's. If it should be, add it to web.names.", 403
            )
        elif (origin or by_cookie) and origin not in (f"http://{host}", f"https://{host}"):
            response = PlainTextResponse("Requests from other sites are refused.", 403)
        else:
            response = await proceed(request)
        response.headers.update(_HEADERS)
        return response


def _site(request: Request) -> Site:
    return request.app.state.site


def address_of(request: Request) -> str:
    return request.client.host if request.client else "unknown"


def _user(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
) -> User:
    guard: Guard = request.app.state.guard
    if guard.is_token(bearer.credentials) if bearer else guard.has_session(request):
        request.state.user = User("api" if bearer else "console", Role.ADMINISTRATOR, address_of(request))
        return request.state.user
    raise HTTPException(401, "This needs the console's token.", {"WWW-Authenticate": "Bearer"})


def user_of(request: Request) -> User | None:
    """Whoever the request's route has found to be asking, for a page to show."""
    return getattr(request.state, "user", None)


@dataclass(frozen=True)
class Needs:
    role: Role

    def __call__(self, user: Annotated[User, Depends(_user)]) -> User:
        if not user.may(self.role):
            raise HTTPException(403, f"This needs the role {self.role}, and yours is {user.role}.")
        return user


TheSite = Annotated[Site, Depends(_site)]

# A route takes one of these as a parameter. That refuses anyone with a lesser role, and tells the route who is asking.
Viewer = Annotated[User, Depends(Needs(Role.VIEWER))]
Reader = Annotated[User, Depends(Needs(Role.READER))]
Administrator = Annotated[User, Depends(Needs(Role.ADMINISTRATOR))]
Actor = Viewer
