//! Tells by loudness alone whether anything is said, and where a recording can be cut.

use super::RATE;

/// 20 ms.
const FRAME: usize = RATE / 50;
/// About 58 dB below full scale.
const FAINTEST: f32 = 0.0012;
/// How far above the background a voice rises, and for how many frames at least.
const RISE: f32 = 1.5;
const SHORTEST: usize = 5;
/// The frames of a pause: longer than the gap within a word.
const PAUSE: usize = 10;

fn loudness(samples: &[f32]) -> Vec<f32> {
    let of_frame = |frame: &[f32]| {
        // Differences, so that rumble and a constant offset count for little.
        let energy: f32 = frame.windows(2).map(|pair| (pair[1] - 0.9 * pair[0]).powi(2)).sum();
        (energy / FRAME as f32).sqrt() * 3.0
    };
    samples.chunks_exact(FRAME).map(of_frame).collect()
}

/// False for silence, a hum, a hiss or a click. A voice rises and falls.
pub fn has_voice(samples: &[f32]) -> bool {
    let mut frames = loudness(samples);
    frames.sort_by(f32::total_cmp);
    let background = frames.get(frames.len() / 10).copied().unwrap_or_default();
    frames.iter().filter(|level| **level > FAINTEST.max(background * RISE)).count() >= SHORTEST
}

/// The middle of the quietest moment from `earliest` to `latest`.
pub fn quietest(samples: &[f32], earliest: usize, latest: usize) -> usize {
    let frames = loudness(&samples[earliest..latest]);
    let pauses = frames.windows(PAUSE).map(|pause| pause.iter().sum::<f32>()).enumerate();
    let found = pauses.min_by(|(_, one), (_, other)| one.total_cmp(other));
    found.map_or(latest, |(at, _)| earliest + (at + PAUSE / 2) * FRAME)
}
