//! A weight and a bias, as the encoders' layers have them.

use anyhow::Result;
use candle_core::Tensor;

use crate::product::times;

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
