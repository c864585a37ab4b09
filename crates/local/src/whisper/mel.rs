//! The log-mel spectrogram that Whisper was trained on. The Fourier transform is a matrix product.

use std::f64::consts::TAU;

use anyhow::Result;
use candle_core::{Device, Tensor};

use super::RATE;
use crate::product::times;

/// The network always hears this many samples: 30 seconds.
pub const WINDOW: usize = 30 * RATE;
const FRAME: usize = 400;
const HOP: usize = 160;
const BINS: usize = FRAME / 2 + 1;

pub struct Mel {
    /// (FRAME, 2 × BINS): cosines and then sines, under a Hann window.
    fourier: Tensor,
    /// (BINS, bands).
    filters: Tensor,
}

impl Mel {
    pub fn new(bands: usize) -> Result<Self> {
        let fourier = matrix(FRAME, 2 * BINS, |at, column| {
            let turn = TAU * at as f64 / FRAME as f64;
            let angle = turn * (column % BINS) as f64;
            (0.5 - 0.5 * turn.cos()) * if column < BINS { angle.cos() } else { angle.sin() }
        })?;
        // Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
        let step = 6.4f64.ln() / 27.0;
        let top = 15.0 + (RATE as f64 / 2000.0).ln() / step;
        let edge = |index: usize| match top * index as f64 / (bands + 1) as f64 {
            mel if mel < 15.0 => mel * 200.0 / 3.0,
            mel => 1000.0 * (step * (mel - 15.0)).exp(),
        };
        let filters = matrix(BINS, bands, |bin, band| {
            let (hertz, [low, peak, high]) =
                ((bin * RATE) as f64 / FRAME as f64, [band, band + 1, band + 2].map(edge));
            let share = ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak));
            share.max(0.0) * 2.0 / (high - low)
        })?;
        Ok(Self { fourier, filters })
    }

    /// (frames, bands) for at most [`WINDOW`] samples, with silence after them.
    pub fn of(&self, samples: &[f32]) -> Result<Tensor> {
        let mirrored = (1..=FRAME / 2).rev().map(|at| samples.get(at).copied().unwrap_or_default());
        let mut padded: Vec<f32> = mirrored.collect();
        padded.extend_from_slice(samples);
        padded.resize(WINDOW + FRAME, 0.0);
        let frames: Vec<&[f32]> = padded.windows(FRAME).step_by(HOP).take(WINDOW / HOP).collect();
        let frames = Tensor::from_vec(frames.concat(), (WINDOW / HOP, FRAME), &Device::Cpu)?;
        let squares = times(&frames, &self.fourier)?.sqr()?;
        let power = (squares.narrow(1, 0, BINS)? + squares.narrow(1, BINS, BINS)?)?;
        let levels = (times(&power, &self.filters)?.maximum(1e-10f32)?.log()? / 10f64.ln())?;
        let loudest = levels.flatten_all()?.max(0)?.to_scalar::<f32>()?;
        Ok(levels.maximum(loudest - 8.0)?.affine(0.25, 1.0)?)
    }
}

fn matrix(rows: usize, columns: usize, cell: impl Fn(usize, usize) -> f64) -> Result<Tensor> {
    let cells: Vec<f32> = (0..rows * columns).map(|at| cell(at / columns, at % columns) as f32).collect();
    Ok(Tensor::from_vec(cells, (rows, columns), &Device::Cpu)?)
}
