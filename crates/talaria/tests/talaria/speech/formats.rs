//! The formats that voice messages come in. Each file in `sounds/` is one second of 440 Hz, made with
//! `ffmpeg -f lavfi -i sine=440:d=1`.

use talaria_media::speech::decode;

use super::{opus, spoken, through};

const TONES: [(&str, &[u8]); 7] = [
    ("AAC in MP4", include_bytes!("sounds/tone.m4a")),
    ("AAC", include_bytes!("sounds/tone.aac")),
    ("Opus in WebM", include_bytes!("sounds/tone.webm")),
    ("Opus in stereo", include_bytes!("sounds/tone.opus")),
    ("Vorbis", include_bytes!("sounds/tone.ogg")),
    ("MP3", MP3),
    ("FLAC", include_bytes!("sounds/tone.flac")),
];
pub const MP3: &[u8] = include_bytes!("sounds/tone.mp3");

#[test]
fn each_format_gives_the_same_tone() {
    for (format, bytes) in TONES {
        let sound = decode(bytes.to_vec(), 16_000).unwrap_or_else(|cause| panic!("{format}: {cause}"));
        assert!((0.95..1.25).contains(&sound.seconds()), "{format}: {}", sound.seconds());
        let rises = sound.samples[4000..12_000].windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0);
        assert!((218..=222).contains(&rises.count()), "{format}");
    }
}

#[test]
fn opus_is_decoded_as_libopus_does() {
    let file = opus(&spoken("en-us", "One, two, three."));
    let theirs = through("opusdec", &["--force-wav", "--no-dither", "--rate", "48000", "in", "out"], &file);
    let [ours, theirs] = [file, theirs].map(|bytes| decode(bytes, 48_000).unwrap().samples);
    // `opusdec` leaves out the encoder's delay.
    let error: f32 = ours[312..].iter().zip(&theirs).map(|(one, other)| (one - other).powi(2)).sum();
    assert!(error * 1000.0 < theirs.iter().map(|sample| sample * sample).sum(), "{error}");
}

#[test]
fn a_damaged_file_gives_an_error_or_a_part_of_its_sound() {
    let mut random = fastrand::Rng::with_seed(11);
    for (format, whole) in TONES.iter().flat_map(|tone| [tone; 6]) {
        let mut bytes = whole.to_vec();
        (0..4).for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
        bytes.truncate(random.usize(..whole.len() * 2));
        if let Ok(sound) = decode(bytes, 16_000) {
            assert!(
                sound.seconds() < 10.0 && sound.samples.iter().all(|sample| sample.is_finite()),
                "{format}"
            );
        }
    }
}
