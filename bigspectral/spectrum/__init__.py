"""The third stage: the smallest eigenpairs of L_rw = I − D⁻¹W."""

from bigspectral.spectrum.eigenpairs import Spectrum, regularize, smallest_spectrum

__all__ = ["Spectrum", "regularize", "smallest_spectrum"]
