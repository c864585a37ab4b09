//! Matrix products of 32-bit floats, on every core.
//!
//! candle's `matmul` runs the same kernels, but it reads `/proc/cpuinfo` on each call and keeps a
//! product with one row on one core, and a reply makes hundreds of those for each token.

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor, bail};
use gemm::Parallelism;
use rayon::prelude::*;

/// The share of a one-row product that a core takes at a time. Up to 256, gemm uses a slower kernel.
const COLUMNS: usize = 288;

/// (batch, rows, depth) times (batch, depth, columns). Either may be a view with any strides.
pub fn product(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    left.apply_op2_no_bwd(right, &Product)
}

/// The product of two matrices.
pub fn times(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    product(&left.unsqueeze(0)?, &right.unsqueeze(0)?)?.squeeze(0)
}

struct Product;

impl CustomOp2 for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn cpu_fwd(
        &self,
        left: &CpuStorage,
        left_layout: &Layout,
        right: &CpuStorage,
        right_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (batch, rows, depth) = left_layout.shape().dims3()?;
        let (right_batch, right_depth, columns) = right_layout.shape().dims3()?;
        if (batch, depth) != (right_batch, right_depth) || [batch, rows, depth, columns].contains(&0) {
            bail!("cannot multiply {:?} by {:?}", left_layout.shape(), right_layout.shape());
        }
        let (left, right) = (left.as_slice::<f32>()?, right.as_slice::<f32>()?);
        let mut output = vec![0.0; batch * rows * columns];
        let share = if rows == 1 { COLUMNS } else { rows * columns };
        output.par_chunks_mut(rows * columns).enumerate().for_each(|(index, output)| {
            output.par_chunks_mut(share).enumerate().for_each(|(part, output)| {
                let left = Matrix::of(left, left_layout, index, 0, (rows, depth));
                let right =
                    Matrix::of(right, right_layout, index, part * COLUMNS, (depth, output.len() / rows));
                multiply(output, &left, &right);
            });
        });
        Ok((CpuStorage::F32(output), (batch, rows, columns).into()))
    }
}

/// Invariant: `values` holds every element that the sizes and strides reach.
struct Matrix<'a> {
    values: &'a [f32],
    rows: usize,
    columns: usize,
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    fn of(
        storage: &'a [f32],
        layout: &Layout,
        index: usize,
        first_column: usize,
        (rows, columns): (usize, usize),
    ) -> Self {
        let [batch_stride, row_stride, column_stride] = [0, 1, 2].map(|axis| layout.stride()[axis]);
        let first = layout.start_offset() + index * batch_stride + first_column * column_stride;
        let last = first + (rows - 1) * row_stride + (columns - 1) * column_stride;
        Self { values: &storage[first..=last], rows, columns, row_stride, column_stride }
    }
}

#[allow(unsafe_code)]
fn multiply(output: &mut [f32], left: &Matrix<'_>, right: &Matrix<'_>) {
    assert!(left.columns == right.rows && output.len() == left.rows * right.columns);
    // SAFETY: each input holds all that its sizes and strides reach, and the assertion shows that the
    // sizes agree and that `output`, which is borrowed exclusively, has room for the result.
    unsafe {
        gemm::gemm(
            left.rows,
            right.columns,
            left.columns,
            output.as_mut_ptr(),
            1,
            right.columns as isize,
            false,
            left.values.as_ptr(),
            left.column_stride as isize,
            left.row_stride as isize,
            right.values.as_ptr(),
            right.column_stride as isize,
            right.row_stride as isize,
            0.0,
            1.0,
            false,
            false,
            false,
            Parallelism::Rayon(0),
        );
    }
}
