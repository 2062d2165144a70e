"""Storage Commitment as SCU. The report may come on the association that asked, or on a new one to the node."""

import threading
from collections.abc import Sequence

from pynetdicom import Association, evt
from pynetdicom.dimse_messages import N_EVENT_REPORT_RSP
from pynetdicom.events import Event

from mammography.attributes import items, number, text
from mammography.reports.context import item, new_uid
from node.config import Peer
from node.ledger import deliveries
from node.ledger.records import Delivery
from node.network.contexts import COMMITMENT, accepts
from node.network.statuses import in_words
from node.site import Site

WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
SAME_ASSOCIATION_SECONDS = 0.5  # After this the association is released, and the peer must open its own to report.
_PROCESSING_FAILURE, _UNKNOWN_TRANSACTION = 0x0110, 0x0115


def take_report(site: Site, peer: Peer, event: Event) -> tuple[int, None]:
    report = event.event_information
    problems: dict[str, str | None] = {
        text(each, "ReferencedSOPInstanceUID"): None for each in items(report, "ReferencedSOPSequence")
    }
    for failed in items(report, "FailedSOPSequence"):
        reason = int(number(failed, "FailureReason") or _PROCESSING_FAILURE)
        problems[text(failed, "ReferencedSOPInstanceUID")] = f"it would not commit to an object: {in_words(reason)}"
    with site.ledger.write() as connection:
        known = deliveries.take_commitment(connection, peer.ae_title, text(report, "TransactionUID"), problems)
    return 0 if known else _UNKNOWN_TRANSACTION, None


class Request:
    def __init__(self, site: Site, peer: Peer) -> None:
        self.uid = new_uid()
        self._site, self._peer = site, peer
        self._answered = threading.Event()
        self.handlers = [
            (evt.EVT_N_EVENT_REPORT, lambda event: take_report(site, peer, event)),
            (evt.EVT_DIMSE_SENT, self._on_sent),
        ]

    def _on_sent(self, event: Event) -> None:
        if isinstance(event.message, N_EVENT_REPORT_RSP):
            self._answered.set()

    def send(self, association: Association, sent: Sequence[Delivery]) -> None:
        if not association.is_established:
            problem = "the association broke off before commitment was requested"
        elif not accepts(association, COMMITMENT):
            problem = "it does not offer Storage Commitment: turn that on there, or remove `commit` here"
        else:
            named = [
                item(ReferencedSOPClassUID=each.sop_class_uid, ReferencedSOPInstanceUID=each.sop_instance_uid)
                for each in sent
            ]
            request = item(TransactionUID=self.uid, ReferencedSOPSequence=named)
            if association.send_n_action(request, 1, COMMITMENT, WELL_KNOWN_INSTANCE)[0].get("Status") == 0:
                self._answered.wait(SAME_ASSOCIATION_SECONDS)
                return
            problem = "it refused the request for commitment: check that it knows this node's AE title, host and port"
        with self._site.ledger.write() as connection:
            deliveries.take_commitment(
                connection, self._peer.ae_title, self.uid, {each.sop_instance_uid: problem for each in sent}
            )
