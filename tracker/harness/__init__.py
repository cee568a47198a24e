"""What runs inside a measured process. It needs only the standard library and torch."""
