"""Associations that peers open: who is let in, and which studies they are still sending."""

import threading
import time
from dataclasses import dataclass, field

from pynetdicom import Association
from pynetdicom.events import Event

from node.config import Peer
from node.ledger import events, intake
from node.ledger.database import LedgerAccessError
from node.logs import describe, log
from node.network.contexts import offer
from node.network.failures import record_refusal
from node.network.peers import find_peer, plain_address
from node.network.pynetdicom_patches import arriving_spool
from node.network.transport import tune
from node.site import Site

_UNKNOWN_CALLER, _UNKNOWN_CALLED = 3, 7  # Reasons in an A-ASSOCIATE-RJ.
_REPEAT_SECONDS = 10  # A misconfigured peer may try without pause, so its refusal is recorded only this often.


@dataclass
class Session:
    """An accepted association, and the studies that it has added to."""

    peer: Peer
    origin: intake.Origin
    studies: set[str] = field(default_factory=set)
    storing: bool = False


class Sessions:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._open: dict[Association, Session] = {}
        self._refusals: dict[str, float] = {}
        self._lock = threading.Lock()

    def of(self, event: Event) -> Session:
        return self._open[event.assoc]

    def on_connection(self, event: Event) -> None:
        tune(event.assoc)

    def on_request(self, event: Event) -> None:
        association, config = event.assoc, self._site.config
        request = association.requestor.primitive
        assert request
        caller, called = request.calling_ae_title.strip(), request.called_ae_title.strip()
        address = plain_address(association.requestor.address)
        peer = find_peer(config.peers, caller, address)
        if not peer:
            self._refuse(
                association, _UNKNOWN_CALLER, caller, address, "no entry under `peers` has this AE title and host"
            )
        elif called != config.ae_title:
            self._refuse(
                association,
                _UNKNOWN_CALLED,
                caller,
                address,
                f"it called {called!r}, but this node's AE title is {config.ae_title!r}",
            )
        elif peer.tls and association.acceptor.port == config.port:
            self._refuse(
                association, _UNKNOWN_CALLER, caller, address, "its entry has `tls: true`, but it used the plain port"
            )
        else:
            fetched = {uid for uid, role in association.requestor.role_selection.items() if role.scp_role}
            association.acceptor.supported_contexts = offer(peer, request.presentation_context_definition_list, fetched)
            with self._lock:
                self._open[association] = Session(peer, intake.Origin(caller, address, config.policy_for(peer)))

    def _refuse(self, association: Association, reason: int, caller: str, address: str, why: str) -> None:
        actor, now = f"{caller}@{address}", time.monotonic()
        with self._lock:
            self._refusals = {key: at for key, at in self._refusals.items() if now - at < _REPEAT_SECONDS}
            repeated = self._refusals.setdefault(actor + why, now) != now
        if not repeated:
            record_refusal(self._site.ledger, actor, why)
        association.acse.send_reject(result=1, source=1, diagnostic=reason)  # Permanent, and by the service user.
        association.kill()

    def on_rejected(self, event: Event) -> None:
        if event.assoc in self._open:
            log.warning("Refused an association: limits.max_associations are open already")

    def on_released(self, event: Event) -> None:
        with self._lock:
            session = self._open.pop(event.assoc, None)
            still_sending = {study for each in self._open.values() for study in each.studies}
        if not session:
            return
        origin = session.origin
        try:
            for uid in session.studies:
                with self._site.ledger.write() as connection:
                    intake.sender_released(connection, uid, origin.policy, still_busy=uid in still_sending)
            with self._site.ledger.write() as connection:
                events.contact(connection, session.peer.ae_title, "in", origin.address)
                if session.studies:
                    events.contact(connection, origin.ae_title, "images", origin.address)
        except LedgerAccessError as error:  # The study still completes, after the longer quiet time.
            log.warning("The ledger did not record the end of an association: %s", describe(error))

    def in_transfer(self) -> set[str]:
        """Return the studies whose sender is in the middle of another object, and forget broken associations."""
        with self._lock:
            for association in [each for each in self._open if not each.is_alive()]:
                del self._open[association]
                if spool := arriving_spool(association):
                    spool.discard()
            busy = [each for association, each in self._open.items() if each.storing or association.dimse.message]
        return {study for each in busy for study in each.studies.copy()}
