"""Spectral clustering of data too big for other tools.

The public names are those of `__init__.pyi`. Each is imported on first use, so that importing the
package costs nothing.
"""

import lazy_loader

from bigspectral.numerics.kernel_cache import ensure_cache_folder

__version__ = "0.2.0"

ensure_cache_folder()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
