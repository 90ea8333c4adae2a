"""Running programs so that nothing they start outlives the run, or this process.

The guardian imports this package with no site-packages, so it uses only the standard library.
"""

from shunter_worker.process.removal import remove_tree
from shunter_worker.process.supervisor import Supervisor
from shunter_worker.process.types import Bounds, Command, Ending, Exit, Progress, Stream, Watcher

__all__ = ["Bounds", "Command", "Ending", "Exit", "Progress", "Stream", "Supervisor", "Watcher", "remove_tree"]
