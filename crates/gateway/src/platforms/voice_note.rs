//! Tells whether a file can be sent as a voice note, and what platforms want to know of one.

use std::io::Cursor;
use std::time::Duration;

/// Ogg counts Opus' samples at this rate.
const CLOCK: u64 = 48_000;
const BARS: usize = 100;
pub const TRANSCRIBED: &str = "[Transcribed from a voice message, so some words may be misheard.]";

pub struct VoiceNote {
    pub length: Duration,
    /// For the bars that clients draw, from 0 to 255. They are the sizes of the packets, which rise and
    /// fall with the speech and need no decoder.
    pub waveform: Vec<u8>,
}

impl VoiceNote {
    /// `None` unless it is Ogg/Opus, with one channel as speech has and music has not.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let mut packets = bytes.starts_with(b"OggS").then(|| ogg::PacketReader::new(Cursor::new(bytes)))?;
        let head = packets.read_packet().ok()??.data;
        let [_version, 1, low, high, ..] = *head.strip_prefix(b"OpusHead")? else { return None };
        let _tags = packets.read_packet().ok()??;
        let (mut sizes, mut end) = (Vec::new(), 0);
        while let Some(packet) = packets.read_packet().ok()? {
            sizes.push(packet.data.len());
            end = packet.absgp_page();
        }
        let samples = end.checked_sub(u16::from_le_bytes([low, high]).into())?;
        let mean = |bar: &[usize]| bar.iter().sum::<usize>() / bar.len();
        let bars: Vec<usize> = sizes.chunks(sizes.len().div_ceil(BARS).max(1)).map(mean).collect();
        let (least, most) = (*bars.iter().min()?, *bars.iter().max()?);
        Some(Self {
            length: Duration::from_millis(samples / (CLOCK / 1000)),
            waveform: bars.iter().map(|bar| ((bar - least) * 255 / (most - least).max(1)) as u8).collect(),
        })
    }
}

/// What the platform itself has heard in a voice message, marked so that it is no command or approval.
pub fn transcribed(words: &str) -> String {
    format!("{TRANSCRIBED}\n{words}")
}
