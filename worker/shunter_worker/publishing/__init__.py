"""From a verified patch to a branch and a pull request. Every step is safe to repeat after a crash."""
