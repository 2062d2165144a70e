"""C-FIND, and the reading of any query's identifier."""

import time
from collections.abc import Iterator

from pydicom import Dataset
from pynetdicom import Association
from pynetdicom.events import Event

from mammography.attributes import term, values
from mammography.reports.context import assign
from node.ledger import audit, events, search
from node.network.contexts import STUDY_ROOT
from node.network.failures import record_refusal, status
from node.network.sessions import Sessions
from node.network.storage import NOT_AUTHORISED
from node.site import Site

PENDING, PENDING_WITH_IGNORED_KEYS, CANCELLED, BAD_IDENTIFIER = 0xFF00, 0xFF01, 0xFE00, 0xA900
_PAGE = 100
_NOT_SEARCH_KEYS = {
    "QueryRetrieveLevel",
    "SpecificCharacterSet",
    "RetrieveAETitle",
    "InstanceAvailability",
    "TimezoneOffsetFromUTC",
}

Response = tuple[int | Dataset, Dataset | None]


class _NotAllowedError(search.QueryError):
    pass


class Queries:
    def __init__(self, site: Site, sessions: Sessions) -> None:
        self._site, self._sessions = site, sessions

    def read(self, event: Event) -> tuple[str, dict[str, list[str]]]:
        if "query" not in self._sessions.of(event).peer.allow:
            raise _NotAllowedError("its entry under `peers` does not allow query")
        identifier = event.identifier
        level = term(identifier, "QueryRetrieveLevel")
        if level not in search.LEVELS or (level == "PATIENT" and event.request.AffectedSOPClassUID in STUDY_ROOT):
            raise search.QueryError("QueryRetrieveLevel is missing, or not of this model")
        keywords = (keyword for keyword in identifier.dir() if keyword not in _NOT_SEARCH_KEYS)
        return level, {
            keyword: [text for each in values(identifier, keyword) if (text := str(each).strip(" \0"))]
            for keyword in keywords
        }

    def refusal(self, event: Event, error: search.QueryError) -> Response:
        record_refusal(self._site.ledger, self._sessions.of(event).origin.actor, f"a query: {error}")
        return status(NOT_AUTHORISED if isinstance(error, _NotAllowedError) else BAD_IDENTIFIER, str(error)), None

    def on_find(self, event: Event) -> Iterator[Response]:
        try:
            level, query = self.read(event)
            with self._site.ledger.read() as connection:
                ids = search.matches(connection, level, query)
        except search.QueryError as error:
            yield self.refusal(event, error)
            return
        known = search.supported(level)
        by = ", ".join(keyword for keyword, given in query.items() if given and keyword in known) or "nothing"
        detail = f"{level.lower()} level, by {by}: {len(ids)} found"
        ignored = [
            element
            for element in event.identifier
            if element.keyword not in known | _NOT_SEARCH_KEYS and element.tag.element
        ]
        keywords = list({*query, search.UNIQUE_KEYS[level]})
        for batch in self._audited_batches(event, level, ids, detail):
            with self._site.ledger.read() as connection:
                page = list(search.answers(connection, level, batch, keywords))
            for answer in page:
                if event.is_cancelled:
                    yield CANCELLED, None
                    return
                response = Dataset()
                assign(
                    response,
                    **answer,
                    QueryRetrieveLevel=level,
                    RetrieveAETitle=self._site.config.ae_title,
                    InstanceAvailability="ONLINE",
                )
                if not all(str(value).isascii() for value in answer.values()):
                    response.SpecificCharacterSet = "ISO_IR 192"
                for element in ignored:
                    response.add_new(element.tag, element.VR, None)
                yield PENDING_WITH_IGNORED_KEYS if ignored else PENDING, response

    def _audited_batches(self, event: Event, level: str, ids: list[int], detail: str) -> Iterator[list[int]]:
        """Name each batch's patients in the audit trail before it goes out, so a cancelled query names no more."""
        entry, named = None, set[int]()
        for start in range(0, max(1, len(ids)), _PAGE):
            if start:
                _let_a_cancel_in(event.assoc)
            batch = ids[start : start + _PAGE]
            with self._site.ledger.write() as connection:
                entry = entry or events.record(
                    connection, None, self._sessions.of(event).origin.actor, "queried", detail
                )
                study_ids = set(batch if level in ("PATIENT", "STUDY") else audit.studies_of_objects(connection, batch))
                events.add_studies(connection, entry, sorted(study_ids - named))
            named |= study_ids
            yield batch


def _let_a_cancel_in(association: Association) -> None:
    """pynetdicom reads nothing while it has something to send, and queues without limit."""
    while association.is_established and association.dul.is_alive() and not association.dul.to_provider_queue.empty():
        time.sleep(0.001)
    time.sleep(0.003)
