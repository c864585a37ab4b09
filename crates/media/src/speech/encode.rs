//! Writes sound as Ogg/Opus (RFC 7845), which is what a voice note is on every platform, or as WAV.

use std::error::Error;

use ogg::{PacketWriteEndInfo, PacketWriter};
use ropus::{Application, Bitrate, Channels, Encoder};

use super::Sound;

/// Ogg counts Opus' samples at this rate, whatever their own.
const CLOCK: u32 = 48_000;
const PACKETS_A_SECOND: usize = 50;
const BITS_A_SECOND: u32 = 32_000;
const STREAM: u32 = 1;

impl Sound {
    pub(super) fn to_opus(&self) -> Result<Vec<u8>, Box<dyn Error>> {
        let builder = Encoder::builder(self.rate, Channels::Mono, Application::Audio);
        let mut encoder = builder.bitrate(Bitrate::Bits(BITS_A_SECOND)).complexity(5).build()?;
        let (delay, ticks) = (encoder.lookahead() as usize, (CLOCK / self.rate) as usize);
        let skip = u16::try_from(delay * ticks)?.to_le_bytes();
        let mut ogg = PacketWriter::new(Vec::new());
        // Version 1 and one channel; then no gain and no map of channels.
        let head = [&b"OpusHead\x01\x01"[..], &skip, &self.rate.to_le_bytes(), &[0; 3]].concat();
        ogg.write_packet(head, STREAM, PacketWriteEndInfo::EndPage, 0)?;
        let tags = b"OpusTags\x07\0\0\0Talaria\0\0\0\0".to_vec();
        ogg.write_packet(tags, STREAM, PacketWriteEndInfo::EndPage, 0)?;

        let (size, length) = (self.rate as usize / PACKETS_A_SECOND, self.samples.len() + delay);
        let (mut samples, count) = (self.pcm().collect::<Vec<_>>(), length.div_ceil(size));
        samples.resize(count * size, 0);
        let mut packet = [0; 1500];
        for (number, frame) in (1..).zip(samples.chunks(size)) {
            let bytes = encoder.encode(frame, &mut packet)?;
            let end = match number % PACKETS_A_SECOND {
                _ if number == count => PacketWriteEndInfo::EndStream,
                0 => PacketWriteEndInfo::EndPage,
                _ => PacketWriteEndInfo::NormalPacket,
            };
            let position = (number * size).min(length) * ticks;
            ogg.write_packet(packet[..bytes].to_vec(), STREAM, end, position as u64)?;
        }
        Ok(ogg.into_inner())
    }

    pub(super) fn to_wav(&self) -> Result<Vec<u8>, Box<dyn Error>> {
        let size = u32::try_from(self.samples.len() * 2)?;
        // PCM in one channel; then two bytes a frame, of 16 bits.
        let mut wav = [
            &b"RIFF"[..],
            &(size + 36).to_le_bytes(),
            b"WAVEfmt \x10\0\0\0\x01\0\x01\0",
            &self.rate.to_le_bytes(),
            &(self.rate * 2).to_le_bytes(),
            b"\x02\0\x10\0data",
            &size.to_le_bytes(),
        ]
        .concat();
        wav.extend(self.pcm().flat_map(i16::to_le_bytes));
        Ok(wav)
    }

    fn pcm(&self) -> impl Iterator<Item = i16> {
        self.samples.iter().map(|sample| (sample * f32::from(i16::MAX)) as i16)
    }
}
