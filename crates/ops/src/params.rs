//! Parameters are one flat buffer with named ranges. Gradients and moments share its layout.

use std::ops::Range;

use crate::{Linear, Norm};

/// A row-major matrix inside the flat buffer. A vector is a matrix of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    /// The position of its [`Tensor`] in [`ParamLayout::tensors`].
    pub index: usize,
    /// Where it starts in the flat buffer: a multiple of [`ParamLayout::ALIGN`].
    pub offset: usize,
    /// Its number of rows.
    pub rows: usize,
    /// Its number of columns.
    pub cols: usize,
}

impl Matrix {
    /// Its elements' place in the flat buffer.
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.rows * self.cols
    }
}

/// How a tensor is used, which decides whether it is packed and whether it decays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An operand of matrix products: packed, and decayed.
    Product,
    /// A table that is only looked up: decayed.
    Lookup,
    /// A bias or a gain: neither.
    Vector,
}

/// A named range of the flat buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// Its name in checkpoints.
    pub name: String,
    /// Its place and shape.
    pub matrix: Matrix,
    /// How it is used.
    pub role: Role,
}

impl Tensor {
    /// Whether AdamW's weight decay applies to it.
    pub fn decays(&self) -> bool {
        self.role != Role::Vector
    }
}

/// The tensors of a flat buffer, in order. The gaps that align them always hold zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ParamLayout {
    tensors: Vec<Tensor>,
    len: usize,
}

impl ParamLayout {
    /// Every tensor starts at a multiple of this many elements.
    pub const ALIGN: usize = 16;

    /// Appends a tensor.
    pub fn push(&mut self, name: impl Into<String>, role: Role, rows: usize, cols: usize) -> Matrix {
        let matrix = Matrix { index: self.tensors.len(), offset: self.len, rows, cols };
        self.len = matrix.range().end.next_multiple_of(Self::ALIGN);
        self.tensors.push(Tensor { name: name.into(), matrix, role });
        matrix
    }

    /// Appends an affine layer's `NAME.weight` and `NAME.bias`.
    pub fn push_linear(&mut self, name: &str, inputs: usize, outputs: usize) -> Linear {
        Linear {
            weight: self.push(format!("{name}.weight"), Role::Product, outputs, inputs),
            bias: self.push(format!("{name}.bias"), Role::Vector, 1, outputs),
        }
    }

    /// Appends a LayerNorm's `NAME.weight` and `NAME.bias`.
    pub fn push_norm(&mut self, name: &str, width: usize) -> Norm {
        Norm {
            gain: self.push(format!("{name}.weight"), Role::Vector, 1, width),
            bias: self.push(format!("{name}.bias"), Role::Vector, 1, width),
        }
    }

    /// The tensors, by rising offset.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The flat buffer's length, gaps included.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no parameters.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}
