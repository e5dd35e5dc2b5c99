import threading

from mamip.plumbing.threads import two_at_a_time


def test_two_items_run_at_once_and_come_back_in_order():
    both = threading.Barrier(2, timeout=20)

    def double(number):
        both.wait()
        return 2 * number

    assert list(two_at_a_time(double, range(6))) == [0, 2, 4, 6, 8, 10]


def test_items_are_not_started_once_the_caller_has_stopped():
    started = []
    results = two_at_a_time(started.append, range(100))
    next(results)
    results.close()
    assert len(started) <= 3
