import threading
from collections.abc import Callable

from node.logs import describe, log

_AFTER_ERROR_SECONDS = 1.0
_RECOVERED_AFTER = 50  # rounds, since a failing call is not made in every one


class Routine(threading.Thread):
    """Does something again and again, through outages of the ledger or the broker, each of which it logs once."""

    def __init__(self, name: str, action: Callable[[], object], seconds: float | None) -> None:
        """With no `seconds`, it waits to be nudged."""
        super().__init__(name=name, daemon=True)
        self._action, self._seconds = action, seconds
        self._stopping, self._nudged = threading.Event(), threading.Event()

    def run(self) -> None:
        last_problem, good_rounds = None, 0
        while not self._stopping.is_set():
            try:
                self._action()
            except Exception as error:
                if describe(error) != last_problem or good_rounds > _RECOVERED_AFTER:
                    log.error("%s failed, and will keep trying: %s", self.name, describe(error))
                last_problem, good_rounds = describe(error), 0
                self._stopping.wait(_AFTER_ERROR_SECONDS)
            else:
                good_rounds += 1
                if self._nudged.wait(self._seconds):
                    self._nudged.clear()

    def nudge(self) -> None:
        """Have the next round now."""
        self._nudged.set()

    def stop(self) -> None:
        self._stopping.set()
        self.nudge()
        self.join(5)
