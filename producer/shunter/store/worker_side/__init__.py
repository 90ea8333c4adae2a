"""What only workers call: leases, the webhook outbox and Celery replies."""
