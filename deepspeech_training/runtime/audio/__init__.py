"""Reading audio files, and telling how they are damaged."""
