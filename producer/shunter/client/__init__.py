"""The one way in for programs, the command line, the HTTP API and the dashboard.

`Client` (in `sync`) is put together from one class for each topic: `submitting`, `reading`, `managing`, `deleting`
and `fleet`, which share the connection in `base`.
A new method goes into its topic's class, and gets a line in `aio`. A rule that
takes more than a few lines gets a module of its own, as `filters`, `bulk`, `findings` and `watching` have.
"""
