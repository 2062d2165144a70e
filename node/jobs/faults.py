"""Tell a fault of the machine, which costs a study only time, from one that the study causes.

No error says which it is: memory may run out for one huge image, or for every image. So a worker tests itself after an
error, and before it takes a study whose last attempt ended early. Only an error that follows a passed test counts
against the study.
"""

import contextlib
import errno
import threading
import time
from collections.abc import Callable, Iterator

from node.jobs.heartbeat import Heartbeat
from node.ledger.analyses import Job
from node.ledger.database import LedgerAccessError
from node.logs import describe, log
from node.store import Store

_NEVER_THE_STUDY = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_SELF_TEST_SECONDS = 300
_RESTART_SECONDS = 30


class BrokenDeviceError(Exception):
    """The self-test met a CUDA error or got a wrong answer. Only a new process can mend that."""


class Machine:
    def __init__(self, store: Store, heartbeat: Heartbeat, self_test: Callable[[], object] | None) -> None:
        self._store, self._heartbeat, self._self_test = store, heartbeat, self_test
        self._failing_since: float | None = None
        self._entrance, self._job_ended, self._jobs = threading.Lock(), threading.Condition(), 0
        self.problem: str | None = None
        self.needs_test = False  # since an error, or a test that failed

    @contextlib.contextmanager
    def turn(self, *, alone: bool) -> Iterator[None]:
        """Share the machine among jobs. One that runs alone can neither harm another nor be blamed for it."""
        with contextlib.ExitStack() as entrance:
            entrance.enter_context(self._entrance)
            with self._job_ended:
                self._job_ended.wait_for(lambda: not (alone and self._jobs))
                self._jobs += 1
            if not alone:
                entrance.close()
            try:
                yield
            finally:
                with self._job_ended:
                    self._jobs -= 1
                    self._job_ended.notify_all()

    def in_order(self) -> bool:
        """Test the store and the models. While this fails, the worker is listed as not ready."""
        try:
            self._store.probe()
        except OSError as error:
            return self._report(f"data_dir cannot be written ({describe(error)})")
        try:
            with self._heartbeat.keeping(None, _SELF_TEST_SECONDS):
                if self._self_test:
                    self._self_test()
        except BrokenDeviceError as error:
            return self._end_worker(f"the models fail on a test image ({error})")
        except Exception as error:  # Lack of memory, for one, may pass by itself.
            problem = f"the models fail on a test image ({describe(error)})"
            self._failing_since = self._failing_since or time.monotonic()
            if time.monotonic() - self._failing_since > _RESTART_SECONDS:
                return self._end_worker(problem)
            return self._report(problem)
        self._failing_since = None
        return self._report(None)

    def _end_worker(self, problem: str) -> bool:
        self._report(problem)
        with contextlib.suppress(LedgerAccessError):  # Without this beat it would be listed as ready for a while.
            self._heartbeat.beat()
        self._heartbeat.end("Only a new process can mend this")
        return False

    def _report(self, problem: str | None) -> bool:
        if problem and problem != self.problem:
            log.error("Worker %s takes no study until this is mended: %s", self._heartbeat.name, problem)
        self.problem = self._heartbeat.problems[self] = problem
        self.needs_test = bool(problem)
        return not problem

    def is_to_blame(self, error: Exception, job: Job) -> bool:
        """Judge an error that followed a passed test, as the disk or the database may have failed since."""
        if isinstance(error, LedgerAccessError) or getattr(error, "errno", None) in _NEVER_THE_STUDY:
            return True
        try:
            self._store.probe(*(each.path for each in job.objects if each.path))
        except OSError:
            return True
        return False
