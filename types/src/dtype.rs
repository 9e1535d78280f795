//! The thirteen element types, and one value of any of them.

use std::fmt;

use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};

/// A family of element types, in the order in which they promote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Category {
    Bool,
    Unsigned,
    Signed,
    Float,
    Complex,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $bytes:literal $category:ident,)*) => {
        /// An element type, named as in NumPy. Stored formats hold its position in [`DType::ALL`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum DType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] #[serde(rename = $name)] $variant,)*
        }

        impl DType {
            /// Every type, narrowest first.
            pub const ALL: [DType; 13] = [$(DType::$variant,)*];

            /// NumPy's name for the type.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The size of one element.
            pub const fn bytes(self) -> u32 {
                match self { $(DType::$variant => $bytes,)* }
            }

            /// The family that the type belongs to.
            pub const fn category(self) -> Category {
                match self { $(DType::$variant => Category::$category,)* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1 Bool,
    I8 "int8" 1 Signed,
    U8 "uint8" 1 Unsigned,
    I16 "int16" 2 Signed,
    U16 "uint16" 2 Unsigned,
    I32 "int32" 4 Signed,
    U32 "uint32" 4 Unsigned,
    I64 "int64" 8 Signed,
    U64 "uint64" 8 Unsigned,
    F32 "float32" 4 Float,
    F64 "float64" 8 Float,
    C64 "complex64" 8 Complex,
    C128 "complex128" 16 Complex,
}

impl DType {
    /// The type that NumPy calls `name`.
    pub fn from_name(name: &str) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| dtype.name() == name)
    }

    /// Whether the type is a signed or unsigned integer.
    pub const fn is_integer(self) -> bool {
        matches!(self.category(), Category::Signed | Category::Unsigned)
    }

    /// Whether the type is a real or complex float.
    pub const fn is_inexact(self) -> bool {
        matches!(self.category(), Category::Float | Category::Complex)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A Rust type that stands for a [`DType`].
pub trait Element:
    bytemuck::NoUninit + bytemuck::CheckedBitPattern + PartialEq + fmt::Debug + Send + Sync
{
    /// The type that it stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => { $(impl Element for $rust { const DTYPE: DType = DType::$dtype; })* };
}

elements!(bool => Bool, i8 => I8, u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32, i64 => I64,
    u64 => U64, f32 => F32, f64 => F64, Complex32 => C64, Complex64 => C128);

/// One value of any type. Two are equal when their bits are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(DType, u128)", into = "(DType, u128)")]
pub struct Scalar {
    dtype: DType,
    bytes: [u8; 16],
}

impl Scalar {
    /// The value whose little-endian bytes start `bytes`.
    ///
    /// # Panics
    /// If `bytes` is shorter than one element.
    pub fn from_bytes(dtype: DType, bytes: &[u8]) -> Scalar {
        let mut scalar = Scalar::zero(dtype);
        let size = dtype.bytes() as usize;
        scalar.bytes[..size].copy_from_slice(&bytes[..size]);
        scalar
    }

    /// Zero, or false.
    pub const fn zero(dtype: DType) -> Scalar {
        Scalar { dtype, bytes: [0; 16] }
    }

    /// The value's type.
    pub const fn dtype(&self) -> DType {
        self.dtype
    }

    /// The value's little-endian bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.dtype.bytes() as usize]
    }

    /// The value's bytes as one little-endian number.
    #[inline]
    pub const fn bits(&self) -> u128 {
        u128::from_le_bytes(self.bytes)
    }

    /// The value, if it is a `T`.
    pub fn get<T: Element>(&self) -> Option<T> {
        (self.dtype == T::DTYPE).then(|| bytemuck::checked::try_pod_read_unaligned(self.bytes()).ok())?
    }
}

impl From<(DType, u128)> for Scalar {
    fn from((dtype, bits): (DType, u128)) -> Scalar {
        Scalar::from_bytes(dtype, &bits.to_le_bytes())
    }
}

impl From<Scalar> for (DType, u128) {
    fn from(scalar: Scalar) -> (DType, u128) {
        (scalar.dtype, scalar.bits())
    }
}

impl<T: Element> From<T> for Scalar {
    fn from(value: T) -> Scalar {
        Scalar::from_bytes(T::DTYPE, bytemuck::bytes_of(&value))
    }
}
