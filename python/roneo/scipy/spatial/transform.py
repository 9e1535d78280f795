"""`scipy.spatial.transform`."""

from __future__ import annotations

import re
from functools import reduce

from ... import linalg
from ..._convert import Array, as_array, shape
from ..._create import array
from ..._native import build, located
from ..._ops import op
from ..._options import refuse
from ..._shapes import flip, roll

__all__ = ["Rotation"]


def _angles(x: Array, conversion: str, degrees: bool) -> Array:
    return op(conversion)(x) if degrees else x


class Rotation:
    """A rotation in three dimensions, or a stack of them. Derivatives are right at no rotation too."""

    def __init__(self, quat: Array, normalize: bool = True, *, scalar_first: bool = False) -> None:
        if shape(quat)[-1:] != (4,):
            raise ValueError(located(f"a quaternion has four parts, not shape {shape(quat)}"))
        parts = quat if scalar_first else roll(quat, 1, -1)
        self._parts = as_array(parts / linalg.norm(parts, axis=-1, keepdims=True) if normalize else parts)

    @classmethod
    def _of(cls, parts: Array) -> Rotation:
        return cls(parts, normalize=False, scalar_first=True)

    @classmethod
    def identity(cls) -> Rotation:
        """No rotation."""
        return cls._of([1.0, 0.0, 0.0, 0.0])

    @classmethod
    def from_quat(cls, quat: Array, *, scalar_first: bool = False) -> Rotation:
        """From quaternions `[x, y, z, w]` of any norm."""
        return cls(as_array(quat), scalar_first=scalar_first)

    @classmethod
    def from_rotvec(cls, rotvec: Array, degrees: bool = False) -> Rotation:
        """The rotation about each vector by its length."""
        return cls._of(build("rotation.from_vector", [_angles(rotvec, "radians", degrees)])[0])

    @classmethod
    def from_matrix(cls, matrix: Array, *, assume_valid: bool = False) -> Rotation:
        """The nearest rotation to each matrix. With `assume_valid`, it is not first made orthogonal by an SVD."""
        if not assume_valid:
            matrix = build("linalg.nearest_unitary", [matrix])[0]
        return cls._of(build("rotation.from_matrix", [matrix])[0])

    @classmethod
    def from_euler(cls, seq: str, angles: Array, degrees: bool = False) -> Rotation:
        """Rotations about up to three axes in turn: fixed ones such as "xyz", or the body's, such as "ZYX"."""
        angles = as_array(angles if shape(angles) else [angles])
        if not re.fullmatch("[xyz]{1,3}|[XYZ]{1,3}", seq) or shape(angles)[-1] != len(seq):
            raise ValueError(located(f"the axes {seq!r} do not fit angles of shape {shape(angles)}"))
        units = [array([float(axis == name) for name in "xyz"]) for axis in seq.lower()]
        turns = [cls.from_rotvec(angles[..., k, None] * unit, degrees) for k, unit in enumerate(units)]
        return reduce(cls.__mul__, turns if seq.isupper() else turns[::-1])

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Array:
        """The quaternions `[x, y, z, w]`; with `canonical`, those whose `w` is not negative."""
        parts = op("where")(self._parts[..., :1] < 0, -self._parts, self._parts) if canonical else self._parts
        return parts if scalar_first else roll(parts, -1, -1)

    def as_rotvec(self, degrees: bool = False) -> Array:
        """The axis times the angle, which is at most half a turn."""
        return _angles(build("rotation.to_vector", [self._parts])[0], "degrees", degrees)

    def as_matrix(self) -> Array:
        """The 3 by 3 matrices."""
        return build("quaternion_to_matrix", [self._parts], False)

    def as_euler(self, seq: str, degrees: bool = False) -> Array:
        """Roll, pitch and yaw for "xyz"; yaw, pitch and roll for "ZYX"."""
        refuse("as_euler", **{f"seq={seq!r}": seq not in ("xyz", "ZYX")})
        angles = _angles(build("quaternion_to_euler", [self._parts]), "degrees", degrees)
        return angles if seq == "xyz" else flip(angles, -1)

    def magnitude(self) -> Array:
        """The angle in radians."""
        return linalg.norm(self.as_rotvec(), axis=-1)

    def inv(self) -> Rotation:
        """The rotation that undoes this one."""
        return self._of(self._parts * [1, -1, -1, -1])

    def apply(self, vectors: Array, inverse: bool = False) -> Array:
        """The vectors, rotated."""
        return ((self.inv() if inverse else self).as_matrix() @ as_array(vectors)[..., None])[..., 0]

    def __mul__(self, other: Rotation) -> Rotation:
        """`other`, then this one. It may be one of SciPy's."""
        if not hasattr(other, "as_quat"):
            return NotImplemented
        return self._of(build("quaternion_product", [self._parts, other.as_quat(scalar_first=True)]))

    def __rmul__(self, other: Rotation) -> Rotation:
        return self.from_quat(other.as_quat()) * self if hasattr(other, "as_quat") else NotImplemented

    def __getitem__(self, key: Array) -> Rotation:
        if len(shape(self._parts)) == 1:
            raise TypeError(located("a single rotation has no items"))
        return self._of(self._parts[key])


# SciPy's constructors are static methods, so a call of one is known only by its module and its name.
from_euler, from_matrix = Rotation.from_euler, Rotation.from_matrix
from_quat, from_rotvec = Rotation.from_quat, Rotation.from_rotvec
