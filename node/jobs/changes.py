"""Whether another revision would only repeat the last one."""

from collections.abc import Sequence

from mammography.content import pixel_digest, same_header
from mammography.findings import Findings
from mammography.images.header import Header
from mammography.images.selection import candidates, not_screening
from mammography.ownership import Exam, decide
from node.ledger.analyses import Previous
from node.ledger.records import StoredObject
from node.store import Store


class Changes:
    """How a study's mammograms differ from those that its current revision was made from."""

    def __init__(
        self, store: Store, previous: Previous, objects: Sequence[StoredObject], headers: Sequence[Header]
    ) -> None:
        """`headers` are those of `objects`, with the ones that have no part in the study set aside."""
        self._store, self._revision = store, previous.revision
        assert self._revision.identity
        now = {each.uid: each for each in objects}
        self._now = [each for each in headers if each.mammogram]
        fresh = {each.sop_instance_uid: each for each in self._now}
        # An object that is still there counts as it reads today, so that a better parser alone is no change.
        then = [
            fresh.get(each.uid, each.header) if each.id == now.get(each.uid, each).id else each.header
            for each in previous.inputs
        ]
        owner = Exam(self._revision.identity)
        self._then = [each for each in decide(then, owner).headers if each.mammogram]
        earlier = {each.uid: each for each in previous.inputs}
        common = fresh.keys() & {each.sop_instance_uid for each in self._then}
        same = {uid for uid in common if self._same_image(earlier[uid], now[uid], fresh[uid])}
        self._changed = {each.sop_instance_uid for each in (*self._now, *self._then)} - same

    def _same_image(self, earlier: StoredObject, later: StoredObject, header: Header) -> bool:
        if earlier.digest == later.digest:
            return True
        if header.reason or not same_header(earlier.header, header):  # pixels that are never read do not count
            return same_header(earlier.header, header)
        first, second = (
            pixel_digest(self._store.path(each.path), header)
            if each.path and self._store.has(each.path)
            else each.pixel_digest
            for each in (earlier, later)
        )
        return first is not None and first == second

    @property
    def same_images(self) -> bool:
        return not self._changed

    def need_no_analysis(self) -> bool:
        """Return True where the headers alone show that the networks would be given the same images."""
        findings = self._revision.findings
        if findings.failure or findings.failed_tasks:  # another try may do better
            return False
        if self.same_images:
            return True
        passed_over = any(image.failed for image in findings.images)  # so the best by its header was not the one used
        return not passed_over and self._same_basis(_best(self._then), _best(self._now))

    def repeated_by(self, findings: Findings) -> bool:
        before = self._revision.findings
        if (bool(before.failure), before.failed_tasks.keys()) != (bool(findings.failure), findings.failed_tasks.keys()):
            return False
        return self._same_basis(_concerned(before, self._then), _concerned(findings, self._now))

    def _same_basis(self, then: set[str], now: set[str]) -> bool:
        return then == now and not now & self._changed and not_screening(self._then) == not_screening(self._now)


def _best(headers: Sequence[Header]) -> set[str]:
    chosen = (each for ranked in candidates(headers).values() for each in (ranked[0].image, ranked[0].raw) if each)
    return {each.sop_instance_uid for each in (*chosen, *(each for each in headers if each.defective))}


def _concerned(findings: Findings, headers: Sequence[Header]) -> set[str]:
    """List the images that a report is about: those used and those that should have been, or else all."""
    pairs = ((image.sop_instance_uid, image.raw_sop_instance_uid) for image in (*findings.used, *findings.lost))
    return {uid for pair in pairs for uid in pair if uid} or {each.sop_instance_uid for each in headers}
