"""OpenAI's codex."""

from shunter_worker.backends.base import Adapter
from shunter_worker.backends.codex.adapter import Codex

ADAPTER: Adapter = Codex()
