"""Where cases come from: suites, and a library's own scripts."""
