"""Reads other tools' result files into attempts: a module for each format, and no store or git."""
