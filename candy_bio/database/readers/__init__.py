"""Reading a folder of images.

`tree` lists the files, `patterns` takes fields from their paths, and `description` applies a dataset.toml.
`images` decodes a file, with `jpeg` and `tiff` for those formats, and `hdf5` reads frames in HDF5 files.
"""
