"""A thread that repeats one action."""

import threading
from collections.abc import Callable

from node.logs import describe, log

_AFTER_ERROR_SECONDS = 1.0
_ROUNDS_TO_RECOVER = 50  # One good round proves little, since the call that fails is not made in every round.


class Routine(threading.Thread):
    """Does something again and again, through outages of the ledger or the broker, each of which it logs once."""

    def __init__(self, name: str, action: Callable[[], object], seconds: float | None) -> None:
        """With `seconds` None, each round after the first waits for `nudge`."""
        super().__init__(name=name, daemon=True)
        self._action, self._seconds = action, seconds
        self._stopping, self._nudged = threading.Event(), threading.Event()

    def run(self) -> None:
        last_problem, good_rounds = None, 0
        while not self._stopping.is_set():
            try:
                self._action()
            except Exception as error:
                if describe(error) != last_problem or good_rounds > _ROUNDS_TO_RECOVER:
                    log.error("%s failed, and will keep trying: %s", self.name, describe(error))
                last_problem, good_rounds = describe(error), 0
                self._stopping.wait(_AFTER_ERROR_SECONDS)
            else:
                good_rounds += 1
                if self._nudged.wait(self._seconds):
                    self._nudged.clear()

    def nudge(self) -> None:
        """Start the next round now."""
        self._nudged.set()

    def stop(self) -> None:
        self._stopping.set()
        self.nudge()
        self.join(5)
