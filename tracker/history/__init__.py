"""The read side: what the stored attempts say."""
