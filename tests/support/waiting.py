import time


def until(condition, seconds=20, every=0.02):
    """Return the first truthy value of `condition()`, or fail at the deadline."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return value
