"""Speech data: manifests, checks, the batch plan, augmentation, the loader and importers."""
