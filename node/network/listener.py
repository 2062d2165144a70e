"""The node's DICOM ports, and the service behind each request."""

import shutil
import socket
import ssl
import threading
from typing import Any

from pynetdicom import _config, evt

from node.network.commitment import take_report
from node.network.contexts import VERIFICATION
from node.network.failures import reporting
from node.network.queries import Queries
from node.network.retrieval import Retrievals
from node.network.sessions import Sessions
from node.network.storage import Storage
from node.network.transport import Handler, Server, new_ae, tls_context
from node.site import Site, StartError


class Listener:
    def __init__(self, site: Site) -> None:
        config = site.config
        _config.LOG_HANDLER_LEVEL = "none"
        _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
        self._ae = new_ae(config.ae_title)
        self._ae.maximum_associations = config.limits.max_associations
        self._ae.add_supported_context(VERIFICATION)  # `contexts.offer` then gives each association its own list.

        # Receivers may share data_dir, so each has its own folder.
        incoming = config.data_dir / "incoming" / f"{socket.gethostname()}-{config.host}-{config.port}"
        self.sessions = Sessions(site)
        queries = Queries(site, self.sessions)
        retrievals = Retrievals(site, self.sessions, queries)
        handlers: list[tuple[Any, str, Any]] = [
            (evt.EVT_CONN_OPEN, "a connection", self.sessions.on_connection),
            (evt.EVT_REQUESTED, "an association", self.sessions.on_request),
            (evt.EVT_REJECTED, "an association", self.sessions.on_rejected),
            (evt.EVT_RELEASED, "a release", self.sessions.on_released),
            (evt.EVT_C_STORE, "a C-STORE", Storage(site, self.sessions, incoming).on_store),
            (evt.EVT_C_FIND, "a C-FIND", queries.on_find),
            (evt.EVT_C_MOVE, "a C-MOVE", retrievals.on_move),
            (evt.EVT_C_GET, "a C-GET", retrievals.on_get),
            (evt.EVT_N_EVENT_REPORT, "a commitment", lambda each: take_report(site, self.sessions.of(each).peer, each)),
        ]
        self._handlers: list[Any] = [
            (event, reporting(site.ledger, what, handler)) for event, what, handler in handlers
        ]
        self._servers = [self._bind(config.host, config.port, None)]
        if config.tls:
            try:
                context = tls_context(config.tls, server=True)
            except ssl.SSLError as error:
                raise StartError("tls: certificate, key and ca must be PEM files, and the key unencrypted") from error
            self._servers.append(self._bind(config.host, config.tls.port, context))
        # Holding the port shows that no other node is using this folder.
        shutil.rmtree(incoming, ignore_errors=True)
        incoming.mkdir(parents=True)
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.2,), name="listener", daemon=True).start()

    def _bind(self, host: str, port: int, tls: ssl.SSLContext | None) -> Server:
        address = "0.0.0.0" if host == "*" else host, port
        try:
            server = self._ae.make_server(
                address, evt_handlers=self._handlers, server_class=Server, request_handler=Handler
            )
        except OSError as error:
            raise StartError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Stop what holds it, or change host or port."
            ) from error
        assert isinstance(server, Server)
        server.tls = tls
        return server

    def stop(self) -> None:
        """An object in mid-transfer was never acknowledged, so its sender will try again."""
        for server in self._servers:
            server.shutdown()
        aborts = [threading.Thread(target=each.abort, daemon=True) for each in self._ae.active_associations]
        for abort in aborts:
            abort.start()
        for abort in aborts:
            abort.join(0.5)
