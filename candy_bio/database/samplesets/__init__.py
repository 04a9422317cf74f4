"""Samplesets, which are catalogues as lazy xarray datasets.

`building` makes one from a catalogue, and `reading` turns it back. `stacks` has their dask arrays, and
`index` lets `.sel` use any coordinate. `prepared` and `layouts` handle regions and templates. `files` saves
them.
"""
