//! Measures text as the model gets it, inside a JSON string, where an escape costs up to six bytes.

/// The bytes that `c` takes in a JSON string.
pub fn cost(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' | '\x08' | '\x0c' => 2,
        '\0'..' ' => 6,
        _ => c.len_utf8(),
    }
}

/// The longest start of `text` that takes at most `room` bytes in a JSON string.
pub fn head(text: &str, room: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|&(_, c)| {
        used += cost(c);
        used > room
    });
    over.map_or(text, |(end, _)| &text[..end])
}
