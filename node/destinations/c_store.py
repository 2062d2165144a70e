"""A destination that takes C-STORE, and perhaps Storage Commitment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pydicom import dcmread
from pynetdicom import Association, build_context
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from mammography.reports.compression import COMPRESSED_CONTEXT, compress
from node.config import Peer
from node.destinations.interface import Destination
from node.ledger.records import Answer, Commitment, Delivery, Outcome
from node.network.calling import NothingAcceptedError, call, echo, plain_context
from node.network.commitment import Request
from node.network.contexts import COMMITMENT, accepts
from node.network.statuses import in_words
from node.site import Site


def failed_store(code: int) -> Outcome:
    """Say what a failure status means. STOW-RS uses the same codes."""
    out_of_resources = code >> 8 == 0xA7
    return Outcome(Answer.LATER if out_of_resources else Answer.REFUSED, in_words(code))


class CStore(Destination):
    def __init__(self, site: Site, peer: Peer) -> None:
        super().__init__(site, peer)
        self._association: Association | None = None
        self._request = Request(site, peer)
        if peer.commit:
            self.commitment = Commitment(self._request.uid, site.config.limits.commitment_seconds)

    def check(self) -> None:
        echo(self.site.config, self.peer)

    @contextmanager
    def connect(self, outputs: Sequence[Delivery]) -> Iterator[None]:
        classes = {each.sop_class_uid for each in outputs} | ({COMMITMENT} if self.commitment else set())
        contexts = [plain_context(each) for each in classes]
        if COMPRESSED_CONTEXT[0] in classes:
            contexts.append(build_context(*COMPRESSED_CONTEXT))
        with ExitStack() as stack:
            try:
                self._association = stack.enter_context(
                    call(self.site.config, self.peer, contexts, self._request.handlers)
                )
            except NothingAcceptedError:  # This counts as a refusal of each output, and not as an outage.
                self._association = None
            yield

    def deliver(self, output: Delivery, path: Path) -> Outcome:
        association = self._association
        if not association or not accepts(association, output.sop_class_uid):
            return Outcome(Answer.REFUSED, "it does not accept this SOP class")
        if not association.is_established:
            return Outcome(Answer.LATER, "the association broke off")
        dataset = dcmread(path)
        if output.sop_class_uid == COMPRESSED_CONTEXT[0] and accepts(association, *COMPRESSED_CONTEXT):
            compress(dataset)
        if (code := association.send_c_store(dataset).get("Status")) is None:
            return Outcome(Answer.LATER, "the association broke off", unanswered=True)
        return (
            Outcome(Answer.DONE) if code_to_category(code) in (STATUS_SUCCESS, STATUS_WARNING) else failed_store(code)
        )

    def finish(self, delivered: Sequence[Delivery]) -> None:
        if self.commitment and self._association and delivered:
            self._request.send(self._association, delivered)
