"""What an administrator can do to a study. Each is audited, and returns a sentence on what it did."""

from mammography.images.header import Header
from mammography.plurals import counted
from node.admin.errors import AdminError, found
from node.ledger import deliveries, ownership, studies
from node.ledger.events import record
from node.ledger.states import Move, StudyState, allowed
from node.site import Site


def resend(site: Site, uid: str, actor: str, destination: str | None = None) -> str:
    destinations = {title: peer for title, peer in site.config.destinations.items() if destination in (None, title)}
    if not destinations:
        raise AdminError(f"No peer {f'called {destination} ' if destination else ''}has `send` in the configuration.")
    with site.ledger.write() as connection:
        study = found(studies.lock(connection, uid))
        if study.state not in (StudyState.ANALYSED, StudyState.FAILED):
            raise AdminError(f"The study is {study.state}, so it has no outputs to send now.")
        if not (number := deliveries.queue(connection, study, destinations)):
            raise AdminError(
                "Nothing was queued: the destination does not ask for this result, or retention has removed it."
            )
        studies.change(connection, study, unsent="")
        done = f"{counted(number, 'object')} of revision {study.revision} queued for {', '.join(destinations)}"
        wanted = {kind for peer in destinations.values() for kind in peer.send}
        outputs = [each for each in studies.all_objects(connection, study) if each.current and each.kind in wanted]
        if gone := sum(not each.path and not each.withheld for each in outputs):
            done += f"; retention has removed {counted(gone, 'other')}"
        record(connection, study, actor, "resend", done)
    return f"{done}."


def reprocess(site: Site, uid: str, actor: str, *, send: bool = False, reinstate: bool = False) -> str:
    with site.ledger.write() as connection:
        study = found(studies.lock(connection, uid))
        how = Move.REINSTATE if reinstate and allowed(Move.REINSTATE, study.state) else Move.REPROCESS
        if not allowed(how, study.state):
            remedies = {
                StudyState.HELD: "Release it instead.",
                StudyState.WITHDRAWN: "To undo that, reprocess it with --reinstate.",
            }
            raise AdminError(f"The study is {study.state}. {remedies.get(study.state, 'It will be analysed anyway.')}")
        if any(not (each.path or each.header.reason or each.withheld) for each in studies.received(connection, study)):
            raise AdminError("Retention has removed its images. Send the study to the node again.")
        studies.move(connection, study, how, reprocess=True, send=send)
        done = f"a new revision is queued, and will {'be' if send else 'not be'} sent"
        if not send and (waiting := deliveries.still_waiting(connection, study)):
            done += f", except to {', '.join(sorted(waiting))}, which still waits for the last one"
        record(connection, study, actor, "reinstated" if how == Move.REINSTATE else "reprocess", done)
    return f"A{done[1:]}."


def withdraw(site: Site, uid: str, actor: str) -> str:
    with site.ledger.write() as connection:
        study = studies.move(connection, found(studies.lock(connection, uid)), Move.WITHDRAW)
        holders = ownership.void(connection, study, studies.revisions(connection, study), "the study was withdrawn")
        record(connection, study, actor, "withdrawn", holders)
    return f"No result will be sent or offered. {holders or 'No destination has received anything'}."


def release(site: Site, uid: str, actor: str, patient_id: str | None = None, image: str | None = None) -> str:
    """Give a held study to one woman and exam, named by her ID or by the SOP Instance UID of one of her images."""
    if patient_id is None and image is None:
        raise AdminError("Say whose study it is, by a patient ID or by one of her images.")

    def fits(header: Header) -> bool:
        return patient_id in (None, header.identity.patient_id) and image in (None, header.sop_instance_uid)

    with site.ledger.write() as connection:
        study = found(studies.lock(connection, uid))
        if not allowed(Move.RELEASE, study.state):
            raise AdminError(f"The study is {study.state}, not held.")
        claimants = ownership.review(connection, study)[1].claimants
        chosen = [images for images in claimants if any(map(fits, images))]
        if not chosen:
            raise AdminError("No mammogram of the study has this patient ID or UID.")
        if len(chosen) > 1:
            raise AdminError("This ID fits several women or exams. Choose with --image; `explain` lists them.")
        study = ownership.release(connection, study, chosen[0][-1])
        studies.move(connection, study, Move.RELEASE)
        done = f"{counted(len(chosen[0]), 'image')} will be analysed, and those of other patients and exams left out"
        record(connection, study, actor, "released", done)
    return f"{done}."
