"""Rendering, for terminals, JSON and Markdown."""
