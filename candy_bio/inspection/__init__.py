"""Pictures of what a pipeline makes of a sample and why, and the search for mislabelled samples.

`api` leads. `choices` opens what the options name, `stages` takes samples through the steps, and `reasons`
finds why a detector decided, with the map of `saliency`. `picture` and `detector_picture` draw.
"""
