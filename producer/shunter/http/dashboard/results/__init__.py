"""What a job produced, made readable: its answer, its patches and its files."""
