"""Which destinations get a result: those that ask for it, and those that were told of one that it corrects."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from mammography.ownership import same_woman
from node.config import Peer
from node.ledger import studies
from node.ledger.events import NODE, record
from node.ledger.records import Revision, Study
from node.ledger.schema import deliveries, objects

_NO_PATIENT_ID = "the images give no patient ID to file a message under"


def choose(connection: Connection, study: Study, revision: Revision, peers: Mapping[str, Peer]) -> dict[str, Peer]:
    """Why a destination is left out goes into the study's timeline."""
    assert revision.identity
    chosen = {}
    for title, peer in peers.items():
        if peer.message_kind and not revision.identity.patient_id:
            record(connection, study, NODE, "not sent", f"{title}: {_NO_PATIENT_ID}")
        elif peer.only.admits(revision.findings) or _was_told(connection, study, revision, title):
            chosen[title] = peer
        else:
            record(connection, study, NODE, "not sent", f"{title}: it asks only for {peer.only.in_words}")
    return chosen


def _was_told(connection: Connection, study: Study, revision: Revision, destination: str) -> bool:
    """What it was told of another woman gives it no claim to this one's result."""
    assert revision.identity
    arrived = deliveries.c.sent_at.is_not(None) | (deliveries.c.unanswered > 0)
    sent = select(objects.c.revision).select_from(deliveries.join(objects))
    numbers = set(
        connection.scalars(
            sent.where(deliveries.c.study_id == study.id, deliveries.c.destination == destination, arrived)
        )
    )
    told = (each.identity for each in studies.revisions(connection, study) if each.number in numbers)
    return any(identity and same_woman(identity, revision.identity) for identity in told)
