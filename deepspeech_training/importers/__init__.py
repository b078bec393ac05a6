"""Public corpora and folders of recordings, turned into 16 kHz WAV files and manifests."""
