"""The connections under DICOM associations: their time limits, TLS, and the server that accepts them."""

import socket
import ssl
from socketserver import BaseServer
from typing import Any

from pynetdicom import AE, Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from mammography import __version__
from node.config import Tls
from node.logs import log
from node.network import pynetdicom_patches

MAX_PDU = 4 << 20
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60
NETWORK_SECONDS = 120
_A_ASSOCIATE_RQ = b"\x01"


def new_ae(ae_title: str) -> AE:
    ae = AE(ae_title)
    ae.maximum_pdu_size = MAX_PDU
    ae.implementation_version_name = f"MAMMONODE_{__version__}"[:16]
    ae.connection_timeout = ae.acse_timeout = CONNECT_SECONDS
    ae.dimse_timeout = ANSWER_SECONDS
    ae.network_timeout = NETWORK_SECONDS
    return ae


def tls_context(tls: Tls, *, server: bool) -> ssl.SSLContext:
    """Each side must show a certificate from the site's own authority."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH if server else ssl.Purpose.SERVER_AUTH, cafile=tls.ca)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(tls.certificate, tls.key, password="")
    return context


def tune(association: Association) -> None:
    """Prepare an association, in either direction, once its connection is open."""
    pynetdicom_patches.patch(association, NETWORK_SECONDS)


class Server(ThreadedAssociationServer):
    request_queue_size = 128
    daemon_threads = True
    tls: ssl.SSLContext | None = None

    def shutdown(self) -> None:
        """pynetdicom's own method works only for a server that `AE.start_server` made."""
        BaseServer.shutdown(self)
        self.server_close()


class Handler(RequestHandler):
    """Starts an association only for a connection that asks for one.

    It runs in the connection's own thread, so a slow TLS handshake holds up nobody.
    """

    server: Server
    request: Any

    def handle(self) -> None:
        self.request.settimeout(CONNECT_SECONDS)
        try:
            # A health check would otherwise hold two threads, and an association's place, until it timed out.
            first = self.request.recv(1, socket.MSG_PEEK)
            if first and self.server.tls:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            elif first != _A_ASSOCIATE_RQ:
                self.request.close()
                return
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                log.warning("Refused a TLS connection from %s: %s", self.client_address[0], error.reason)
            self.request.close()
            return
        super().handle()
