"""Making sense of a fit: its map, summary and outliers, and its link to an earlier fit."""
