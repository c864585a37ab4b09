//! A small mutation fuzzer: `for text in mutations(&samples) { … }`.
//!
//! Each input follows from its seed alone, and a test that fails inside the loop prints both.
//! `TALARIA_FUZZ_SEED` is the first seed, and `TALARIA_FUZZ_ROUNDS` the number of inputs.

use std::ops::Range;

use fastrand::Rng;

const ROUNDS: u64 = 300;
const MAX_BYTES: usize = 8000;

#[rustfmt::skip]
const ODD: &[&str] = &[
    "中文", "語", "，", "：", "“", "９", "\u{3000}", "😀", "👨‍👩‍👧", "🇹🇼", "\u{301}", "e\u{301}", "\u{200b}", "\u{a0}",
    // Their length changes with their case, or when they are normalised.
    "İ", "ß", "ẞ", "\u{212a}", "Ⱥ", "ŉ", "ﬃ", "ﷺ",
    "\0", "\u{feff}", "\r\n", "\r", "\n", "\n\n", "\t", " ", "    ", "\x0b", "\x1b", "\u{85}", "\u{2028}", "\u{202e}",
    "\\", "\"", "'", "`", "*", "-", "#", "%", "&", "|", ":", "=", "$", "<", ">",
];

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "-1", "255", "256", "65536", "2147483648", "4294967296", "9223372036854775807", "-9223372036854775808",
    "18446744073709551615", "99999999999999999999999999999999999999999", "1e999", "0.0000001", "NaN",
];

#[rustfmt::skip]
const PAIRS: &[(&str, &str)] = &[
    ("(", ")"), ("[", "]"), ("{", "}"), ("<", ">"), ("\"", "\""), ("[[", "]]"), ("{{", "}}"), ("${", "}"),
    ("$(", ")"), ("**", "**"), ("> ", ""), ("- ", ""),
];

/// Texts that are each one of the valid `samples`, damaged a few times.
pub fn mutations(samples: &[impl AsRef<str>]) -> Mutations {
    let first = setting("TALARIA_FUZZ_SEED").unwrap_or(0);
    Mutations {
        samples: samples.iter().map(|sample| sample.as_ref().to_owned()).collect(),
        seeds: first..first + setting("TALARIA_FUZZ_ROUNDS").unwrap_or(ROUNDS),
        latest: None,
    }
}

/// Cuts `text` between characters, as a stream might. The same text is always cut alike.
pub fn fragments(text: &str) -> Vec<&str> {
    let mut random = Rng::with_seed(text.len() as u64);
    let mean = 3 + text.len() / 40;
    text.split_inclusive(|_| random.usize(..mean) == 0).collect()
}

fn setting(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

pub struct Mutations {
    samples: Vec<String>,
    seeds: Range<u64>,
    latest: Option<(u64, String)>,
}

impl Mutations {
    /// A tenth of the rounds, for a test in which each is slow.
    pub fn fewer(mut self) -> Self {
        self.seeds.end = self.seeds.start + (self.seeds.end - self.seeds.start).div_ceil(10);
        self
    }

    fn sample(&self, random: &mut Rng) -> &str {
        &self.samples[random.usize(..self.samples.len())]
    }

    fn mutate(&self, text: &mut String, random: &mut Rng) {
        let place = span(text, random);
        let part = &text[place.clone()];
        let times = if random.u8(..10) == 0 { random.usize(..300) } else { random.usize(1..4) };
        let (place, with) = match random.u8(..12) {
            0 => (place, String::new()),
            1 if random.bool() => (place.start..text.len(), String::new()),
            1 => (0..place.start, String::new()),
            2 | 3 => (place, part.repeat(times + 1)),
            4 | 5 => {
                let other = self.sample(random);
                (place.start..place.start, other[span(other, random)].to_owned())
            }
            6 => {
                let (open, close) = PAIRS[random.usize(..PAIRS.len())];
                (place, format!("{}{part}{}", open.repeat(times), close.repeat(times)))
            }
            7 => (number_from(text, place.start), NUMBERS[random.usize(..NUMBERS.len())].to_owned()),
            8 => (place, part.to_uppercase()),
            _ => (place.start..place.start, ODD[random.usize(..ODD.len())].repeat(times)),
        };
        text.replace_range(place, &with);
        text.truncate(text.floor_char_boundary(MAX_BYTES));
    }
}

fn span(text: &str, random: &mut Rng) -> Range<usize> {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    let longest = [2, 8, 60][random.usize(..3)];
    start..text.ceil_char_boundary(start + random.usize(1..=longest))
}

/// The next run of digits, or an empty range at `from`.
fn number_from(text: &str, from: usize) -> Range<usize> {
    let start = from + text[from..].find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    start..start + text[start..].bytes().take_while(u8::is_ascii_digit).count()
}

impl Iterator for Mutations {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let seed = self.seeds.next()?;
        let mut random = Rng::with_seed(seed);
        let mut text = self.sample(&mut random).to_owned();
        let most = [1, 3, 10][random.usize(..3)];
        for _ in 0..random.u8(1..=most) {
            self.mutate(&mut text, &mut random);
        }
        self.latest = Some((seed, text.clone()));
        Some(text)
    }
}

impl Drop for Mutations {
    fn drop(&mut self) {
        if let Some((seed, text)) = self.latest.take().filter(|_| std::thread::panicking()) {
            eprintln!("TALARIA_FUZZ_SEED={seed} TALARIA_FUZZ_ROUNDS=1 repeats the input {text:?}");
        }
    }
}
