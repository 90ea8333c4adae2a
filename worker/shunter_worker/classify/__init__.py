"""From an error's own words to its cause. Never give it an agent's answer or a tool's output."""

from shunter_worker.classify.classifier import classify, guess
from shunter_worker.classify.resets import plausible, reset_time

__all__ = ["classify", "guess", "plausible", "reset_time"]
