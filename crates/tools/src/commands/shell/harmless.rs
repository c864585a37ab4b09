//! Lists all that a script touches, if it is made wholly of programs known to change nothing.

use super::options::{among, operands};
use super::rules::is_stream;
use super::syntax::Script;
use super::word::Word;

/// Paths are as written, so they may be relative.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Touch {
    Read(String),
    Write(String),
}

const TOUCH_NOTHING: &str = ": true false sleep echo seq pwd whoami id uname nproc basename dirname tr";
const READ_OPERANDS: &str = "cat head tail wc cut nl tac stat cmp comm paste md5sum sha1sum sha256sum";
/// These follow links, or take paths in their options.
const READ_ANYTHING: &str = "ls grep egrep fgrep diff du df which realpath readlink";

pub fn touches(script: &Script) -> Option<Vec<Touch>> {
    if script.intricate || !script.hidden.is_empty() {
        return None;
    }
    let mut touches = Vec::new();
    for call in &script.calls {
        let (first, arguments) = call.words.split_first()?;
        match first.literal()? {
            program if among(program, TOUCH_NOTHING) => {}
            // `printf -v` sets a variable, and `date` with an operand or `-s` sets the clock.
            "printf" if arguments.first()?.literal().is_some_and(|format| !format.starts_with('-')) => {}
            "date" if arguments.iter().all(|word| word.literal().is_some_and(is_date_format)) => {}
            program if among(program, READ_OPERANDS) && arguments.iter().all(is_simple) => {
                touches.extend(operands(arguments).map(read));
            }
            program if among(program, READ_OPERANDS) || among(program, READ_ANYTHING) => {
                touches.push(anything())
            }
            _ => return None,
        }
        // To expand a wildcard is to read a folder.
        touches.extend(arguments.iter().any(|word| word.spreads).then(anything));
    }
    touches.extend(script.reads.iter().filter(|word| !is_stream(&word.text)).map(read));
    for target in &script.writes {
        match path(target)? {
            stream if is_stream(stream) => {}
            file => touches.push(Touch::Write(file.to_owned())),
        }
    }
    // Bash opens connections for `/dev/tcp`, and `/proc/self` would be resolved for the wrong process.
    let special = |(Touch::Read(path) | Touch::Write(path)): &Touch| {
        !is_stream(path) && (path.starts_with("/dev/") || path.starts_with("/proc/self"))
    };
    (!touches.iter().any(special)).then_some(touches)
}

fn is_date_format(argument: &str) -> bool {
    argument.starts_with('+') || among(argument, "-u --utc -R -I -Iseconds")
}

/// Not an option that may name further files, as `--files0-from` and `sha256sum -c` do.
fn is_simple(word: &Word) -> bool {
    word.literal()
        .is_some_and(|text| !(text.starts_with("--") || (text.starts_with('-') && text.contains('c'))))
}

fn path(word: &Word) -> Option<&str> {
    word.literal().filter(|text| !text.starts_with('~'))
}

fn read(word: &Word) -> Touch {
    path(word).map_or_else(anything, |path| Touch::Read(path.to_owned()))
}

fn anything() -> Touch {
    Touch::Read("/".to_owned())
}
