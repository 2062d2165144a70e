"""The delivery job: one study's outputs to one destination."""

from node.config import Peer
from node.ledger import deliveries
from node.ledger.deliveries import Batch, Outcome
from node.logs import describe, log
from node.network import sending
from node.network.calling import NothingAcceptedError, UnreachableError, call, plain_context
from node.site import Site
from workers.heartbeat import Heartbeat


def deliver_next(site: Site, heartbeat: Heartbeat) -> bool:
    """False if nothing waits."""
    with site.ledger.write() as connection:
        batch = deliveries.claim(connection, heartbeat.name)
    if not batch:
        return False
    peer = site.config.destinations.get(batch.destination)
    with heartbeat.keeping(batch.lease):
        try:
            if peer:
                _over_dicom(site, batch, peer)
            else:
                _fail(site, batch, "", Outcome("it is no longer a destination in the configuration", refused=True))
        except NothingAcceptedError:
            _fail(site, batch, peer.address if peer else "", sending.NOT_ACCEPTED)
        except UnreachableError as error:
            _fail(site, batch, peer.address if peer else "", Outcome(str(error)))
        except Exception as error:
            log.exception("Study %s: the delivery raised an error", batch.study.uid)
            _fail(site, batch, peer.address if peer else "", Outcome(f"an internal error ({describe(error)})"))
    return True


def _fail(site: Site, batch: Batch, address: str, outcome: Outcome) -> None:
    with site.ledger.write() as connection:
        deliveries.settle(connection, batch, {item.id: outcome for item in batch.items}, address)
        if not outcome.refused:
            deliveries.reschedule(connection, batch, outcome.problem)


def _send_all(
    site: Site, batch: Batch, peer: Peer, send: sending.Send, commitment: tuple[str, float] | None = None
) -> dict[int, Outcome]:
    outcomes = {}
    for item in batch.items:
        with site.ledger.read() as connection:
            if not deliveries.still_wanted(connection, batch):
                break
        outcomes[item.id] = send(item)
    with site.ledger.write() as connection:
        deliveries.settle(connection, batch, outcomes, peer.address, commitment)
        if not any(outcome.problem for outcome in outcomes.values()):
            deliveries.reschedule(connection, batch, None)
    return outcomes


def _over_dicom(site: Site, batch: Batch, peer: Peer) -> None:
    contexts = [plain_context(sop_class) for sop_class in {item.sop_class_uid for item in batch.items}]
    with call(site.config, peer, contexts) as association:
        _send_all(site, batch, peer, lambda item: sending.c_store(association, site.store, item))
