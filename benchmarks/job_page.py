"""How much slower Chromium finds the page of a job with 5,000 steps and a 5 MB patch than that of an ordinary one.

uv run python -m benchmarks.job_page
"""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Page

from tests.support import api
from tests.support.browser import chromium
from tests.support.fleet import Fleet
from tests.support.nights import Night
from tests.support.redis_server import RedisServer
from tests.support.stories import Story, large_patch

_ROUNDS = 5
_SIZES = {"ordinary": (50, 40_000), "large": (5000, 5_000_000)}  # steps, and bytes of patch
_PAINTED = "await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))"
_ACTIONS = {
    "refreshing": f"async () => {{ await refresh(); {_PAINTED} }}",
    "unfolding a step": f"async () => {{ document.querySelector('.steps summary').click(); {_PAINTED} }}",
}


def _seconds(page: Page, url: str) -> dict[str, float]:
    """Each until the next frame is drawn."""
    started = time.perf_counter()
    page.goto(url)
    page.evaluate(f"async () => {{ {_PAINTED} }}")
    seconds = {"opening": time.perf_counter() - started}
    for name, script in _ACTIONS.items():
        started = time.perf_counter()
        page.evaluate(script)
        seconds[name] = time.perf_counter() - started
    return seconds


def _rounds(night: Night, server_url: str, page: Page) -> dict[str, list[dict[str, float]]]:
    """The sizes take turns, and each round has new jobs, of which the server remembers nothing."""
    rounds: dict[str, list[dict[str, float]]] = {size: [] for size in _SIZES}
    for _ in range(_ROUNDS):
        for size, (steps, patch_bytes) in _SIZES.items():
            story = Story(night, night.client.submit("Mend it").id).calls(steps).end(patch=large_patch(patch_bytes))
            rounds[size].append(_seconds(page, f"{server_url}/jobs/{story.id}"))
    return rounds


def main() -> None:
    """Prints a row for each thing that a reader does."""
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer("--appendonly", "no") as redis,
        contextlib.redirect_stdout(io.StringIO()),  # a fleet prints its logs as it closes
        Fleet(Path(folder) / "fleet", redis) as fleet,
        contextlib.closing(Night(fleet)) as night,
        chromium() as browser,
    ):
        rounds = _rounds(night, api.serve(fleet).url, browser.new_page())
    for action in ("opening", *_ACTIONS):
        ordinary, large = (1000 * statistics.median(each[action] for each in rounds[size]) for size in _SIZES)
        print(f"A large job's page, {action:18} {ordinary:7.0f} ms {large:7.0f} ms {large / ordinary:5.2f}", flush=True)


if __name__ == "__main__":
    main()
