//! Reads AWS's binary event stream, however its bytes are cut.
//!
//! A frame is its length, the length of its headers, a checksum of those two, the headers, a payload,
//! and a checksum of all before. No length is believed before its checksum, or above [`MAX_FRAME`].

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const MAX_FRAME: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Frames {
    bytes: Vec<u8>,
    /// How many of them have been given out.
    taken: usize,
}

pub(super) struct Frame<'a> {
    /// Only those whose value is text.
    headers: Vec<(&'a [u8], &'a [u8])>,
    pub payload: &'a [u8],
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    /// The next frame if all of it has come, or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<Frame<'_>>, &'static str> {
        let rest = &self.bytes[self.taken..];
        let Some(prelude) = rest.get(..PRELUDE) else { return Ok(None) };
        let lengths = checked(prelude).ok_or("a frame's length fails its checksum")?;
        let (total, headers) = (number(&lengths[..4]), number(&lengths[4..]));
        if total > MAX_FRAME {
            return Err("a frame is longer than 16 MiB");
        } else if total.checked_sub(PRELUDE + CHECKSUM).is_none_or(|room| room < headers) {
            return Err("a frame is shorter than its headers");
        }
        let Some(frame) = rest.get(..total) else { return Ok(None) };
        let (headers, payload) =
            checked(frame).ok_or("a frame fails its checksum")?[PRELUDE..].split_at(headers);
        self.taken += total;
        Ok(Some(Frame { headers: text_headers(headers).ok_or("a frame's headers are malformed")?, payload }))
    }
}

impl<'a> Frame<'a> {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &'a str {
        let found = self.headers.iter().find(|(known, _)| *known == name.as_bytes());
        found.and_then(|(_, value)| str::from_utf8(value).ok()).unwrap_or_default()
    }
}

/// `bytes` without the checksum at their end, if it is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, checksum) = bytes.split_last_chunk::<CHECKSUM>()?;
    (crc32fast::hash(covered) == u32::from_be_bytes(*checksum)).then_some(covered)
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

fn text_headers(mut bytes: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    const TEXT: usize = 7;
    let mut headers = Vec::new();
    while !bytes.is_empty() {
        let mut take = |count| bytes.split_off(..count);
        let length = number(take(1)?);
        let (name, kind) = (take(length)?, number(take(1)?));
        let length = match kind {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | TEXT => number(take(2)?),
            9 => 16,
            _ => return None,
        };
        let value = take(length)?;
        if kind == TEXT {
            headers.push((name, value));
        }
    }
    Some(headers)
}

#[cfg(test)]
mod tests {
    use talaria_testkit::bedrock::{frame, text_header};

    use super::*;

    type Seen = Vec<(String, Vec<u8>)>;

    fn noise(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
        (0..length).map(|_| random.u8(..)).collect()
    }

    /// Some frames, each with headers of every other type before the one that names it.
    fn sample(random: &mut fastrand::Rng) -> (Vec<u8>, Seen) {
        let (mut bytes, mut sent) = (Vec::new(), Vec::new());
        for n in 0..random.usize(1..6) {
            let mut kinds = [(0, 0), (1, 0), (2, 1), (3, 2), (4, 4), (5, 8), (8, 8), (9, 16)];
            random.shuffle(&mut kinds);
            let mut headers = vec![1, b'b', 6, 0, 2, 0xff, 0xfe];
            for (kind, length) in kinds {
                headers.extend([1, b'x', kind].into_iter().chain(noise(random, length)));
            }
            let (name, length) = (format!("事件{n}"), random.usize(..200));
            headers.extend(text_header(":event-type", &name));
            let payload = noise(random, length);
            bytes.extend(frame(&headers, &payload));
            sent.push((name, payload));
        }
        (bytes, sent)
    }

    fn read(mut bytes: &[u8], random: &mut fastrand::Rng) -> (Seen, Option<&'static str>) {
        let (mut frames, mut seen) = (Frames::default(), Vec::new());
        while let Some(piece) = bytes.split_off(..random.usize(1..300).min(bytes.len().max(1))) {
            frames.push(piece);
            loop {
                match frames.next() {
                    Ok(Some(frame)) => seen.push((frame.header(":event-type").into(), frame.payload.into())),
                    Ok(None) => break,
                    Err(problem) => return (seen, Some(problem)),
                }
            }
        }
        (seen, None)
    }

    #[test]
    fn any_cutting_gives_the_same_frames_and_any_flipped_bit_is_noticed() {
        for seed in 0..2000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (mut bytes, sent) = sample(random);
            assert_eq!(read(&bytes, random), (sent.clone(), None), "seed {seed}");

            let at = random.usize(..bytes.len());
            let (before, problem) = read(&bytes[..at], random);
            assert!(problem.is_none() && sent.starts_with(&before) && before != sent, "seed {seed}");

            bytes[at] ^= 1 << random.u8(..8);
            let (seen, problem) = read(&bytes, random);
            assert!(seen == before && problem.is_some(), "seed {seed}");
        }
    }

    #[test]
    fn right_checksums_do_not_excuse_wrong_contents() {
        let random = &mut fastrand::Rng::with_seed(1);
        for (total, headers, problem) in [
            (u32::MAX, 0, "a frame is longer than 16 MiB"),
            (15, 0, "a frame is shorter than its headers"),
            (20, u32::MAX, "a frame is shorter than its headers"),
        ] {
            let mut prelude = [total, headers].map(u32::to_be_bytes).concat();
            prelude.extend(crc32fast::hash(&prelude).to_be_bytes());
            assert_eq!(read(&prelude, random), (Vec::new(), Some(problem)));
        }
        let header = text_header(":event-type", "name");
        for cut in 1..header.len() {
            assert_eq!(read(&frame(&header[..cut], b""), random).1, Some("a frame's headers are malformed"));
        }
    }
}
