"""Checks a call's results."""
