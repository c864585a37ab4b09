//! One shell word with its quoting removed, and what is known of its value.

use tree_sitter::Node;

/// Stands in a word's text for an expansion. It is one too, if the text is parsed as a script.
const UNKNOWN: &str = "${_}";

#[derive(Debug, Clone, Default)]
pub struct Word {
    pub text: String,
    /// Part of it is known only at run time.
    pub computed: bool,
    /// It may become several words: it has a wildcard, braces or an unquoted expansion.
    pub spreads: bool,
    /// It is `<(…)`.
    pub pipe: bool,
}

impl Word {
    pub fn read(node: Node, source: &str) -> Self {
        let mut word = Self::default();
        word.append(node, source);
        word
    }

    /// The arguments that `xargs` and its like add.
    pub fn items() -> Self {
        Self { text: UNKNOWN.to_owned(), computed: true, spreads: true, pipe: false }
    }

    pub fn with_unknown(&self, placeholder: &str) -> Self {
        if placeholder.is_empty() || self.computed || !self.text.contains(placeholder) {
            return self.clone();
        }
        Self { text: self.text.replace(placeholder, UNKNOWN), computed: true, ..*self }
    }

    pub fn literal(&self) -> Option<&str> {
        (!self.computed && !self.spreads).then_some(&self.text)
    }

    /// The program that the word names, without its folder, which alone may be computed.
    pub fn program(&self) -> Option<&str> {
        let name = self.text.rsplit('/').next().unwrap_or_default();
        let varies = (self.computed || self.spreads) && self.text.contains(['*', '?', '[', ',']);
        (!varies && !name.contains(UNKNOWN) && (name == "{" || !name.contains('{'))).then_some(name)
    }

    /// Whether the value could begin with anything, such as a dash.
    pub fn starts_unknown(&self) -> bool {
        self.text.starts_with(UNKNOWN)
    }

    pub fn append(&mut self, node: Node, source: &str) {
        if node.kind() == "concatenation" {
            node.children(&mut node.walk()).for_each(|part| self.append_part(part, source));
        } else {
            self.append_part(node, source);
        }
    }

    fn append_part(&mut self, node: Node, source: &str) {
        let text = super::syntax::text(node, source);
        match node.kind() {
            "word" | "number" if node.child_count() == 0 => self.append_bare(text.trim_start()),
            "raw_string" => self.text.push_str(unwrap(text, "'", "'")),
            // Escapes here can spell anything, so only those for white space are read.
            "ansi_c_string" => match unwrap(text, "$'", "'").replace("\\n", "\n").replace("\\t", "\t") {
                text if text.contains('\\') => self.append_unknown(),
                text => self.text.push_str(&text),
            },
            "string" => self.append_quoted(node, source),
            "process_substitution" => {
                self.pipe = true;
                self.append_unknown();
            }
            "$" => self.append_unknown(),
            _ if !node.is_named() => self.append_bare(text),
            _ => {
                self.spreads = true;
                self.append_unknown();
            }
        }
    }

    fn append_unknown(&mut self) {
        self.computed = true;
        self.text.push_str(UNKNOWN);
    }

    fn append_bare(&mut self, text: &str) {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c == '\\' {
                self.text.extend(chars.next().filter(|c| *c != '\n'));
                continue;
            }
            self.spreads |= match c {
                '*' | '?' => true,
                ']' => self.text.contains('['),
                '}' => self.text.contains('{') && !self.text.ends_with('{'),
                _ => false,
            };
            self.text.push(c);
        }
    }

    fn append_quoted(&mut self, node: Node, source: &str) {
        let whole = super::syntax::text(node, source);
        let mut done = node.start_byte() + whole.find('"').map_or(0, |quote| quote + 1);
        for part in node.named_children(&mut node.walk()).filter(|part| part.kind() != "string_content") {
            // The grammar counts blanks before an expansion as part of it.
            let text = super::syntax::text(part, source);
            let start = part.end_byte() - text.trim_start().len();
            self.text.push_str(&unescape(source.get(done..start).unwrap_or_default(), "$`\"\\"));
            self.append_unknown();
            self.spreads |= text.contains('@');
            done = part.end_byte();
        }
        let rest = source.get(done..node.end_byte().saturating_sub(1)).unwrap_or_default();
        self.text.push_str(&unescape(rest, "$`\"\\"));
    }
}

fn unwrap<'a>(text: &'a str, open: &str, close: &str) -> &'a str {
    text.strip_prefix(open).and_then(|text| text.strip_suffix(close)).unwrap_or(text)
}

/// Removes line continuations, and the backslash before each of `special`.
pub fn unescape(text: &str, special: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|next| c == '\\' && (*next == '\n' || special.contains(*next))) {
            Some('\n') => {}
            Some(escaped) => plain.push(escaped),
            None => plain.push(c),
        }
    }
    plain
}
