//! A weight and a bias, as the encoders' layers have them.

use anyhow::Result;
use candle_core::Tensor;

use crate::product::product;

/// The parameters of a linear map or of a norm.
pub struct Pair {
    pub weight: Tensor,
    pub bias: Tensor,
}

impl Pair {
    pub fn map(&self, rows: &Tensor) -> Result<Tensor> {
        Ok(times(rows, &self.weight.t()?)?.broadcast_add(&self.bias)?)
    }
}

/// The product of two matrices.
pub fn times(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    Ok(product(&left.unsqueeze(0)?, &right.unsqueeze(0)?)?.squeeze(0)?)
}
