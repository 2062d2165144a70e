"""Associations that the node opens."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pynetdicom import Association, build_context, evt
from pynetdicom.presentation import PresentationContext

from node.config import Config, Peer
from node.network.contexts import PLAIN_SYNTAXES, VERIFICATION
from node.network.transport import MAX_PDU, new_ae, tls_context, tune


class UnreachableError(Exception):
    """No association came about. The message gives the cause and the remedy."""


class NothingAcceptedError(UnreachableError):
    pass


def plain_context(abstract_syntax: str) -> PresentationContext:
    return build_context(abstract_syntax, list(PLAIN_SYNTAXES))


def call_options(config: Config, peer: Peer, handlers: Sequence[Any] = ()) -> dict[str, Any]:
    """Return the arguments of `AE.associate`, but for the address and the contexts."""
    tls = (tls_context(config.tls, server=False), peer.host) if peer.tls and config.tls else None
    handlers = [(evt.EVT_CONN_OPEN, lambda event: tune(event.assoc)), *handlers]
    return {"ae_title": peer.ae_title, "max_pdu": MAX_PDU, "tls_args": tls, "evt_handlers": handlers}


@contextmanager
def call(
    config: Config, peer: Peer, contexts: list[PresentationContext], handlers: Sequence[Any] = ()
) -> Iterator[Association]:
    assert peer.host and peer.port
    try:
        association = new_ae(config.ae_title).associate(
            peer.host, peer.port, contexts, **call_options(config, peer, handlers)
        )
    except socket.gaierror as error:
        raise UnreachableError(f"the name {peer.host} does not resolve: check its host") from error
    if association.is_rejected:
        answer = association.acceptor.primitive
        remedy = f"check that its AE title is {peer.ae_title}, and that it knows {config.ae_title}"
        raise UnreachableError(
            f"it rejected the association ({answer.reason_str.lower() if answer else 'no reason'}): {remedy}"
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise NothingAcceptedError("it does not accept this SOP class")
    if not association.is_established:
        checks = "its host, port and certificates" if peer.tls else "its host and port"
        raise UnreachableError(f"no DICOM answer from {peer.address}: check that it is running, and {checks}")
    try:
        yield association
    except BaseException:
        association.abort()
        raise
    association.release()


def echo(config: Config, peer: Peer) -> None:
    with call(config, peer, [plain_context(VERIFICATION)]) as association:
        if association.send_c_echo().get("Status") != 0:
            raise UnreachableError("it accepted the association but failed the echo")
