"""Slow down the guessing of passwords and of the token."""

import threading
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class _Limit:
    free: int  # wrong guesses in a row that cost no wait
    seconds: int  # after those, one more is allowed each time that this has passed


# One address alone cannot reach a name's own limit, so it cannot lock that person out of other machines.
_NAME_AT_ADDRESS, _NAME, _ADDRESS = _Limit(5, 60), _Limit(20, 30), _Limit(30, 10)


class Throttle:
    """Counts wrong guesses by name and by address. A name that has no account is counted like any other."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forgotten_at: dict[tuple[_Limit, str, str], int] = {}  # when a count will have drained to nothing

    @staticmethod
    def _counts(name: str, address: str) -> list[tuple[_Limit, str, str]]:
        return [(_NAME_AT_ADDRESS, name, address), (_NAME, name, ""), (_ADDRESS, "", address)]

    def wait(self, name: str, address: str) -> int:
        """Return the seconds until the next try may be made, be it right or wrong."""
        now, longest = int(time.monotonic()), 0
        with self._lock:
            for count in self._counts(name, address):
                limit = count[0]
                longest = max(longest, self._forgotten_at.get(count, now) - now - (limit.free - 1) * limit.seconds)
        return longest

    def count_wrong_guess(self, name: str, address: str) -> None:
        now = int(time.monotonic())
        with self._lock:
            self._forgotten_at = {count: at for count, at in self._forgotten_at.items() if at > now}
            for count in self._counts(name, address):
                self._forgotten_at[count] = self._forgotten_at.get(count, now) + count[0].seconds
