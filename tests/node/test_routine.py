import threading

from node.routine import Routine


def test_a_routine_with_no_period_runs_once_and_then_for_each_nudge():
    rounds = threading.Semaphore(0)
    routine = Routine("Counting", rounds.release, None)
    routine.start()
    for _ in range(3):
        assert rounds.acquire(timeout=30)
        routine.nudge()
    assert rounds.acquire(timeout=30)
    routine.stop()
    assert not routine.is_alive()
    assert not rounds.acquire(blocking=False)
