"""`erase`: remove one woman from the node."""

import contextlib
import time
from collections.abc import Callable

from pydantic import BaseModel

from mammography.errors import UnreadableObjectError
from mammography.identity import Identity
from mammography.images.header import read_header
from mammography.ownership import same_woman
from node.admin import audit
from node.admin.errors import AdminError, NotFoundError
from node.admin.holdings import Holding, Patient, holdings
from node.ledger import erasing, ownership
from node.ledger.database import LedgerAccessError, LedgerError
from node.logs import describe
from node.service import orphans
from node.site import Site


class Erasure(BaseModel):
    patient: Patient
    studies: int
    files: int
    held: list[Holding]  # the node cannot remove these
    audit_name: str | None = None  # what the audit trail calls her once she is erased


class Request:
    def __init__(self, site: Site, patient_id: str, issuer: str | None, birth_date: str | None) -> None:
        self._site, self._patient_id = site, patient_id.strip()
        with site.ledger.read() as connection:
            named = erasing.identities(connection, self._patient_id) if self._patient_id else []
        self._hers = [each for each in named if issuer in (None, each.issuer) and birth_date in (None, each.birth_date)]
        if not self._hers:
            raise NotFoundError("The node has no such patient.")
        if not all(same_woman(first, second) for first in self._hers for second in self._hers):
            women = {f"\n  issuer {each.issuer!r}, born {each.birth_date!r}" for each in self._hers}
            raise AdminError(f"This ID fits several women. Add --issuer or --birth-date.{''.join(sorted(women))}")

    def _is_hers(self, identity: Identity) -> bool:
        return all(same_woman(identity, each) for each in self._hers)

    def _summary(self, shares: list[erasing.Share], audit_name: str | None = None) -> Erasure:
        return Erasure(
            patient=Patient.of(self._hers[-1]),
            studies=len(shares),
            files=sum(len(share.paths) for share in shares),
            held=[each for share in shares for each in holdings(share.held, share.revisions)],
            audit_name=audit_name,
        )

    def preview(self, actor: str) -> Erasure:
        with self._site.ledger.read() as connection:
            shares = erasing.shares(connection, self._patient_id, self._is_hers)
        audit.listed(self._site, actor, [share.study.uid for share in shares], "before an erasure")
        return self._summary(shares)

    def carry_out(self, actor: str) -> Erasure:
        """Files go first, so that an interrupted erasure can be repeated. Call `compact` afterwards."""
        _remove_orphans(self._site, self._is_hers)
        with self._site.ledger.write() as connection:
            shares = erasing.shares(connection, self._patient_id, self._is_hers)
            self._site.store.remove(*(path for share in shares for path in share.paths))
            number = erasing.erase(connection, shares, self._patient_id, self._is_hers, actor)
            for share in shares:  # Another woman's void report may quote an exam that was once filed as hers.
                self._site.store.remove(*ownership.forget_comparisons(connection, share.study, share.revisions))
        return self._summary(shares, audit.erased_name(number))


def _remove_orphans(site: Site, is_hers: Callable[[Identity], bool]) -> None:
    for path in orphans.find(site, time.time()):
        with contextlib.suppress(UnreadableObjectError, FileNotFoundError):
            if is_hers(read_header(site.store.path(path)).identity):
                site.store.remove(path)


def compact(site: Site) -> bool:
    """Clear the database's files of what has been erased. Returns False if there was nothing to clear."""
    with site.ledger.read() as connection:
        due = erasing.compaction_due(connection)
    if due is None:
        return False
    try:
        site.ledger.compact()
    except (LedgerAccessError, LedgerError) as error:
        cause = str(error) if isinstance(error, LedgerError) else f"{describe(error)}."
        raise AdminError(f"The database's files still hold erased rows. {cause} Run `compact`.") from error
    with site.ledger.write() as connection:
        erasing.compacted(connection, due)
    return True
