//! Takes a unified diff apart, since an editor wants the text before and after.

#[derive(Debug, PartialEq)]
pub struct Hunk {
    /// Without its `a/` or `b/`.
    pub file: String,
    /// Where it begins in the new file, from 1.
    pub line: u32,
    /// `None` in a new file.
    pub old: Option<String>,
    pub new: String,
}

/// `None` unless the hunks say all that the diff does: it may be cut short, or move a file.
pub fn hunks(diff: &str) -> Option<Vec<Hunk>> {
    let (mut lines, mut hunks) = (diff.split_terminator('\n').peekable(), Vec::new());
    while let Some(header) = lines.next() {
        let before = header.strip_prefix("--- ")?.strip_prefix("a/");
        let after = lines.next()?.strip_prefix("+++ ")?.strip_prefix("b/");
        let (file, earlier) = (after.or(before)?, hunks.len());
        while let Some(ranges) = lines.next_if(|line| line.starts_with("@@ -")) {
            let mut ranges = ranges.split(' ').skip(1);
            let ((_, mut old_lines), (line, mut new_lines)) =
                (range(ranges.next()?)?, range(ranges.next()?)?);
            let (mut old, mut new) = (String::new(), String::new());
            while old_lines > 0 || new_lines > 0 {
                let (sign, text) = lines.next()?.split_at_checked(1)?;
                let end = if lines.next_if(|line| line.starts_with('\\')).is_some() { "" } else { "\n" };
                if !["+", "-", " "].contains(&sign) {
                    return None;
                }
                for (other, left, side) in [("+", &mut old_lines, &mut old), ("-", &mut new_lines, &mut new)]
                {
                    if sign != other {
                        *left = left.checked_sub(1)?;
                        side.extend([text, end]);
                    }
                }
            }
            hunks.push(Hunk { file: file.to_owned(), line: line.max(1), old: before.map(|_| old), new });
        }
        if hunks.len() == earlier || before.is_some_and(|before| before != file) {
            return None;
        }
    }
    Some(hunks)
}

/// The first line and the count of `-3,4` or `+3`.
fn range(text: &str) -> Option<(u32, u32)> {
    let text = text.get(1..)?;
    let (start, count) = text.split_once(',').unwrap_or((text, "1"));
    Some((start.parse().ok()?, count.parse().ok()?))
}
