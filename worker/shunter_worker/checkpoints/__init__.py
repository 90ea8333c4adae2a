"""An agent's work so far, in a form from which any worker can go on: its session, its files and what it did."""
