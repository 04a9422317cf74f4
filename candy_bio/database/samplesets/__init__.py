"""A catalogue as a lazy `xarray.Dataset`, and back."""
