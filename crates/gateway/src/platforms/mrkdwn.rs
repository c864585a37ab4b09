//! WhatsApp and Google Chat have mrkdwn's marks, but not its escapes.

/// Writes `mrkdwn` out unescaped: each link by `link`, from its address and label, and the rest by `words`.
pub fn rewrite(mrkdwn: &str, words: impl Fn(&str) -> String, link: impl Fn(&str, &str) -> String) -> String {
    let unescaped = |text: &str| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let mut pieces = mrkdwn.split('<');
    let mut written = words(&unescaped(pieces.next().unwrap_or_default()));
    for piece in pieces {
        let (inside, rest) = piece.split_once('>').unwrap_or((piece, ""));
        let (url, label) = inside.split_once('|').unwrap_or((inside, inside));
        written += &link(&unescaped(url), &unescaped(label));
        written += &words(&unescaped(rest));
    }
    written
}
