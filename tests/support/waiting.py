import time

_DAY_SECONDS = 86400


def until(condition, seconds=60, every=0.02):
    """Return the first truthy value of `condition()`, or fail at the deadline."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return value


def stay_within_one_day(seconds=90):
    """Waits for the new UTC day, if it begins within `seconds`.

    Spending and daily limits start again at midnight by Redis's clock. So a test, or a shared fixture, that reads what
    it has spent "today" calls this before it spends.
    """
    day = time.time() // _DAY_SECONDS
    if (time.time() + seconds) // _DAY_SECONDS > day:
        until(lambda: time.time() // _DAY_SECONDS > day, seconds + 60, every=0.2)
