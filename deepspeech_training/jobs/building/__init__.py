"""The `build` command: from a folder of manifests to a model, a tuned scorer, reports and exports."""
