"""Writing files, and showing progress."""
