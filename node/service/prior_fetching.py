"""Fetch a woman's last mammogram from the PACS that `priors.peer` names, while her new one is still arriving."""

import logging
import threading
from typing import Any

from pynetdicom import Association, evt

from mammography.attributes import text
from mammography.identity import KEYWORDS, Identity
from mammography.ownership import far_apart, is_earlier_exam
from node.config import Peer
from node.ledger import backfills, priors, studies
from node.ledger.events import NODE, record
from node.ledger.records import Study
from node.logs import describe, log
from node.network.calling import UnreachableError
from node.network.fetching import find_mammograms, move_study
from node.routine import Routine
from node.site import Site

_ROUND_SECONDS = 0.25
_AT_ONCE = 4  # so that one exam on tape does not hold up the others
_MOVE_SECONDS = 600
_EXPECTED_SECONDS = 24 * 3600  # For so long, an exam that comes after its move was given up is still not reported.
_ASKED_FOR = ("patient_name", "issuer", "birth_date", "study_time")
_NOT_FETCHED = "her last exam could not be fetched"


class PriorFetcher(Routine):
    def __init__(self, site: Site, peer: Peer) -> None:
        super().__init__("Fetching earlier exams", self._begin_searches, _ROUND_SECONDS)
        self._site, self._peer = site, peer
        self._searches: list[threading.Thread] = []
        self._associations: set[Association] = set()
        self._handlers: list[Any] = [
            (evt.EVT_ESTABLISHED, lambda event: self._associations.add(event.assoc)),
            (evt.EVT_CONN_CLOSE, lambda event: self._associations.discard(event.assoc)),
        ]

    def _begin_searches(self) -> None:
        self._searches = [thread for thread in self._searches if thread.is_alive()]
        while len(self._searches) < _AT_ONCE:
            with self._site.ledger.read() as connection:  # A look comes first, so an idle node takes no write lock.
                if not priors.any_to_search_for(connection):
                    return
            with self._site.ledger.write() as connection:
                study = priors.begin_search(connection)
            if not study:
                return
            self._searches.append(threading.Thread(target=self._search, args=[study], daemon=True))
            self._searches[-1].start()

    def stop(self) -> None:
        super().stop()
        for association in list(self._associations):  # An open one would keep the process from ending.
            association.abort()

    def _search(self, study: Study) -> None:
        level = logging.WARNING
        try:
            if not (uid := self._last_exam(study.identity)):
                why_none, detail, level = "", f"{self._peer.ae_title} lists none", logging.INFO
            elif self._fetch(uid):
                why_none, detail, level = "", f"fetched from {self._peer.ae_title}", logging.INFO
            else:
                remedy = f"check that it knows the host and port of {self._site.config.ae_title}"
                why_none, detail = _NOT_FETCHED, f"{self._peer.ae_title} did not move all of it: {remedy}"
        except Exception as error:  # Whatever went wrong, the result must not go on waiting.
            cause = str(error) if isinstance(error, UnreachableError) else describe(error)
            why_none, detail = "the archive could not be searched for one", f"{self._peer.ae_title}: {cause}"
        try:
            with self._site.ledger.write() as connection:
                if locked := studies.lock(connection, study.uid):
                    priors.end_search(connection, study, why_none)
                    record(connection, locked, NODE, "earlier exam", detail, level)
        except Exception as error:
            log.error("Study %s: the search for an earlier exam was not recorded: %s", study.uid, describe(error))

    def _last_exam(self, identity: Identity) -> str | None:
        """Return the UID of her last mammogram. One that the node has already is withdrawn, or is another woman's.

        An exam of the last few weeks is left alone. It may yet be pushed, and once fetched it would never be reported.
        """
        if set(identity.patient_id) & set("*?\\"):  # C-FIND would take these for wildcards, and list other women.
            return None
        keys = {KEYWORDS[name]: "" for name in _ASKED_FOR}
        keys |= {"PatientID": identity.patient_id, "StudyDate": f"-{identity.study_date}"}
        answers = find_mammograms(self._site.config, self._peer, keys, self._handlers)
        exams = {text(answer, "StudyInstanceUID"): Identity.of(answer) for answer in answers}
        with self._site.ledger.read() as connection:
            hers = [
                (exam.study_date, exam.study_time, uid)
                for uid, exam in exams.items()
                if is_earlier_exam(exam, than=identity)
                and far_apart(exam.study_date, identity.study_date)
                and not studies.by_uid(connection, uid)
            ]
        return max(hers)[-1] if hers else None

    def _fetch(self, uid: str) -> bool:
        ledger = self._site.ledger
        with ledger.write() as connection:
            # An archive may store under another title than it answers to, and the exam must not be reported even so.
            backfills.expect(connection, uid, backfills.ANY_SOURCE, _EXPECTED_SECONDS, send=False)
        whole = move_study(self._site.config, self._peer, uid, _MOVE_SECONDS, self._handlers)
        with ledger.write() as connection:
            if not (whole and (exam := studies.lock(connection, uid))):
                return False
            backfills.finish(connection, exam, send=False, priority=priors.PRIORITY)
            record(connection, exam, NODE, "fetched", f"from {self._peer.ae_title}, to compare a later exam with")
        return True
