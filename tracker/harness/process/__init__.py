"""The worker, its fork server, their channel and messages, and the state that a case may change."""
