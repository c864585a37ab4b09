//! Obsidian's syntax. Any text is a note, and each of its parts has a range of bytes in that very
//! text, so an edit can leave all else as it was. Nothing in code counts as a part.

mod anchors;
mod frontmatter;
mod inline;
mod passages;
mod structure;

use std::ops::Range;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
pub use frontmatter::{Frontmatter, scalars};
pub use passages::Passage;
use serde_json::Value;

/// Each list is in the order of the text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Note {
    pub frontmatter: Option<Frontmatter>,
    /// All that follows the BOM and the frontmatter.
    pub body: Range<usize>,
    pub headings: Vec<Heading>,
    pub blocks: Vec<Block>,
    /// To files of the vault, those in the frontmatter and in `%%` comments too. A URL is none.
    pub links: Vec<Link>,
    /// Those of the body; [`Note::all_tags`] adds the frontmatter's.
    pub tags: Vec<Tag>,
    pub tasks: Vec<Task>,
    /// `%% … %%` and `<!-- … -->`.
    pub comments: Vec<Range<usize>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Heading {
    pub level: u8,
    pub text: String,
    /// Its own line or lines, with the line ending.
    pub range: Range<usize>,
    /// From its start to the next heading that is not below it.
    pub section: Range<usize>,
}

/// A paragraph, list item, quotation or table that has a `^id`.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub id: String,
    /// With the id.
    pub range: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    /// All of it, with the `!` of an embed.
    pub range: Range<usize>,
    /// The file that it names, decoded. It is empty in a link within the note.
    pub target: String,
    /// Where the target is written, without the anchor or any `<>`.
    pub target_range: Range<usize>,
    /// What follows the first `#`: `Heading`, `Heading#Subheading` or `^id`.
    pub anchor: Option<String>,
    pub style: Style,
    pub is_embed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `[[target#anchor|label]]`
    Wiki,
    /// `[label](target#anchor)` or `[label]: target`, whose target is percent-encoded.
    Markdown,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tag {
    /// Without the `#`, as in `project/talaria`.
    pub name: String,
    pub range: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    /// What is between the brackets.
    pub status: char,
    pub status_range: Range<usize>,
    /// The rest of its first line.
    pub text: Range<usize>,
}

impl Task {
    /// Neither done nor, as `[-]` says, cancelled.
    pub fn is_open(&self) -> bool {
        !matches!(self.status, 'x' | 'X' | '-')
    }
}

impl Note {
    pub fn parse(text: &str) -> Self {
        let start = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
        let frontmatter = Frontmatter::parse(text, start);
        let body = frontmatter.as_ref().map_or(start, |frontmatter| frontmatter.range.end)..text.len();
        let mut note = Self { frontmatter, body, ..Self::default() };
        let literal = structure::read(text, &mut note);
        inline::read(text, &literal, &mut note);
        note.close_sections();
        note
    }

    /// A field of the frontmatter, whose name may be in any letter case.
    pub fn field(&self, name: &str) -> Option<&Value> {
        let fields = &self.frontmatter.as_ref()?.fields;
        let alike = || fields.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        fields.get(name).or_else(alike)
    }

    pub fn aliases(&self) -> Vec<String> {
        let of_field = |value: &Value| match value {
            Value::String(several) => {
                several.split([',', '，']).map(|alias| alias.trim().to_owned()).collect()
            }
            other => scalars(other),
        };
        let fields = ["aliases", "alias"].into_iter().filter_map(|name| self.field(name));
        fields.flat_map(of_field).filter(|alias| !alias.is_empty()).collect()
    }

    /// Those of the frontmatter and then of the body, without `#`. One may come twice.
    pub fn all_tags(&self) -> Vec<String> {
        let listed = ["tags", "tag"].into_iter().filter_map(|name| self.field(name)).flat_map(scalars);
        let listed = listed.collect::<Vec<_>>().join(" ");
        let listed = listed.split([',', '，', '、', ' ', '#']).filter(|tag| !tag.is_empty());
        listed.chain(self.tags.iter().map(|tag| tag.name.as_str())).map(str::to_owned).collect()
    }

    pub fn is_commented(&self, at: usize) -> bool {
        is_within(&self.comments, at)
    }

    fn close_sections(&mut self) {
        // By level: where the next heading of that level, or of one above it, starts.
        let mut next = [self.body.end; 7];
        for heading in self.headings.iter_mut().rev() {
            let level = usize::from(heading.level);
            heading.section = heading.range.start..next[level];
            next[level..].fill(heading.range.start);
        }
    }
}

/// Whether `at` is in one of `ranges`, which are in order and apart.
fn is_within(ranges: &[Range<usize>], at: usize) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= at)).is_some_and(|range| range.start <= at)
}

/// A file's bytes as text, guessing the encoding if it is not UTF-8. `None` if they are not text.
pub fn decode(bytes: Vec<u8>) -> Option<String> {
    let guessed = |bytes: &[u8]| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(bytes, true);
        // One damaged character must not garble all the others.
        let sound = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| c.len_utf8() > 2);
        let damaged = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty());
        let is_utf8 = sound.count() > 2 * damaged.count();
        let encoding = if is_utf8 { encoding_rs::UTF_8 } else { detector.guess(None, Utf8Detection::Allow) };
        encoding.decode(bytes).0.into_owned()
    };
    let text = String::from_utf8(bytes).unwrap_or_else(|error| guessed(error.as_bytes()));
    (text.bytes().take(4000).filter(|byte| *byte == 0).count() <= 2).then_some(text)
}
