"""The C-STORE SCP. Success means that the object is durable, on disk and in the ledger."""

from pathlib import Path

from pydicom import Dataset
from pynetdicom.events import Event

from mammography.errors import UnreadableObjectError
from mammography.images.header import read_header
from node.ledger import intake
from node.ledger.database import LedgerAccessError
from node.ledger.records import StoredFile
from node.logs import describe, log
from node.network.failures import record_refusal, status
from node.network.pynetdicom_patches import receive_into, received_spool
from node.network.sessions import Session, Sessions
from node.network.spool import Spool
from node.site import Site

SUCCESS, NOT_AUTHORISED, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0x0124, 0xA700, 0xC000


class Storage:
    def __init__(self, site: Site, sessions: Sessions, incoming: Path) -> None:
        self._site, self._sessions = site, sessions
        receive_into(lambda: Spool(incoming, site.store, site.config.limits))

    def on_store(self, event: Event) -> int | Dataset:
        session, spool = self._sessions.of(event), received_spool(event)
        if not spool:
            return self._refuse(session, CANNOT_UNDERSTAND, "the request has no data set")
        session.storing = True
        try:
            if "store" not in session.peer.allow:
                return self._refuse(session, NOT_AUTHORISED, "its entry under `peers` does not allow store")
            spool.flush()
            if spool.refusal:
                return self._refuse(session, OUT_OF_RESOURCES, spool.refusal)
            self._keep(spool, session)
        except UnreadableObjectError as error:
            return self._refuse(session, CANNOT_UNDERSTAND, str(error))
        except (OSError, LedgerAccessError) as error:
            return self._refuse(session, OUT_OF_RESOURCES, f"it could not be stored ({describe(error)})")
        finally:
            session.storing = False
            spool.discard()
        return SUCCESS

    def _keep(self, spool: Spool, session: Session) -> None:
        ledger, store = self._site.ledger, self._site.store
        header = read_header(spool.path)
        with ledger.read() as connection:
            if header.own_output or (not header.mammogram and intake.is_output(connection, header.sop_instance_uid)):
                log.info(
                    "Study %s: ignored the node's own output, which %s sent back",
                    header.study_instance_uid,
                    session.origin.actor,
                )
                return
        # If the commit fails its outcome is unknown, so the file stays: a stray file is better than a lost one.
        file = StoredFile(header, store.keep(spool.path), spool.digest, spool.size)
        with ledger.write() as connection:
            needed = intake.admit(connection, file, session.origin, store.has)
        if needed:
            session.studies.add(header.study_instance_uid)
        else:
            store.remove(file.path)
            log.info("Study %s: already has %s, unchanged", header.study_instance_uid, header.sop_instance_uid)

    def _refuse(self, session: Session, code: int, why: str) -> Dataset:
        record_refusal(self._site.ledger, session.origin.actor, f"an object: {why}")
        return status(code, why)
