"""Running one program under bubblewrap, with a gateway as its only way out.

`plan` says what a sandbox holds, and `run` runs a command in one. `needs` is how an adapter describes its CLI.
"""
