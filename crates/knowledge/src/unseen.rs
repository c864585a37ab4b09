//! Characters that a model reads and a person does not see.

pub fn is_unseen(c: char) -> bool {
    matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
        || (c.is_control() && !"\n\t".contains(c))
}

/// Nothing is kept that the owner could not read in its diff.
pub fn refuse(argument: &str, text: &str) -> Result<(), String> {
    match text.contains(is_unseen) {
        true => Err(format!("`{argument}` has characters that the user could not see; leave them out")),
        false => Ok(()),
    }
}
