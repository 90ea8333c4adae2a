"""Any program: the prompt on stdin, the answer on stdout, and its troubles on stderr."""

from shunter_worker.backends.base import Adapter
from shunter_worker.backends.command.adapter import AnyCommand

ADAPTER: Adapter = AnyCommand()
