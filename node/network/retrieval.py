"""C-MOVE and C-GET, for results and retained images."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydicom import Dataset, dcmread, uid
from pynetdicom import Association, _config, build_context, evt
from pynetdicom.events import Event
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from mammography.images.pixels import DECODABLE_SYNTAXES, decode
from mammography.plurals import counted
from mammography.reports.context import item
from node.ledger import deliveries, events, search, studies
from node.ledger.search import Offered
from node.logs import describe, log
from node.network.calling import call_options, plain_context
from node.network.contexts import accepts
from node.network.failures import record_refusal
from node.network.pynetdicom_patches import replace_c_store
from node.network.queries import CANCELLED, PENDING, Queries, Response
from node.network.sessions import Sessions
from node.site import Site


class Retrievals:
    def __init__(self, site: Site, sessions: Sessions, queries: Queries) -> None:
        self._site, self._sessions, self._queries = site, sessions, queries
        _config.STORE_SEND_CHUNKED_DATASET = True  # a file that is given by its path is sent as it is read

    def _wanted(self, event: Event) -> list[Offered]:
        with self._site.ledger.read() as connection:
            return search.to_retrieve(connection, *self._queries.read(event))

    def on_get(self, event: Event) -> Iterator[int | Response]:
        try:
            wanted = self._wanted(event)
        except search.QueryError as error:
            yield from (1, self._queries.refusal(event, error))
            return
        yield len(wanted)
        yield from self._transfer(event, wanted, event.assoc, self._sessions.of(event).origin.ae_title)

    def on_move(self, event: Event) -> Iterator[Any]:
        config, title = self._site.config, (event.move_destination or "").strip()
        destination = next((peer for peer in config.peers if peer.ae_title == title and peer.callable), None)
        if not destination:
            why = f"a C-MOVE to {title!r}, which is not a peer with a host and a port"
            record_refusal(self._site.ledger, self._sessions.of(event).origin.actor, why)
            yield None, None
            return
        refusal, opened = None, []
        try:
            wanted = self._wanted(event)
        except search.QueryError as error:
            wanted, refusal = [], self._queries.refusal(event, error)
        # pynetdicom opens the association before it will pass on any status, so there is always a context.
        classes = {each.sop_class_uid for each in wanted} or {uid.SecondaryCaptureImageStorage}
        as_stored = {(each.sop_class_uid, each.transfer_syntax_uid) for each in wanted}
        contexts = [*map(plain_context, classes), *(build_context(*pair) for pair in as_stored)][:128]
        options = call_options(config, destination, [(evt.EVT_ACCEPTED, lambda each: opened.append(each.assoc))])
        yield destination.host, destination.port, options | {"contexts": contexts}
        if refusal:
            yield from (1, refusal)
            return
        yield len(wanted)
        yield from self._transfer(event, wanted, opened[0], title)

    def _transfer(self, event: Event, wanted: Sequence[Offered], over: Association, to: str) -> Iterator[Response]:
        requester, by_uid = self._sessions.of(event).origin, {each.sop_instance_uid: each for each in wanted}
        self._audit(wanted, requester.actor, "by C-GET" if over is event.assoc else f"by C-MOVE to {to}")

        def send(named: Dataset, **options: Any) -> Dataset:
            if "originator_aet" in options:
                options["originator_aet"] = requester.ae_title
            return self._send(by_uid[named.SOPInstanceUID], over, to, options)

        # pynetdicom takes only whole data sets from a handler, and names this node as the Move Originator.
        # So it is given each object's UID alone, and the call that it then makes is replaced.
        replace_c_store(over, send)
        for each in wanted:
            if event.is_cancelled:
                yield CANCELLED, None
                return
            yield PENDING, item(SOPInstanceUID=each.sop_instance_uid)

    def _audit(self, wanted: Sequence[Offered], actor: str, how: str) -> None:
        counts = Counter(each.study_uid for each in wanted)
        with self._site.ledger.write() as connection:
            for study_uid, number in counts.items():
                study = studies.by_uid(connection, study_uid)
                events.record(connection, study, actor, "retrieved", f"{counted(number, 'object')} {how}")

    def _send(self, offered: Offered, over: Association, to: str, options: dict[str, Any]) -> Dataset:
        """pynetdicom lists the object as failed if this raises, and goes on with the others."""
        ledger = self._site.ledger
        try:
            # A long move may outlast a withdrawal or a correction.
            with ledger.write() if offered.kind else ledger.read() as connection:
                study = (studies.lock if offered.kind else studies.by_uid)(connection, offered.study_uid)
                if not (study and search.still_offered(connection, offered)):
                    return Dataset()
                if offered.kind and accepts(over, offered.sop_class_uid):
                    deliveries.begin_retrieval(connection, study, offered.object_id, to)
            answer = Association.send_c_store(
                over, _in_accepted_syntax(self._site.store.path(offered.path), offered, over), **options
            )
            if offered.kind and code_to_category(answer.get("Status", 0x0110)) in (STATUS_SUCCESS, STATUS_WARNING):
                with ledger.write() as connection:
                    deliveries.retrieved(connection, offered.sop_instance_uid, to)
        except Exception as error:
            log.warning(
                "Study %s: %s cannot be sent (%s)", offered.study_uid, offered.sop_instance_uid, describe(error)
            )
            raise
        return answer


def _in_accepted_syntax(path: Path, offered: Offered, association: Association) -> Path | Dataset:
    """Return the stored file if the peer takes its syntax, or else its data set, decompressed if possible."""
    syntax = uid.UID(offered.transfer_syntax_uid)
    if accepts(association, offered.sop_class_uid, syntax):
        path.stat()  # once the request has gone out, a missing file would leave the association hanging
        return path
    dataset = dcmread(path, defer_size=1 << 20)
    plain_image = dataset.get("SamplesPerPixel") == 1 and dataset.get("NumberOfFrames", 1) == 1
    if syntax.is_compressed and syntax in DECODABLE_SYNTAXES and plain_image:
        pixels = decode(dataset).astype(f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
        dataset.pop("IconImageSequence", None)  # it may be compressed too
        dataset.set_pixel_data(
            pixels, dataset.PhotometricInterpretation, dataset.BitsStored, generate_instance_uid=False
        )
    return dataset
