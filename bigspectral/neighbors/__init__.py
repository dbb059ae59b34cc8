"""The first stage: from rows to each row's nearest neighbours.

`projection` maps rows to the space searched, and `table` sorts them into cells and blocks. `search`
chooses between `exact` and `routes`, whose kernels are in `scan` and `codes`. `copies` sets
near-copies aside.
"""
