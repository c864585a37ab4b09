//! One line from the server: `@tags :source COMMAND parameters :the last one`.

#[derive(Default)]
pub struct Line {
    tags: String,
    /// The nick or server that it is from.
    pub source: String,
    pub command: String,
    parameters: Vec<String>,
}

impl Line {
    pub fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let (tags, rest) = marked(text.trim_end_matches(['\r', '\n']), '@');
        let (source, rest) = marked(rest, ':');
        let (words, last) = rest.split_once(" :").map_or((rest, None), |(words, last)| (words, Some(last)));
        let mut words = words.split(' ').filter(|word| !word.is_empty());
        Self {
            tags: tags.to_owned(),
            source: source.split(['!', '@']).next().unwrap_or_default().to_owned(),
            command: words.next().unwrap_or_default().to_ascii_uppercase(),
            parameters: words.chain(last).map(str::to_owned).collect(),
        }
    }

    /// Empty if there is none.
    pub fn parameter(&self, index: usize) -> &str {
        self.parameters.get(index).map_or("", String::as_str)
    }

    pub fn last(&self) -> &str {
        self.parameters.last().map_or("", String::as_str)
    }

    /// A backslash is the only escaped character that a name or an id can hold.
    pub fn tag(&self, name: &str) -> Option<String> {
        let mut tags = self.tags.split(';').map(|tag| tag.split_once('=').unwrap_or((tag, "")));
        tags.find(|(key, _)| *key == name).map(|(_, value)| value.replace("\\\\", "\\"))
    }

    pub fn number(&self) -> Option<u16> {
        self.command.parse().ok()
    }
}

/// The first word without its `mark`, if it has that mark, and the rest.
fn marked(text: &str, mark: char) -> (&str, &str) {
    let Some(text) = text.strip_prefix(mark) else { return ("", text) };
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word, rest.trim_start_matches(' '))
}
