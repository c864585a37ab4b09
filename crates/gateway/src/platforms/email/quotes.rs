//! Parts what a mail's sender wrote from what they quote or forward. In doubt, text counts as quoted.

use std::sync::LazyLock;

use mail_parser::decoders::html::html_to_text;
use regex::Regex;

#[derive(Default)]
pub struct Parted {
    pub own: String,
    pub quoted: String,
}

macro_rules! pattern {
    ($name:ident, $pattern:expr) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
    };
}

// A line from which on all is someone else's: a titled rule in any language, or a copied `From`.
pattern!(
    DIVIDER,
    r"(?i)^(-{2,} ?[^-\s].*-{2,}|_{10,}|begin forwarded message:|\*?(from|von|de|发件人|寄件者|寄件人|差出人) ?[:：].*@.*)$"
);
pattern!(ATTRIBUTION, r"(?i)[0-9@].*(wrote|a écrit|schrieb.*|escribió|写道|寫道) ?[:：]$|^wrote:$");
pattern!(DEVICE, r"^(Sent from my |Get Outlook for |发自我的|從我的).{0,30}$");
pattern!(
    HTML_QUOTE,
    r"(?i)<blockquote|<[^<>]*(gmail_quote|yahoo_quoted|divRplyFwdMsg|moz-forward-container|isReplyContent)"
);
pattern!(HTML_BREAK, r"(?i)<(br|div|/div|/li|/tr|/h[1-6]|hr)(\s[^<>]*)?/?>");
pattern!(HTML_LINK, r#"(?i)<a\s[^<>]*?href="(https?://[^"<>]*)"[^<>]*>"#);

pub fn part_text(text: &str) -> Parted {
    let lines: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    let (mut own, mut quoted) = (Vec::new(), Vec::new());
    let (mut all_quoted, mut in_signature) = (false, false);
    for (at, &line) in lines.iter().enumerate() {
        let trimmed = line.trim();
        let attributes = !trimmed.starts_with('>') && ATTRIBUTION.is_match(trimmed);
        if attributes && !all_quoted {
            // Gmail folds a long one.
            quoted.extend(own.pop_if(|last: &mut &str| last.starts_with("On ") && !line.starts_with("On ")));
            let mut following = lines[at + 1..].iter().map(|line| line.trim());
            all_quoted = following.find(|line| !line.is_empty()).is_none_or(|line| !line.starts_with('>'));
        }
        all_quoted |= DIVIDER.is_match(trimmed);
        in_signature |= line == "-- ";
        if all_quoted || attributes || trimmed.starts_with('>') {
            quoted.push(line);
            in_signature = false;
        } else if !in_signature && !DEVICE.is_match(trimmed) {
            own.push(line);
        }
    }
    Parted { own: own.join("\n").trim().to_owned(), quoted: quoted.join("\n").trim().to_owned() }
}

/// All from the first quotation on is quoted, since quoted markup could close its own element.
pub fn part_html(html: &str) -> Parted {
    let (own, quoted) = html.split_at(HTML_QUOTE.find(html).map_or(html.len(), |found| found.start()));
    let mut parted = part_text(&as_text(own));
    parted.quoted = format!("{}\n{}", parted.quoted, as_text(quoted)).trim().to_owned();
    parted
}

fn as_text(html: &str) -> String {
    let text = html_to_text(&HTML_LINK.replace_all(&HTML_BREAK.replace_all(html, "<br>"), " ($1) "));
    text.replace('\u{a0}', " ")
}
