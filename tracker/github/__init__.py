"""GitHub's REST API: the only package that speaks HTTP to it."""
