"""From a set of clips to batches: the plan, the loader, its caches and augmentation."""
