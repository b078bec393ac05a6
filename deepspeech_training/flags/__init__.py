"""From flags or keywords to settings, for the command line and the API alike."""
