"""The conversation on a pull request: one comment, one status, and commands."""
