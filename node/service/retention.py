"""Remove images that are no longer needed. Findings, the two reports and the audit trail stay."""

import contextlib
import time

from mammography.content import pixel_digest
from node.ledger import purging, studies
from node.ledger.purging import Stage
from node.site import Site

ROUND_SECONDS = 20
LOW_SPACE = 4  # times limits.min_free_mb: room is made well before senders are refused
DAY = 24 * 3600


def apply(site: Site) -> None:
    retention, now = site.config.retention, time.time()
    if retention.days is None:
        return
    for stage, days in ((Stage.UNUSED, min(retention.unused_days, retention.days)), (Stage.ALL, retention.days)):
        while _purge_oldest(site, stage, now - days * DAY, "by age"):
            pass
    for stage in Stage:
        while site.store.free_bytes() < LOW_SPACE * site.config.limits.min_free_mb * 1e6:
            if not _purge_oldest(site, stage, now, "early, as space is low"):
                break


def _purge_oldest(site: Site, stage: Stage, before: float, why: str) -> bool:
    with site.ledger.read() as connection:
        if not (study := purging.oldest(connection, stage, before)):
            return False
        removable, revision = purging.removable(connection, study, stage), studies.current_revision(connection, study)
    # A PACS may send these images again in another syntax, years later as priors, and that is to change nothing.
    digests, analysed = {}, revision.images if revision else set()
    for each in removable:
        if each.path and each.uid in analysed:
            with contextlib.suppress(OSError):
                digests[each.id] = pixel_digest(site.store.path(each.path), each.header)
    with site.ledger.write() as connection:
        paths = purging.forget(connection, study, stage, before, why, digests)
    site.store.remove(*paths)
    return True
