//! A command has one stream, so a script's standard error and exit status follow its output, after a mark.

use crate::script::quote;

/// Of standard error, the end is kept.
pub(crate) const ERROR_BYTES: usize = 2000;

pub(crate) struct Streams {
    mark: String,
}

pub(crate) struct Ended {
    pub printed: String,
    pub errors: String,
    pub code: i32,
}

impl Streams {
    pub fn new() -> Self {
        Self { mark: format!("{:032x}", fastrand::u128(..)) }
    }

    /// The shell's lines that run `command` with `input`.
    pub fn around(&self, command: &str, input: &str) -> String {
        let (mark, input) = (&self.mark, quote(input));
        format!(
            "{{ end=$( {{ printf %s {input} 2>/dev/null | {command} 2>&1 >&3 3>&-; printf '\\n%s' $?; }} | tail -c {ERROR_BYTES} ); }} 3>&1\n\
             printf '{mark}%s' \"$end\""
        )
    }

    /// `None` if those lines were cut short.
    pub fn read(&self, output: &[u8]) -> Option<Ended> {
        let all = String::from_utf8_lossy(output).replace("\r\n", "\n");
        let (printed, end) = all.rsplit_once(&self.mark)?;
        let (errors, code) = end.rsplit_once('\n').unwrap_or(("", end));
        // The cut may have gone through a secret, whose rest would not be recognised.
        let errors = if end.len() < ERROR_BYTES {
            errors
        } else {
            errors.split_once(char::is_whitespace).map_or("", |(_, rest)| rest)
        };
        let printed = printed.trim_start_matches('\u{feff}').trim().to_owned();
        Some(Ended { printed, errors: errors.trim().to_owned(), code: code.trim().parse().ok()? })
    }
}
