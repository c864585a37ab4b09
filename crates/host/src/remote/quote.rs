//! Turns bytes into shell words that stay text, whatever they hold.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// One quoted format with which `printf` prints `bytes`. It is ASCII, on one line.
pub fn format(bytes: &[u8]) -> String {
    let mut word = String::from("'");
    for &byte in bytes {
        match byte {
            b' '..=b'~' if !br"'\%-".contains(&byte) => word.push(byte.into()),
            _ => _ = write!(word, "\\{byte:03o}"),
        }
    }
    word + "'"
}

/// Defines a function that prints `bytes`.
pub fn printer(name: &str, bytes: &[u8]) -> Vec<u8> {
    let lines: String = bytes.chunks(16 << 10).map(|part| format!("printf {} &&\n", format(part))).collect();
    format!("{name}() {{\n{lines}:\n}}\n").into_bytes()
}

/// One word. No word can hold a NUL, so that is left out.
pub fn word(bytes: &[u8]) -> Vec<u8> {
    let mut word = vec![b'\''];
    for &byte in bytes {
        match byte {
            b'\'' => word.extend(br"'\''"),
            0 => {}
            _ => word.push(byte),
        }
    }
    word.push(b'\'');
    word
}

/// An absolute path, so that no tool takes it for an option. A relative one leads from the home over there.
pub fn path(path: &Path) -> Vec<u8> {
    let rest = word(path.strip_prefix("~").unwrap_or(path).as_os_str().as_bytes());
    match rest.len() {
        _ if path.is_absolute() => rest,
        2 => br#""${HOME:-/}""#.to_vec(),
        _ => [br#""${HOME%/}"/"#, &rest[..]].concat(),
    }
}

/// A line of `command` and then `paths`.
pub fn line(command: &str, paths: &[&Path]) -> Vec<u8> {
    let words: Vec<_> = [command.into()].into_iter().chain(paths.iter().map(|one| path(one))).collect();
    [words.join(&b' '), b"\n".to_vec()].concat()
}

pub fn is_variable(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.bytes().next().is_some_and(|first| !first.is_ascii_digit())
}
