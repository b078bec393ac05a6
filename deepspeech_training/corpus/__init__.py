"""Speech on disk: clips, the formats that list them, their checks, and the corpus that remembers them.

A corpus is recordings and supervisions. Its manifests follow from those, and users edit the manifests.
"""
