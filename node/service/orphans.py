"""Remove the files that a crash has left behind: those in data_dir that the ledger does not name."""

import glob
import itertools
import time
from pathlib import Path

from node.ledger import purging
from node.logs import log
from node.service.retention import DAY
from node.site import Site

ROUND_SECONDS = 20
_SEARCH_SECONDS = 6 * 3600
_LEAST_AGE_SECONDS = 3600
_BATCH = 500
_LEDGER_ID_FILE = "ledger-id"
_PATTERNS = ("objects/*/*", "incoming/*/*", "tmp/**/*")


def find(site: Site, before: float) -> list[str]:
    """Return the orphans that were last written before a time, or none if the folder is another ledger's."""
    if not _belongs_to_this_ledger(site):
        log.warning("data_dir was last used with another ledger, so files that this one does not name are kept")
        return []
    # A site has hundreds of thousands of files, and few orphans. So only names are read until the ledger is asked.
    listings = (glob.iglob(each, root_dir=site.store.root, recursive=True) for each in _PATTERNS)  # noqa: PTH207
    names = itertools.chain.from_iterable(listings)
    found: list[str] = []
    while batch := list(itertools.islice(names, _BATCH)):
        with site.ledger.read() as connection:
            found += purging.unnamed(connection, batch)
    return [name for name in found if _is_file_written_before(site.store.path(name), before)]


def _belongs_to_this_ledger(site: Site) -> bool:
    if not site.store.has(_LEDGER_ID_FILE):  # The folder is new, or an earlier release's.
        sample = [
            str(path.relative_to(site.store.root))
            for path in itertools.islice(site.store.root.glob("objects/*/*.dcm"), _BATCH)
        ]
        with site.ledger.read() as connection:
            if sample and purging.unnamed(connection, sample) == set(sample):
                return False
    return site.secret(_LEDGER_ID_FILE, site.ledger.identifier) == site.ledger.identifier


def _is_file_written_before(path: Path, before: float) -> bool:
    try:
        return path.is_file() and path.stat().st_mtime < before
    except FileNotFoundError:
        return False


class Sweeper:
    """Finds orphans in one round and removes them in the next, since a step of the clock makes new files look old."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._found: list[str] = []
        self._search_at = time.monotonic()

    def sweep(self) -> None:
        site, retention = self._site, self._site.config.retention
        if self._found:
            with site.ledger.read() as connection:
                orphans = [path for path in self._found if purging.unnamed(connection, [path])]
            site.store.remove(*orphans)
            log.info("Removed %d files that the ledger does not name", len(orphans))
            self._found = []
        elif retention.days is not None and time.monotonic() >= self._search_at:
            age = max(_LEAST_AGE_SECONDS, min(retention.unused_days, retention.days) * DAY)
            self._found, self._search_at = find(site, time.time() - age), time.monotonic() + _SEARCH_SECONDS
