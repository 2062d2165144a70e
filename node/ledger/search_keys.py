"""Find a study by a name or a number as people type it.

Each study keeps its names, patient IDs and accession numbers as one line of keys, without case, accents or punctuation.
The folding is done here and not in SQL, where SQLite and PostgreSQL would disagree. A change to `keys_of` needs a
migration that writes the stored keys again.
"""

import contextlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import ColumnElement, and_

_APOSTROPHES = re.compile("['`\u00b4\u2018\u2019\u02bb\u02bc]")
_WITHOUT_STROKES = str.maketrans(
    {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "\u0131": "i"}
)
_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_MOST_RUNS = 8  # a key starts at each of a value's last runs; without a limit the keys would grow with the square


def _runs(text: str) -> list[str]:
    """Split a text into its runs of letters and of digits, in plain lower case."""
    decomposed = unicodedata.normalize("NFKD", _APOSTROPHES.sub("", text)).casefold().translate(_WITHOUT_STROKES)
    unaccented = "".join(each for each in decomposed if not unicodedata.category(each).startswith("M"))
    return re.findall(r"\d+|[^\W\d_]+", unaccented)


def _without_leading_zeros(runs: Sequence[str]) -> list[str]:
    return [run.lstrip("0") or "0" for run in runs]


def _keys(value: str) -> Iterator[str]:
    """ACC2027-00917 gives acc202700917, 202700917 and 00917, and the same without the leading zeros."""
    runs = _runs(value)
    for form in (runs, _without_leading_zeros(runs)):
        yield "".join(form)
        yield from ("".join(form[start:]) for start in range(len(form))[-_MOST_RUNS:])


def _spellings(name: str) -> Iterator[str]:
    """Müller is also Mueller, and Mueller is also Muller."""
    with contextlib.suppress(UnicodeError):  # UTF-8 under a header that does not say so
        name = name.encode("latin-1").decode("utf-8")
    name = unicodedata.normalize("NFC", name).casefold()
    yield name
    yield name.translate(_WRITTEN_OUT)
    yield re.sub(r"(?<=[aou])e", "", name)


def keys_of(patients: Iterable[tuple[str, str, str]]) -> str:
    """Make the line of keys for everyone whom a study has named, each as patient ID, name and accession number."""
    values = []
    for patient_id, name, accession_number in patients:
        values += [patient_id, accession_number]
        values += [part for spelling in _spellings(name) for part in re.split(r"[\^=,]", spelling)]
    keys = {key for value in values for key in _keys(value) if key}
    return f" {' '.join(sorted(keys))} "


def matching(keys: ColumnElement[str], text: str) -> ColumnElement[bool] | None:
    """Every word must fit, in any order and any field. Returns None if the text has no letter or digit."""
    numbers, words = set(), []
    for runs in map(_runs, re.split(r"[\s,;^=]+", text)):
        if any(run.isdecimal() for run in runs):
            numbers.add(tuple(runs))
        else:
            words += runs
    initials = {word for word in words if len(word) == 1 and word.isascii()}
    names = set(words) - initials

    conditions = [_number_fits(keys, runs) for runs in numbers] + [keys.like(f"%{name}%") for name in names]
    if len(names) < 2:  # beside a full name an initial is the middle one, which the modality often leaves out
        conditions += [keys.like(f"% {initial}%") for initial in initials]
    return and_(*conditions) if conditions else None


def _number_fits(keys: ColumnElement[str], runs: Sequence[str]) -> ColumnElement[bool]:
    """A number fits as the start of a key. Stripped of its zeros it must be a whole key, or 0001 would find 1234."""
    typed, stripped = "".join(runs), "".join(_without_leading_zeros(runs))
    starts = keys.like(f"% {typed}%")
    return starts if typed == stripped else starts | keys.like(f"% {stripped} %")
