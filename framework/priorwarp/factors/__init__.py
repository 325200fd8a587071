"""Linear maps from white coefficients to fields, whose covariance is a kernel's."""
