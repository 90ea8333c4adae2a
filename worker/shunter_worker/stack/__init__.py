"""`shunter up`: every server on one machine, as one foreground command."""
