"""The studies that have changed since a cursor, for programs that keep their own copy of the list."""

from typing import Self

from pydantic import Field, model_validator

from node.admin.errors import AdminError
from node.admin.worklist import Filter, Worklist, summaries
from node.ledger import feed
from node.site import Site


class FilterOrCursor(Filter):
    cursor: int | None = Field(
        default=None, ge=0, description="List what has changed since: 0 at first, then the last answer's cursor"
    )

    @model_validator(mode="after")
    def _unfiltered(self) -> Self:
        if self.cursor is not None and self.model_dump(exclude_defaults=True).keys() - {"cursor", "limit"}:
            raise ValueError("cursor goes only with limit: a filter would hide the studies that no longer fit it")
        return self


class Changes(Worklist):
    """Each study comes once, as it is now, in the order of the changes."""

    erased: list[str]  # the SHA-256 of each one's Study Instance UID
    cursor: str


def changes(site: Site, cursor: int, limit: int) -> Changes:
    with site.ledger.read() as connection:  # A look comes first, so that an idle poll takes no write lock.
        if cursor > feed.next_number(connection):
            raise AdminError("This node never gave that cursor. Start again from 0.")
        unnumbered = feed.any_unnumbered(connection)
    if unnumbered:
        with site.ledger.write() as connection:
            unnumbered = feed.number_changes(connection)
    with site.ledger.read() as connection:
        found = feed.after(connection, cursor, limit + 1)
        page = found[:limit]
        return Changes(
            studies=summaries(connection, [each.study for each in page if each.study]),
            erased=[each.uid_sha256 for each in page if not each.study],
            cursor=str(page[-1].number if page else cursor),
            more=unnumbered or len(found) > limit,
        )
