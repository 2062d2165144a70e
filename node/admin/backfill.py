"""Pull old mammograms from a PACS. The ledger remembers how far it got, so the same command resumes."""

import time
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Literal

from mammography.attributes import text
from node.admin.errors import AdminError
from node.config import Peer
from node.ledger import backfills, studies
from node.ledger.events import record
from node.network.fetching import find_mammograms, move_study
from node.site import Site

MOST_WAITING = 20  # studies; fetching further ahead of the workers would only fill the disk
_EXPECTED_SECONDS = 3600  # Old studies may come from tape.

Outcome = Literal["fetched", "already here", "failed"]


def source(site: Site, title: str) -> Peer:
    if not (peer := site.config.source(title)):
        raise AdminError(f"List {title} under `peers`, with its host, its port and `allow: [store]`.")
    return peer


def days(since: date, until: date) -> list[date]:
    if until < since:
        raise AdminError("--until is before --since.")
    return [since + timedelta(number) for number in range((until - since).days + 1)]


def find(site: Site, peer: Peer, day: date) -> list[str]:
    """List one day's mammograms. It asks a day at a time, as archives cap the answers to one query."""
    found = find_mammograms(site.config, peer, {"StudyDate": f"{day:%Y%m%d}"})
    return sorted({text(answer, "StudyInstanceUID") for answer in found})


def fetch_day(site: Site, peer: Peer, day: date, actor: str, *, send: bool) -> Iterator[tuple[str, Outcome]]:
    for uid in find(site, peer, day):
        yield uid, _fetch(site, peer, uid, actor, send)


def _fetch(site: Site, peer: Peer, uid: str, actor: str, send: bool) -> Outcome:
    with site.ledger.read() as connection:
        if backfills.is_whole(connection, uid):
            return "already here"
    while _waiting(site) >= MOST_WAITING:
        time.sleep(0.5)
    with site.ledger.write() as connection:
        backfills.expect(connection, uid, peer.ae_title, _EXPECTED_SECONDS, send=send)
    whole = move_study(site.config, peer, uid, _EXPECTED_SECONDS)
    with site.ledger.write() as connection:
        study = studies.lock(connection, uid)
        if not whole or not study:
            record(connection, study, actor, "not fetched", f"{peer.ae_title} did not move all of {uid}")
            return "failed"
        backfills.finish(connection, study, send=send)
        record(
            connection, study, actor, "fetched", f"from {peer.ae_title}; results will {'' if send else 'not '}be sent"
        )
    return "fetched"


def _waiting(site: Site) -> int:
    with site.ledger.read() as connection:
        return backfills.waiting(connection)
