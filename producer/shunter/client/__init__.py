"""The one way in for programs, the command line, the HTTP API and the dashboard."""
