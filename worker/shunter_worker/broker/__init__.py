"""All of Celery: the app, its transport, the tasks, remote control and task events."""
