"""The one place that decides whose study it is, and which objects belong to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from mammography.identity import Identity, valid_date
from mammography.images.header import Header
from mammography.names import same_name

REJECTED = "withdrawn by a rejection note"
OTHER_PATIENT = "it names another patient"
OTHER_EXAM = "it is of another exam"
SET_ASIDE = (REJECTED, OTHER_PATIENT, OTHER_EXAM)
EXAM_DAYS = 30  # a repeat for a technical fault may follow within this time
_LAST_PLACEHOLDER = "19010101"  # systems write such dates for a birth date that they do not know


@dataclass(frozen=True)
class Exam:
    """One woman's visit, as an image's header gives it."""

    identity: Identity
    acquired: str = ""  # the day; an archive may have overwritten the study date

    @classmethod
    def of(cls, header: Header) -> "Exam":
        return cls(header.identity, valid_date(header.acquired[:8]))


@dataclass(frozen=True)
class Ownership:
    owner: Exam | None  # None only for a study with no object and no former owner
    headers: list[Header]  # as they were given, but with those that are not the owner's set aside
    claimants: list[list[Header]]  # the mammograms of each woman or exam, the owner's first
    released: bool  # whether the administrator's choice of owner still holds

    @property
    def conflict(self) -> str | None:
        if len(self.claimants) < 2 or self.released:
            return None
        first, *others = (images[-1].identity for images in self.claimants)
        if all(same_woman(first, other) for other in others):
            return "the images are of more than one exam"
        return "the images disagree on who the patient is"


def _differ(first: str, second: str) -> bool:
    return bool(first and second and first != second)


def known_birth_date(identity: Identity) -> str:
    return identity.birth_date if identity.birth_date > _LAST_PLACEHOLDER else ""


def same_woman(first: Identity, second: Identity) -> bool:
    """Under one ID, either the name or the birth date may differ if the other agrees. With no ID, nothing may."""
    if first.patient_id != second.patient_id or _differ(first.issuer, second.issuer):
        return False
    named_alike = first.patient_name == second.patient_name != "" or same_name(first.patient_name, second.patient_name)
    born = known_birth_date(first), known_birth_date(second)
    if not first.patient_id:
        others_differ = _differ(*born) or _differ(first.accession_number, second.accession_number)
        return (bool(named_alike) or first.patient_name == second.patient_name) and not others_differ
    return bool(named_alike) or born[0] == born[1] != "" or (named_alike is None and not _differ(*born))


def same_woman_across_exams(first: Identity, second: Identity) -> bool:
    """This asks for more than `same_woman`, as no shared study speaks for it.

    The ID must be given, and the name or the birth date must bear it out. Both must if only one exam names its issuer.
    """
    born = known_birth_date(first), known_birth_date(second)
    if not first.patient_id or not same_woman(first, second) or _differ(*born):
        return False
    agreeing = bool(same_name(first.patient_name, second.patient_name)), born[0] == born[1] != ""
    return any(agreeing) if first.issuer == second.issuer else all(agreeing)


def is_earlier_exam(exam: Identity, *, than: Identity) -> bool:
    return "" < exam.study_date < than.study_date and same_woman_across_exams(exam, than)


def far_apart(first: str, second: str) -> bool:
    return bool(first and second) and abs((date.fromisoformat(first) - date.fromisoformat(second)).days) > EXAM_DAYS


def same_exam(first: Exam, second: Exam) -> bool:
    return (
        same_woman(first.identity, second.identity)
        and not far_apart(first.identity.study_date, second.identity.study_date)
        and not far_apart(first.acquired, second.acquired)
    )


def set_aside(header: Header, reason: str) -> Header:
    """Mark an object as having no part in its study."""
    return header.model_copy(update={"mammogram": False, "defective": False, "reason": reason})


def after_rejections(headers: Sequence[Header]) -> list[Header]:
    rejected = {uid for header in headers for uid in header.rejects}
    return [set_aside(each, REJECTED) if each.sop_instance_uid in rejected else each for each in headers]


def _claimants(headers: Sequence[Header], owner: Exam | None) -> list[list[Header]]:
    """Group the images by woman and exam. The present owner's group comes first, and otherwise the earliest."""
    exams = [Exam.of(header) for header in headers]
    distinct = list(dict.fromkeys(exams))
    if owner:
        distinct.sort(key=lambda exam: (exam != owner, not same_exam(exam, owner)))
    groups: list[list[Exam]] = []
    for exam in distinct:
        if fitting := next((group for group in groups if all(same_exam(exam, each) for each in group)), None):
            fitting.append(exam)
        else:
            groups.append([exam])
    return [[header for header, exam in zip(headers, exams, strict=True) if exam in group] for group in groups]


def decide(headers: Sequence[Header], owner: Exam | None = None, *, released: bool = False) -> Ownership:
    """Decide from a study's objects, in order of arrival. It stays with `owner` while any mammogram is hers."""
    unrejected = after_rejections(headers)
    claimants = _claimants([each for each in unrejected if each.mammogram], owner)
    others = [each for each in unrejected if each.reason != REJECTED and not each.rejects]
    hers = next(iter(claimants or _claimants(others or ([] if owner else headers), owner)), [])
    released = bool(released and owner and claimants and any(same_exam(Exam.of(each), owner) for each in hers))
    if hers:  # the latest that can be analysed, so that a correction wins
        owner = Exam.of(([each for each in hers if not each.reason] or hers)[-1])
    own = {each.sop_instance_uid for each in hers}

    def placed(header: Header) -> Header:
        if not owner or header.sop_instance_uid in own or header.reason == REJECTED:
            return header
        if not same_woman(header.identity, owner.identity):
            return set_aside(header, OTHER_PATIENT)
        return set_aside(header, OTHER_EXAM) if header.mammogram else header

    return Ownership(owner, [placed(each) for each in unrejected], claimants, released)
