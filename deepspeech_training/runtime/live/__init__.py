"""Speech that goes on arriving: its sources, the ends of its utterances, and printing it."""
