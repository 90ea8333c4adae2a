"""Scripted stand-ins for the three providers, on loopback, for the real CLIs to talk to."""
