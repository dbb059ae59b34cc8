"""The first stage: from rows to each row's nearest neighbours.

`projection` maps rows to the space searched, `table` sorts them into cells and blocks, `scan`
searches the cells, `search` decides how widely, and `copies` sets near-copies aside.
"""
