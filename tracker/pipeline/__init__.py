"""The write side: measuring and storing."""
