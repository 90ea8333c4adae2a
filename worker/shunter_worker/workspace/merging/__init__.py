"""Merging several jobs' patches, in a repository with no files."""
