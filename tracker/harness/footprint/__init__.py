"""Takes a case's footprint while it runs anyway."""
