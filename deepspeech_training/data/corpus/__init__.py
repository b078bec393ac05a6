"""A corpus is recordings and supervisions. Its manifests follow from those, and users edit the manifests."""
