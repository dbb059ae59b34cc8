"""Files of arrays. `files.py` says which module opens each format; tables are in `tables/`.

`containers`, `trees` and `annotated` serve the formats that hold many arrays, and AnnData in them.
"""
