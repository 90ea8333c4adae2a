"""Google's Gemini CLI."""

from shunter_worker.backends.base import Adapter
from shunter_worker.backends.gemini.adapter import Gemini

ADAPTER: Adapter = Gemini()
