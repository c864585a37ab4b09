//! Finds the words, lines, paragraphs and headings among a PDF's letters, which have only places.

use std::collections::{BTreeMap, HashSet};

use hayro_interpret::kurbo::{Point, Vec2};
use icu_normalizer::ComposingNormalizerBorrowed;

// Distances, as multiples of the font's size.
const WORD_GAP: f64 = 0.15;
/// Justified Chinese is stretched between every two characters.
const WIDE_WORD_GAP: f64 = 0.6;
const CELL_GAP: f64 = 1.5;
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.75;
const OVERPRINT: f64 = 0.08;

const HEADING_SIZE: f64 = 1.15;
const TITLE_SIZE: f64 = 1.6;
const MAX_HEADING_CHARS: usize = 120;

pub(super) struct Letter {
    pub text: String,
    pub start: Point,
    pub end: Point,
    /// The direction of writing, of length 1.
    pub forward: Vec2,
    pub size: f64,
}

pub(super) struct Line {
    pub text: String,
    /// Of its smallest letter, so that one large initial makes no heading.
    size: f64,
    opens_paragraph: bool,
}

/// One page, as far as it is drawn.
#[derive(Default)]
pub(super) struct Lines {
    lines: Vec<Line>,
    last: Option<Letter>,
    drawn: HashSet<(String, i64, i64)>,
}

impl Lines {
    pub fn push(&mut self, letter: Letter) {
        if self.is_overprint(&letter) {
            return;
        }
        let (ahead, aside) = self.last.as_ref().map_or((0.0, f64::INFINITY), |last| {
            let step = (letter.start - last.end) / last.size.max(letter.size);
            (step.dot(last.forward), step.cross(last.forward).abs())
        });
        match self.lines.last_mut() {
            Some(line) if aside < LINE_GAP => {
                let is_wide = |c: char| c >= '\u{2e80}';
                let wide = line.text.ends_with(is_wide) && letter.text.starts_with(is_wide);
                if ahead.abs() > CELL_GAP {
                    line.text.push('\t');
                } else if ahead > if wide { WIDE_WORD_GAP } else { WORD_GAP }
                    && !line.text.ends_with(' ')
                    && letter.text != " "
                {
                    line.text.push(' ');
                }
                line.text.push_str(&letter.text);
                line.size = line.size.min(letter.size);
            }
            _ => self.lines.push(Line {
                text: letter.text.clone(),
                size: letter.size,
                opens_paragraph: aside > PARAGRAPH_GAP,
            }),
        }
        self.last = Some(letter);
    }

    /// Bold is often made by drawing a letter again, almost in the same place.
    fn is_overprint(&mut self, letter: &Letter) -> bool {
        let beside_last = self.last.as_ref().is_some_and(|last| {
            last.text == letter.text && last.start.distance(letter.start) < OVERPRINT * letter.size
        });
        let place = (letter.start.to_vec2() * 10.0).round();
        beside_last || !self.drawn.insert((letter.text.clone(), place.x as i64, place.y as i64))
    }

    pub fn finish(mut self) -> Vec<Line> {
        self.lines.iter_mut().for_each(|line| line.text = ordinary_letters(line.text.trim()));
        self.lines.retain(|line| !line.text.is_empty());
        self.lines
    }
}

/// Fonts map their glyphs back to ligatures and to radicals, which look right but match no search.
fn ordinary_letters(text: &str) -> String {
    let mut plain = String::new();
    for c in text.chars() {
        match c {
            '\u{2e80}'..='\u{2fdf}' | '\u{f900}'..='\u{fb06}' => {
                plain.extend(ComposingNormalizerBorrowed::new_nfkc().normalize_iter([c].into_iter()));
            }
            _ => plain.push(c),
        }
    }
    plain
}

/// The size that most of the text has.
pub(super) fn usual_size<'a>(lines: impl Iterator<Item = &'a Line>) -> f64 {
    let mut bytes_by_tenths = BTreeMap::<u32, usize>::new();
    for line in lines {
        *bytes_by_tenths.entry((line.size * 10.0).round() as u32).or_default() += line.text.len();
    }
    bytes_by_tenths
        .into_iter()
        .max_by_key(|(_, bytes)| *bytes)
        .map_or(0.0, |(tenths, _)| f64::from(tenths) / 10.0)
}

pub(super) fn markdown(lines: &[Line], usual_size: f64) -> String {
    let (mut text, mut last_mark) = (String::new(), "");
    for line in lines {
        let mark = match line.size / usual_size {
            _ if line.text.chars().count() > MAX_HEADING_CHARS => "",
            TITLE_SIZE.. => "# ",
            HEADING_SIZE.. => "## ",
            _ => "",
        };
        let apart = line.opens_paragraph || mark != last_mark;
        text.extend([if apart { "\n\n" } else { "\n" }, mark, &line.text]);
        last_mark = mark;
    }
    text.trim_start().to_owned()
}
