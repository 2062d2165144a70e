"""Who is asking, and what she may do."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    VIEWER = auto()  # looks at studies, results and the node's status
    READER = auto()  # gives verdicts, and downloads files
    ADMINISTRATOR = auto()  # changes and sends studies, and sees the audit trail and the accounts

    def includes(self, other: "Role") -> bool:
        order = list(Role)
        return order.index(self) >= order.index(other)


@dataclass(frozen=True)
class User:
    """A person, an API key or the token, in one request."""

    name: str  # it is never given to anyone else, so it may be stored
    role: Role
    address: str
    read_only: bool = False

    @property
    def actor(self) -> str:
        """How the audit trail names her."""
        return f"{self.name}@{self.address}"

    def may(self, role: str) -> bool:
        return self.role.includes(Role(role))
