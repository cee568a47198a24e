"""Makes autotuners' choices repeatable."""
