"""From text as it is written to the words that are said: the one cleaner, numbers, replacements and sentences."""
