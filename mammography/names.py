"""Compare person names that have passed through different systems."""

import contextlib
import re
import unicodedata

_LOST = "?"  # what a converter leaves for a letter that its character set lacks
_UMLAUT = re.compile(r"(?<=[aou])e")  # as it is often written out
_PLAIN = str.maketrans({"ø": "o", "æ": "a", "ł": "l", "đ": "d", "\u0131": "i", "\ufffd": _LOST})


def _letters(group: str) -> str:
    """Return the family and given names, without case, accents or punctuation."""
    decomposed = unicodedata.normalize("NFKD", "".join(group.split("^")[:2]).casefold()).translate(_PLAIN)
    return "".join(each for each in decomposed if each.isalnum() or each == _LOST)


def _spellings(name: str) -> list[str]:
    """Return the name's letters in each script that it is given in."""
    with contextlib.suppress(UnicodeError):  # UTF-8 under a header that does not say so
        name = name.encode("latin-1").decode("utf-8")
    return [letters for group in name.split("=") if (letters := _letters(group)).strip(_LOST)]


def _alike(first: str, second: str) -> bool:
    if _UMLAUT.sub("", first) == _UMLAUT.sub("", second):
        return True
    return len(first) == len(second) and all(a == b or _LOST in (a, b) for a, b in zip(first, second, strict=True))


def same_name(first: str, second: str) -> bool | None:
    """Returns None if there is nothing to compare: one is empty, or only one is in Latin letters."""
    pairs = [(a, b) for a in _spellings(first) for b in _spellings(second) if a.isascii() == b.isascii()]
    return any(_alike(a, b) for a, b in pairs) if pairs else None
