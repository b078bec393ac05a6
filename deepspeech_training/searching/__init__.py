"""Finding words in recordings."""
