"""The suite that `tracker doctor` times. It is loaded by path, as any suite is."""
