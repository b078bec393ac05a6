"""The files that `transcribe` reads and writes."""
