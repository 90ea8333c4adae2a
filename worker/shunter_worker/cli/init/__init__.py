"""`shunter init`: a first shunter.toml for the repository in the current folder."""
