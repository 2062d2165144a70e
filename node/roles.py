"""Who is asking, and what she may do."""

from dataclasses import dataclass
from enum import StrEnum, auto

TOKEN = "token"  # the name of whoever uses the console's token, who is an administrator
KEY_PREFIX = "key:"  # sets an API key's name apart from any person's


class Role(StrEnum):
    """Each role may do all that the ones before it may."""

    VIEWER = auto()  # looks at studies, results and the node's status
    READER = auto()  # gives verdicts, and downloads files
    ADMINISTRATOR = auto()  # changes and sends studies, and reads the audit trail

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
        """Return her name in the audit trail."""
        return f"{self.name}@{self.address}"

    @property
    def is_person(self) -> bool:
        return self.name != TOKEN and not self.name.startswith(KEY_PREFIX)

    def may(self, role: str) -> bool:
        return self.role.includes(Role(role))
