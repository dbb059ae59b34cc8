"""The search for rows that have positions, and for graphs like theirs. Start at `path`."""
