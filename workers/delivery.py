"""The delivery job: one study's outputs to one destination."""

from node.config import Peer
from node.ledger import deliveries
from node.ledger.deliveries import Batch, Outcome
from node.logs import describe, log
from node.network import commitment, sending, stow
from node.network.calling import NothingAcceptedError, UnreachableError, call, plain_context
from node.network.contexts import COMMITMENT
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
                (_over_http if peer.url else _over_dicom)(site, batch, peer)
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


def _over_http(site: Site, batch: Batch, peer: Peer) -> None:
    with stow.connect(site.config, peer) as client:
        _send_all(site, batch, peer, lambda item: stow.post(client, peer, site.store, item))


def _over_dicom(site: Site, batch: Batch, peer: Peer) -> None:
    classes = {item.sop_class_uid for item in batch.items} | ({COMMITMENT} if peer.commit else set())
    request = commitment.Request(site, peer)
    with call(site.config, peer, list(map(plain_context, classes)), request.handlers) as association:
        # The transaction is in the ledger before it is requested, as its report may come at once and elsewhere.
        awaited = (request.uid, site.config.limits.commitment_seconds) if peer.commit else None
        outcomes = _send_all(site, batch, peer, lambda item: sending.c_store(association, site.store, item), awaited)
        sent = [item for item in batch.items if outcomes.get(item.id) == Outcome()]
        if peer.commit and sent:
            request.send(association, sent)
