"""`scipy.spatial`, of which Roneo has the rotations."""

from . import transform as transform
