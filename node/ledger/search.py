"""DICOM's query model over the ledger."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, distinct, exists, func, or_, select, true

from mammography.identity import KEYWORDS
from node.ledger.schema import objects, studies
from node.ledger.states import StudyState

LEVELS = ("PATIENT", "STUDY", "SERIES", "IMAGE")
UNIQUE_KEYS = dict(zip(LEVELS, ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), strict=True))

_PATIENT = ("patient_name", "patient_id", "issuer", "birth_date", "sex")
_other_objects, _other_studies = objects.alias(), studies.alias()


class QueryError(ValueError):
    pass


@dataclass(frozen=True)
class Offered:
    """An object that a peer may retrieve."""

    object_id: int
    study_uid: str
    path: str
    sop_class_uid: str
    transfer_syntax_uid: str
    sop_instance_uid: str
    kind: str | None


def _offered(table: Any) -> ColumnElement[bool]:
    return table.c.current & table.c.path.is_not(None) & ~table.c.withheld


def _queryable(table: Any) -> ColumnElement[bool]:
    return table.c.state.not_in([StudyState.WITHDRAWN, StudyState.HELD])


_in_study = (_other_objects.c.study_id == studies.c.id) & _offered(_other_objects)
_in_series = _in_study & (_other_objects.c.series_instance_uid == objects.c.series_instance_uid)
_same_patient = (_other_studies.c.patient_id == studies.c.patient_id) & (_other_studies.c.issuer == studies.c.issuer)


def _over(value: Any, condition: ColumnElement[bool]) -> Any:
    return select(value).where(condition).correlate(studies, objects).scalar_subquery()


# What can be matched and returned at each level, beside the keys of the levels above
KEYS: dict[str, dict[str, Any]] = {
    "PATIENT": {KEYWORDS[name]: studies.c[name] for name in _PATIENT},
    "STUDY": {keyword: studies.c[name] for name, keyword in KEYWORDS.items() if name not in _PATIENT}
    | {
        "StudyInstanceUID": studies.c.uid,
        "ModalitiesInStudy": _other_objects.c.modality,
        "SOPClassesInStudy": _other_objects.c.sop_class_uid,
    },
    "SERIES": {
        "SeriesInstanceUID": objects.c.series_instance_uid,
        "Modality": objects.c.modality,
        "SeriesNumber": objects.c.series_number,
        "SeriesDescription": objects.c.series_description,
    },
    "IMAGE": {
        "SOPInstanceUID": objects.c.sop_instance_uid,
        "SOPClassUID": objects.c.sop_class_uid,
        "InstanceNumber": objects.c.instance_number,
    },
}
COUNTS: dict[str, dict[str, Any]] = {
    "PATIENT": {"NumberOfPatientRelatedStudies": _over(func.count(), _same_patient & _queryable(_other_studies))},
    "STUDY": {
        "NumberOfStudyRelatedSeries": _over(func.count(distinct(_other_objects.c.series_instance_uid)), _in_study),
        "NumberOfStudyRelatedInstances": _over(func.count(), _in_study),
    },
    "SERIES": {"NumberOfSeriesRelatedInstances": _over(func.count(), _in_series)},
    "IMAGE": {},
}


def _down_to(table: Mapping[str, Mapping[str, Any]], level: str) -> dict[str, Any]:
    return {keyword: value for each in LEVELS[: LEVELS.index(level) + 1] for keyword, value in table[each].items()}


def supported(level: str) -> set[str]:
    return {*_down_to(KEYS, level), *_down_to(COUNTS, level)}


def starting_with(column: Any, prefix: str) -> ColumnElement[bool]:
    """Match a prefix as a range, which an index serves on both databases."""
    return (column >= prefix) & (column <= prefix + "\U0010ffff")


def _matching(keyword: str, column: Any, value: str) -> ColumnElement[bool]:
    if keyword.endswith(("Date", "Time")):
        if not (span := re.fullmatch(r"([\d.]*)(-?)([\d.]*)", value.replace(":", "").replace(" ", ""))):
            raise QueryError(f"{keyword} is not a value or a range")
        low, high = span[1], span[3] if span[2] else span[1]
        if keyword.endswith("Time"):
            low = low.rstrip("0.") or "0"  # so that a stored "09" is not before "0900"
        return (column != "") & (column >= low) & (column <= (high or "9") + "~")
    if keyword.endswith("PhysicianName"):
        column, value = studies.c.folded_physician, value.casefold()
    elif keyword == "PatientName":
        column, value = studies.c.folded_name, value.casefold()
    if keyword.endswith("Number") and value.isdecimal() and keyword != "AccessionNumber":
        value = str(int(value))
    if keyword.endswith("Name") and not re.search(r"[*?]", value):
        # Trailing separators, and a name's other scripts, are not significant.
        stem = value.rstrip("^")
        return starting_with(column, stem) & or_(func.rtrim(column, "^") == stem, starting_with(column, stem + "="))
    if "UID" in keyword or not re.search(r"[*?]", value):
        return column == value
    pattern = re.sub(r"[%_!]", r"!\g<0>", re.sub(r"\*+", "*", value)).replace("*", "%").replace("?", "_")
    prefix = re.split(r"[*?]", value)[0]
    return column.like(pattern, escape="!") & (starting_with(column, prefix) if prefix else true())


def _conditions(level: str, query: Mapping[str, Sequence[str]]) -> list[ColumnElement[bool]]:
    conditions, keys = [_queryable(studies)], _down_to(KEYS, level)
    for keyword, values in query.items():
        if keyword in keys and (values := [each for each in values if each.strip("*")]):
            column = keys[keyword]
            condition = (
                column.in_(values) if "UID" in keyword else or_(*(_matching(keyword, column, each) for each in values))
            )
            conditions.append(
                exists().where(_in_study, condition).correlate(studies) if keyword.endswith("InStudy") else condition
            )
    return conditions


def _rows(level: str, *columns: Any) -> Select[Any]:
    if level in ("PATIENT", "STUDY"):
        return select(*columns).select_from(studies).where(exists().where(_in_study).correlate(studies))
    return select(*columns).select_from(studies.join(objects)).where(_offered(objects))


def matches(connection: Connection, level: str, query: Mapping[str, Sequence[str]]) -> list[int]:
    """Return one row ID for each match: a study's at the upper two levels, and an object's at the lower two."""
    found = {
        "PATIENT": _rows(level, func.max(studies.c.id)).group_by(studies.c.patient_id, studies.c.issuer),
        "STUDY": _rows(level, studies.c.id),
        "SERIES": _rows(level, func.max(objects.c.id)).group_by(objects.c.study_id, objects.c.series_instance_uid),
        "IMAGE": _rows(level, objects.c.id),
    }[level]
    return sorted(connection.scalars(found.where(*_conditions(level, query))))


def answers(
    connection: Connection, level: str, ids: Sequence[int], keywords: Sequence[str]
) -> Iterator[dict[str, Any]]:
    values = _down_to(KEYS, level) | _down_to(COUNTS, level)
    for keyword in ("ModalitiesInStudy", "SOPClassesInStudy"):
        if keyword in values:
            values[keyword] = _over(func.aggregate_strings(values[keyword], "\\"), _in_study)
    identifier = studies.c.id if level in ("PATIENT", "STUDY") else objects.c.id
    wanted = [values[keyword].label(keyword) for keyword in keywords if keyword in values]
    for row in connection.execute(_rows(level, *wanted).where(identifier.in_(ids)).order_by(identifier)).mappings():
        yield {
            keyword: sorted(set(value.split("\\"))) if keyword.endswith("InStudy") else value
            for keyword, value in row.items()
        }


def to_retrieve(connection: Connection, level: str, query: Mapping[str, Sequence[str]]) -> list[Offered]:
    """Only exact keys count, and the level's own is needed, so that a slip cannot move the whole archive."""
    keys = [UNIQUE_KEYS[each] for each in LEVELS[: LEVELS.index(level) + 1]]
    if not query.get(keys[-1]) or any(re.search(r"[*?]", value) for key in keys for value in query.get(key, ())):
        raise QueryError(f"{keys[-1]} is needed, without wildcards")
    exact = {key: query[key] for key in (*keys, "IssuerOfPatientID") if key in query}
    named = (objects.c[name] for name in ("path", "sop_class_uid", "transfer_syntax_uid", "sop_instance_uid", "kind"))
    found = _rows("IMAGE", objects.c.id, studies.c.uid, *named).where(*_conditions("IMAGE", exact))
    return [Offered(*row._mapping.values()) for row in connection.execute(found.order_by(objects.c.id))]


def still_offered(connection: Connection, offered: Offered) -> bool:
    this = (objects.c.id == offered.object_id) & (objects.c.path == offered.path)
    return connection.scalar(_rows("IMAGE", objects.c.id).where(this, _queryable(studies))) is not None
