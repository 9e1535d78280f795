//! Arrays of known numbers: constants, initial contents and results.

mod print;

use std::sync::Arc;

pub use print::ShapeText;
use roneo_types::{Complex32, Complex64, DType, Element, Scalar};

use crate::graph::Shape;
use crate::{Error, Result};

/// An immutable array of numbers, or one number. It prints as NumPy's arrays do, and clones cheaply.
///
/// Two are equal when their types, shapes and bits are.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    dtype: DType,
    shape: Shape,
    bytes: Arc<[u8]>,
}

impl Tensor {
    /// The array with these row-major elements.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many.
    pub fn new<T: Element>(elements: &[T], shape: &[usize]) -> Result<Tensor> {
        Tensor::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements))
    }

    /// The array with these row-major, little-endian bytes. Any byte but zero is a true bool.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: impl Into<Arc<[u8]>>) -> Result<Tensor> {
        let (mut bytes, width) = (bytes.into(), dtype.bytes() as usize);
        if shape.iter().try_fold(width, |total, length| total.checked_mul(*length)) != Some(bytes.len()) {
            let (count, shape) = (bytes.len() / width, ShapeText(shape));
            return Err(Error::Shape(format!("{count} elements do not make an array of shape {shape}")));
        }
        if dtype == DType::Bool && bytes.iter().any(|byte| *byte > 1) {
            bytes = bytes.iter().map(|byte| u8::from(*byte != 0)).collect();
        }
        Ok(Tensor { dtype, shape: shape.into(), bytes })
    }

    /// Like [`Tensor::from_bytes`], for bytes that may be too many to copy.
    ///
    /// # Errors
    /// Also if there is no memory for the copy.
    pub fn copied_from(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Tensor> {
        check_room(bytes.len())?;
        Tensor::from_bytes(dtype, shape, bytes)
    }

    /// The array of `element(0)`, `element(1)`, ..., each of which must be a `dtype`.
    pub fn generate(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(usize) -> Result<Scalar>,
    ) -> Result<Tensor> {
        Tensor::written(dtype, shape, |bytes| {
            for (position, place) in bytes.chunks_exact_mut(dtype.bytes() as usize).enumerate() {
                place.copy_from_slice(element(position)?.bytes());
            }
            Ok(())
        })
    }

    /// The array that `write` makes of zeros.
    pub fn written(
        dtype: DType,
        shape: &[usize],
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let mut bytes = zeroed(shape.iter().product::<usize>() * dtype.bytes() as usize)?;
        write(Arc::make_mut(&mut bytes))?;
        Tensor::from_bytes(dtype, shape, bytes)
    }

    /// The element that all are, bit for bit, if there are any.
    pub fn uniform(&self) -> Option<Scalar> {
        let later = self.bytes.get(self.dtype.bytes() as usize..)?;
        self.bytes.starts_with(later).then(|| self.element(0))
    }

    /// The same elements in another shape.
    ///
    /// # Errors
    /// If the shape holds more or fewer.
    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_bytes(self.dtype, shape, self.bytes.clone())
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How many elements there are.
    pub fn size(&self) -> usize {
        self.bytes.len() / self.dtype.bytes() as usize
    }

    /// The elements' row-major, little-endian bytes.
    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }

    /// The element at a row-major position.
    ///
    /// # Panics
    /// If there is none.
    pub fn element(&self, position: usize) -> Scalar {
        Scalar::from_bytes(self.dtype, &self.bytes[position * self.dtype.bytes() as usize..])
    }

    /// The elements, row-major.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.size()).map(|position| self.element(position))
    }

    /// The elements, row-major, if they are `T`s.
    pub fn to_vec<T: Element>(&self) -> Option<Vec<T>> {
        (self.dtype == T::DTYPE).then(|| self.elements().map(|element| element.get()).collect())?
    }
}

/// So many zeros, or an error if there is no memory for them.
pub fn zeroed(bytes: usize) -> Result<Arc<[u8]>> {
    check_room(bytes)?;
    Ok(std::iter::repeat_n(0, bytes).collect())
}

/// Asks whether there is memory for so many bytes. Most allocations, an `Arc`'s among them, abort if there is none.
pub fn check_room(bytes: usize) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory(bytes))?;
    drop(std::hint::black_box(trial));
    Ok(())
}

impl From<Scalar> for Tensor {
    fn from(scalar: Scalar) -> Tensor {
        Tensor { dtype: scalar.dtype(), shape: Shape::new(), bytes: scalar.bytes().into() }
    }
}

impl<T: Element> From<&[T]> for Tensor {
    fn from(elements: &[T]) -> Tensor {
        let bytes = bytemuck::cast_slice(elements).into();
        Tensor { dtype: T::DTYPE, shape: Shape::from_slice(&[elements.len()]), bytes }
    }
}

impl<T: Element> From<Vec<T>> for Tensor {
    fn from(elements: Vec<T>) -> Tensor {
        elements.as_slice().into()
    }
}

macro_rules! conversions {
    ($($element:ty),*) => {$(
        impl From<$element> for Tensor {
            fn from(number: $element) -> Tensor {
                Scalar::from(number).into()
            }
        }

        impl<const N: usize> From<[$element; N]> for Tensor {
            fn from(elements: [$element; N]) -> Tensor {
                elements.as_slice().into()
            }
        }

        impl<const M: usize, const N: usize> From<[[$element; N]; M]> for Tensor {
            fn from(rows: [[$element; N]; M]) -> Tensor {
                Tensor { shape: Shape::from_slice(&[M, N]), ..rows.as_flattened().into() }
            }
        }
    )*};
}

conversions!(bool, i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, Complex32, Complex64);
