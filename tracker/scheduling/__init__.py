"""Getting cases onto devices: the planner, the node runner and Ray."""
