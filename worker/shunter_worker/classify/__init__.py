"""From an error's own words to its cause. Never give it an agent's answer or a tool's output."""

from shunter_worker.classify.classifier import classify, guess
from shunter_worker.classify.notices import is_complaint, is_notice
from shunter_worker.classify.resets import plausible, reset_time

__all__ = ["classify", "guess", "is_complaint", "is_notice", "plausible", "reset_time"]
