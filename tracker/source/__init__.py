"""What Python source says by itself, function by function. It needs only the standard library."""
