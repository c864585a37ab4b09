//! Reads a recording, whatever its name says: Opus, Vorbis, MP3, AAC, FLAC or PCM, in any usual container.

use std::io::Cursor;

use ropus::{Channels, DecodeMode};
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{
    Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType, WindowFunction,
};
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatOptions, TrackType};
use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions};
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;

const MAX_MINUTES: usize = 30;
const RATES: std::ops::RangeInclusive<u32> = 4_000..=192_000;
const UNREADABLE: &str = "it holds no sound that can be read; use Ogg, WebM, MP3, M4A, FLAC or WAV, with Opus, Vorbis or AAC inside";

/// One channel.
pub struct Sound {
    pub samples: Vec<f32>,
    pub rate: u32,
}

enum Codec {
    Opus(Box<ropus::Decoder>),
    Other(Box<dyn AudioDecoder>),
}

/// The sound in `bytes` at `rate`, which is one that Opus has: 16, 24 or 48 kHz. Of a file that breaks off
/// or is damaged in places, it is what can be read.
pub fn decode(bytes: Vec<u8>, rate: u32) -> Result<Sound, String> {
    let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), MediaSourceStreamOptions::default());
    let mut container = symphonia::default::get_probe()
        .probe(&Hint::new(), stream, FormatOptions::default(), MetadataOptions::default())
        .map_err(|_| UNREADABLE)?;
    let track = container.default_track(TrackType::Audio).ok_or(UNREADABLE)?;
    let parameters = track.codec_params.as_ref().and_then(|all| all.audio()).ok_or(UNREADABLE)?;
    let mut codec = if parameters.codec == CODEC_ID_OPUS {
        // Its decoder mixes down and resamples by itself.
        Codec::Opus(Box::new(ropus::Decoder::new(rate, Channels::Mono).map_err(|error| error.to_string())?))
    } else {
        let made =
            symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
        Codec::Other(made.map_err(|_| UNREADABLE)?)
    };
    let (id, mut sound, mut frames) = (track.id, Sound { samples: Vec::new(), rate }, Vec::new());
    while let Ok(Some(packet)) = container.next_packet() {
        if packet.track_id == id {
            codec.add(&packet, &mut frames, &mut sound);
        }
        if !RATES.contains(&sound.rate) {
            return Err(format!("its rate of {} Hz is not from 4 to 192 kHz; convert it", sound.rate));
        }
        if sound.samples.len() > MAX_MINUTES * 60 * sound.rate as usize {
            return Err(format!("it is longer than {MAX_MINUTES} minutes; send it in parts"));
        }
    }
    if sound.samples.is_empty() {
        return Err(UNREADABLE.to_owned());
    }
    sound.at(rate)
}

impl Codec {
    /// Passes over a packet that is damaged. `frames` is only room to work in.
    fn add(&mut self, packet: &Packet, frames: &mut Vec<f32>, sound: &mut Sound) {
        match self {
            Self::Opus(decoder) => {
                frames.resize(decoder.max_frame_samples_per_channel(), 0.0);
                // An empty one would be taken for lost, and filled in at the greatest length.
                if !packet.data.is_empty()
                    && let Ok(count) = decoder.decode_float(&packet.data, frames, DecodeMode::Normal)
                {
                    sound.samples.extend_from_slice(&frames[..count]);
                }
            }
            Self::Other(decoder) => {
                let Ok(decoded) = decoder.decode(packet) else { return };
                let channels = decoded.spec().channels().count().max(1);
                decoded.copy_to_vec_interleaved(frames);
                sound.rate = decoded.spec().rate();
                let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
                let level = |sample: f32| if sample.is_nan() { 0.0 } else { sample.clamp(-1.0, 1.0) };
                sound.samples.extend(frames.chunks_exact(channels).map(mean).map(level));
            }
        }
    }
}

impl Sound {
    fn at(self, rate: u32) -> Result<Self, String> {
        if self.rate == rate {
            return Ok(self);
        }
        let filter = SincInterpolationParameters::new(64, WindowFunction::Blackman2)
            .oversampling_factor(256)
            .interpolation(SincInterpolationType::Nearest);
        let (ratio, count) = (f64::from(rate) / f64::from(self.rate), self.samples.len());
        let failed = |error: &dyn std::fmt::Display| format!("cannot resample it: {error}");
        let mut resampler = Async::<f32>::new_sinc(ratio, 1.0, &filter, 1024, 1, FixedAsync::Input)
            .map_err(|error| failed(&error))?;
        let input = InterleavedSlice::new(&self.samples[..], 1, count).map_err(|error| failed(&error))?;
        let output = resampler.process_all(&input, count, None).map_err(|error| failed(&error))?;
        Ok(Self { samples: output.take_data(), rate })
    }

    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(self.rate)
    }
}
