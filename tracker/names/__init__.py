"""The names of cases and commits: their parts, former names, patterns, order and short forms."""
