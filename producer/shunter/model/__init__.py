"""Frozen records: a job, its failures, reports on the fleet, and the policy's verdicts."""
