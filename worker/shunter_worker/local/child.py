"""One of the servers that `shunter up` runs."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

_EXIT_SECONDS = 5


class Part:
    """It writes to this command's terminal, and cannot outlive this process."""

    def __init__(self, name: str, arguments: Sequence[str], env: Mapping[str, str]) -> None:
        self.name = name
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "shunter_worker.local.part_main", *arguments],
            env=env,
            stdin=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for `shunter up`, which stops the parts in order
        )

    def obituary(self) -> str | None:
        """None while it runs."""
        if (code := self.process.poll()) is None:
            return None
        how = f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"stopped with exit code {code}"
        return f"{self.name} {how}"

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.process.terminate()
            self.process.wait(_EXIT_SECONDS)
        self.process.kill()
        self.process.communicate()
