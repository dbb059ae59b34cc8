"""The interactive explorer: change the data, the graph or the count, and watch every stage.

It follows the teaching demonstrations of Matthias Hein and Ulrike von Luxburg.
"""

from bigspectral.explore.window import Explorer, explore

__all__ = ["Explorer", "explore"]
