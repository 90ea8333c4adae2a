"""Celery settings that keep Shunter's remote control and events apart from other Celery apps on the same database.

Celery's own command can load them: `celery -b URL --config shunter_worker.broker.exchanges inspect ping`.
"""

control_exchange = "shunter"
event_exchange = "shunter.events"
event_queue_prefix = "shunter.events"
