"""Anthropic's Claude Code."""

from shunter_worker.backends.base import Adapter
from shunter_worker.backends.claude.adapter import Claude

ADAPTER: Adapter = Claude()
