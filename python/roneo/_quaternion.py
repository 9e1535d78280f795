"""Copapy's quaternion."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import GenericAlias
from typing import Any

from ._convert import Array, ndim
from ._native import build, located
from ._tensor import tensor, vector


class quaternion:
    """`w + xi + yj + zk`, from four scalars or from one iterable of them. `@` is the Hamilton product."""

    __slots__ = ("_parts",)
    # NumPy's scalars then leave their operators to ours.
    __array_ufunc__ = None

    shape = (4,)

    def __init__(self, w: Array = 1.0, x: Array = 0.0, y: Array = 0.0, z: Array = 0.0) -> None:
        is_scalar = not hasattr(w, "__iter__") or getattr(w, "shape", None) == ()
        self._parts = vector((w, x, y, z) if is_scalar else w)
        if self._parts.shape != self.shape:
            raise ValueError(located(f"a quaternion has four parts, not {len(self._parts)}"))

    @classmethod
    def identity(cls) -> quaternion:
        """No rotation."""
        return cls()

    @classmethod
    def from_euler(cls, roll: Array, pitch: Array, yaw: Array) -> quaternion:
        """The rotation `Rz(yaw) Ry(pitch) Rx(roll)`, for angles in radians."""
        return cls(build("quaternion_from_euler", [roll, pitch, yaw]))

    @classmethod
    def from_axis_angle(cls, axis: Array, angle: Array) -> quaternion:
        """The right-handed rotation about an axis of any length, by an angle in radians."""
        return cls(build("quaternion_from_axis_angle", [axis, angle]))

    @classmethod
    def from_rotation_vector(cls, rotation: Array) -> quaternion:
        """The rotation about a vector, by its length in radians. Its derivatives are right at zero too."""
        return cls(build("rotation.from_vector", [rotation])[0])

    @classmethod
    def from_matrix(cls, matrix: Array) -> quaternion:
        """The quaternion of a 3 by 3 rotation matrix."""
        return cls(build("rotation.from_matrix", [matrix])[0])

    def to_rotation_vector(self) -> vector:
        """The axis times the angle, which is at most pi. Its derivatives are right at no rotation too."""
        return vector(build("rotation.to_vector", [self._parts])[0])

    def _as_array(self) -> vector:
        return self._parts

    @property
    def values(self) -> tuple[Array, ...]:
        """`(w, x, y, z)`."""
        return self._parts.values

    @property
    def w(self) -> Array:
        """The real part."""
        return self._parts[0]

    @property
    def x(self) -> Array:
        """The part along i."""
        return self._parts[1]

    @property
    def y(self) -> Array:
        """The part along j."""
        return self._parts[2]

    @property
    def z(self) -> Array:
        """The part along k."""
        return self._parts[3]

    def norm(self) -> Array:
        """The length of its four parts as a vector."""
        return self._parts.magnitude()

    def conjugate(self) -> quaternion:
        """The quaternion with its vector part negated."""
        return quaternion(build("quaternion_conjugate", [self._parts]))

    def inverse(self) -> quaternion:
        """The inverse; the identity for zero."""
        return quaternion(build("quaternion_inverse", [self._parts]))

    def normalize(self) -> quaternion:
        """The quaternion of norm one for the same rotation; the identity for zero."""
        return quaternion(build("quaternion_normalize", [self._parts]))

    def map(self, func: Callable[[Array], Array]) -> quaternion:
        """The quaternion of the function's result for each part."""
        return quaternion(self._parts.map(func))

    def rotate_vector(self, vec: Array) -> vector:
        """The vector, rotated."""
        return vector(build("quaternion_rotate", [self._parts, vec]))

    def toRotationMatrix(self) -> tensor:
        """The homogeneous 4 by 4 matrix of a quaternion of norm one."""
        return tensor(build("quaternion_to_matrix", [self._parts], True))

    def toEulerAngles(self) -> vector:
        """`[roll, pitch, yaw]` of a quaternion of norm one."""
        return vector(build("quaternion_to_euler", [self._parts]))

    def toAxisAngle(self) -> tuple[vector, Array]:
        """The unit axis and the angle. With no rotation, they are `[1, 0, 0]` and 0."""
        axis, angle = build("quaternion_to_axis_angle", [self._parts])
        return vector(axis), angle

    def _term(self, other: Array) -> Array:
        return other._parts if isinstance(other, quaternion) else self._factor(other)

    def _factor(self, other: Array) -> Array:
        if ndim(other):
            raise TypeError(located("this takes a scalar; the product of two quaternions is `p @ q`"))
        return other

    def __add__(self, other: Array) -> quaternion:
        return quaternion(self._parts + self._term(other))

    __radd__ = __add__

    def __sub__(self, other: Array) -> quaternion:
        return quaternion(self._parts - self._term(other))

    def __rsub__(self, other: Array) -> quaternion:
        return quaternion(self._term(other) - self._parts)

    def __mul__(self, other: Array) -> quaternion:
        return quaternion(self._parts * self._factor(other))

    __rmul__ = __mul__

    def __truediv__(self, other: Array) -> quaternion:
        return quaternion(self._parts / self._factor(other))

    def __matmul__(self, other: quaternion) -> quaternion:
        return quaternion(build("quaternion_product", [self._parts, other]))

    def __neg__(self) -> quaternion:
        return quaternion(-self._parts)

    def __abs__(self) -> Array:
        return self.norm()

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, quaternion):
            return NotImplemented
        return self is other or (self._parts == other._parts).all()

    def __ne__(self, other: object) -> Any:
        if not isinstance(other, quaternion):
            return NotImplemented
        return self is not other and (self._parts != other._parts).any()

    def __class_getitem__(cls, item: Any) -> GenericAlias:
        return GenericAlias(cls, item)

    def __len__(self) -> int:
        return 4

    def __iter__(self) -> Iterator[Array]:
        return iter(self.values)

    def __getitem__(self, key: Any) -> Array:
        return self._parts[key]

    def __repr__(self) -> str:
        return "quaternion(w={!r}, x={!r}, y={!r}, z={!r})".format(*self.values)
