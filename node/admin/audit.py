"""The audit trail: who saw, took or changed what, and whose it was."""

import time
from collections.abc import Collection

from node.ledger import events
from node.site import Site

_REPEAT_SECONDS = 60
_last_audited: dict[tuple[object, ...], float] = {}


def viewed(site: Site, actor: str, study_uid: str) -> None:
    """Record that a study was shown. Live pages ask every few seconds, so a repeat is recorded once a minute."""
    _record_once(site, actor, "viewed", [study_uid], "")


def listed(site: Site, actor: str, study_uids: Collection[str], detail: str = "") -> None:
    """Record that a list showed these studies' patients. `detail` is logged, so it must not quote a search."""
    _record_once(site, actor, "listed", study_uids, detail)


def _record_once(site: Site, actor: str, action: str, study_uids: Collection[str], detail: str) -> None:
    key, now = (frozenset(study_uids), actor, action, detail), time.monotonic()
    for stale in [each for each, at in _last_audited.copy().items() if now - at > _REPEAT_SECONDS]:
        _last_audited.pop(stale, None)
    if key not in _last_audited:
        with site.ledger.write() as connection:
            events.record_access(connection, study_uids, actor, action, detail)
        _last_audited[key] = now
