"""One Zarr store: finished results for readers, and working state for later runs."""
