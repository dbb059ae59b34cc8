"""The result store: a Zarr group that holds checkpoints while a fit runs, then its result."""
