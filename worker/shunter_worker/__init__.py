"""The part of Shunter that runs agents. Nothing here is public: use the `shunter` command."""
