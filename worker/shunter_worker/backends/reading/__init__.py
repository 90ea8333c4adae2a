"""What the adapters share for reading a CLI's output in bounded memory."""
