"""The console's web application, and the process that serves it."""

import gc
import os
import socket
import ssl
import sys

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from mammography import PRODUCT, __version__
from node.admin.errors import AdminError, NotFoundError
from node.admin.quality import LatestReport
from node.config import ANY
from node.ledger.database import LedgerAccessError
from node.logs import describe, log
from node.site import Site, StartError
from node.web import api, audit, downloads, health, login, pages, quality, verdicts
from node.web.credentials import Credentials
from node.web.guard import SameSiteOnly


def _answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, AdminError):
        code, detail, headers = 404 if isinstance(error, NotFoundError) else 409, str(error), None
    else:
        code, detail, headers = 503, f"The ledger does not answer ({describe(error)}).", None
    if request.url.path.startswith(("/api/", "/readyz", "/metrics")):
        return JSONResponse({"detail": detail}, code, headers)
    if code == 401:
        return login.ask_to_log_in(request)
    return pages.page(request, "error", code, detail=detail)


def create_app(site: Site) -> FastAPI:
    # FastAPI's own documentation pages load scripts from other sites, so only the OpenAPI file is served.
    app = FastAPI(title=PRODUCT, version=__version__, docs_url=None, redoc_url=None)
    app.state.site, app.state.credentials = site, Credentials(site)
    app.state.quality = LatestReport(site)
    app.middleware("http")(SameSiteOnly(site.config.web))
    for kind in (HTTPException, AdminError, LedgerAccessError):
        app.add_exception_handler(kind, _answer_error)
    for router in (
        health.router,
        login.router,
        api.router,
        downloads.router,
        verdicts.router,
        quality.router,
        audit.router,
        pages.router,
    ):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("node.web", "static")]))
    return app


def serve_console(site: Site) -> None:
    web = site.config.web
    os.nice(5)  # intake and analysis come first
    # No access log: a search's address holds a name. No proxy headers: the audit records who really called.
    settings = uvicorn.Config(
        create_app(site),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
        ssl_certfile=web.certificate,
        ssl_keyfile=web.key,
    )
    try:
        settings.load()
        listener = socket.create_server(
            ("" if web.host == ANY else web.host, web.port),
            family=socket.AF_INET6 if ":" in web.host else socket.AF_INET,
        )
    except ssl.SSLError as error:
        raise StartError("web: certificate and key must be PEM files that belong together.") from error
    except OSError as error:
        raise StartError(
            f"The console cannot listen on {web.host}:{web.port}: {error.strerror}. Change web.port. "
            "DICOM is not affected."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Console at %s/; the command `link` prints an address that logs you in", web.url)
    if sys.stderr.isatty() and not web.token:  # to a person, and never to a log
        sys.stderr.write(f"Log in at {site.console_link}\n")
    gc.freeze()  # A count for the quality page sets off full collections, and every page waits for those.
    uvicorn.Server(settings).run([listener])
