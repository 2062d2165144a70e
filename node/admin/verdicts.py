"""What readers say of a study. A verdict is a label: it changes no finding and no output."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from mammography.findings import DensityCategory
from mammography.ownership import Exam, same_exam
from node.admin.errors import AdminError, found
from node.admin.worklist import moment
from node.ledger import studies, verdicts
from node.ledger.database import Connection
from node.ledger.events import record
from node.ledger.records import Revision, Study
from node.ledger.states import StudyState
from node.roles import User
from node.site import Site

LONGEST_NOTE = 2000
COLUMNS = ("reader_bac", "reader_left", "reader_right", "reader_density", "referred")  # of a CSV file

# The category of the left and the right breast. One that was not recalled counts as negative.
_BREASTS = {"1": (1, 1), "2": (2, 2), "0 left": (0, 1), "0 right": (1, 0), "0 both": (0, 0)}

Assessment = Literal["1", "2", "0 right", "0 left", "0 both"]
Note = Annotated[str, Field(max_length=LONGEST_NOTE), AfterValidator(lambda text: text.replace("\0", "").strip())]


class Change(BaseModel):
    """An answer that is left out stays as it is, and null takes one back."""

    model_config = ConfigDict(extra="forbid")

    revision: int = Field(description="The revision that the reader saw, which fixes the woman that she means")
    bac: Literal["present", "absent"] | None = None
    assessment: Assessment | None = None
    density: DensityCategory | None = None
    referred: bool | None = None
    note: Note | None = None


class Verdict(BaseModel):
    """All that one reader has said."""

    reader: str
    at: datetime
    bac: str | None = None
    assessment: str | None = None
    density: str | None = None
    referred: bool = False
    note: str | None = None
    void: str | None = None  # why it no longer counts


class Verdicts(BaseModel):
    revision: int | None  # the one to answer on; None if the study has no result to judge
    first_revision: int | None = None  # the earliest that still holds; it changes when the study's woman does
    has_bac: bool  # whether there is a finding to refer
    verdicts: list[Verdict]  # those that count come first


def _by_reader(answers: Sequence[verdicts.GivenAnswer], void: str | None = None) -> list[Verdict]:
    last_answered = {each.reader: each.at for each in answers}
    return [
        Verdict.model_validate(
            {"reader": reader, "at": moment(at), "void": void}
            | {each.question: each.answer for each in answers if each.reader == reader}
        )
        for reader, at in last_answered.items()
    ]


def _open_to_verdicts(study: Study, revision: Revision) -> bool:
    """A held study may yet turn out to be another woman's."""
    return bool(revision.identity) and not revision.void and study.state != StudyState.HELD


def of_study(connection: Connection, study: Study) -> Verdicts:
    """Answers on a void revision are shown only while the study is of the same woman and exam."""
    history, answers = studies.revisions(connection, study), verdicts.of_study(connection, study)
    holding = {each.number for each in history if not each.void}
    counting = [each for each in answers if each.revision in holding]
    shown = _by_reader(counting)
    for revision in history:
        if revision.void and revision.identity and same_exam(Exam(revision.identity), study.owner):
            shown += _by_reader([each for each in answers if each.revision == revision.number], revision.void)
    current = next((each for each in history if each.number == study.revision and _open_to_verdicts(study, each)), None)
    found_by_model = current is not None and current.findings.bac in ("present", "indeterminate")
    return Verdicts(
        revision=current.number if current else None,
        first_revision=min(holding, default=None),
        has_bac=found_by_model or any(each.question == "bac" and each.answer == "present" for each in counting),
        verdicts=shown,
    )


def give(site: Site, uid: str, user: User, change: Change) -> str:
    answers: dict[verdicts.Question, str | None] = {
        "bac": change.bac,
        "assessment": change.assessment,
        "density": change.density,
        "note": change.note,
        "referred": "yes" if change.referred else None,
    }
    answers = {question: answer for question, answer in answers.items() if question in change.model_fields_set}
    if not answers:
        raise AdminError("Give at least one of bac, assessment, density, referred and note.")
    with site.ledger.write() as connection:
        study = found(studies.lock(connection, uid))
        seen = next((each for each in studies.revisions(connection, study) if each.number == change.revision), None)
        if not seen or not _open_to_verdicts(study, seen):
            raise AdminError("Not saved: that result no longer holds, or the study is held. Reload the page.")
        for question, answer in answers.items():
            verdicts.give(connection, seen, user.name, question, answer)
        if change.referred and not of_study(connection, study).has_bac:
            raise AdminError("Not saved: there is no BAC finding to refer. Say first that BAC is present.")
        # Events are logged, so this one names the questions and never the answers.
        done = ", ".join(question if answer else f"{question} taken back" for question, answer in answers.items())
        record(connection, study, user.actor, "verdict", done)
    return "Saved." if any(answers.values()) else "Taken back."


def as_cells(label: Mapping[verdicts.Question, str]) -> dict[str, object]:
    """Return a study's label under `COLUMNS`."""
    left, right = _BREASTS.get(label.get("assessment", ""), (None, None))
    values = label.get("bac"), left, right, label.get("density"), label.get("referred")
    return dict(zip(COLUMNS, values, strict=True))


def cells(connection: Connection, listed: Sequence[Study]) -> dict[int, dict[str, object]]:
    labels = verdicts.labels(connection, listed)
    return {study.id: as_cells(labels.get(study.id, {})) for study in listed}
