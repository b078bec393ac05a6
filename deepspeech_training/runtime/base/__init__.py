"""What every other package needs: errors, files, settings, signals and compiled code."""
