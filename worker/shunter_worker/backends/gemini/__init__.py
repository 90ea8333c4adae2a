"""The gemini CLI."""
