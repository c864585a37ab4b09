//! Reads what follows `/compress`.

use talaria_protocol::{JournalError, Trust};

use crate::compact::Wish;
use crate::session::Session;

/// The turns that `here` keeps if no number follows.
const USUAL_TURNS: usize = 2;
const MAX_FOCUS_CHARS: usize = 500;
const USAGE: &str = "use `/compress`, `/compress FOCUS` or `/compress here N` with N from 1; \
    `--preview` changes nothing";

pub(super) fn wish(session: &Session, argument: &str) -> Result<Wish, JournalError> {
    let refuse = |why: &str| Err(JournalError(why.to_owned()));
    let (previews, words): (Vec<_>, Vec<_>) =
        argument.split_whitespace().partition(|word| ["--preview", "--dry-run"].contains(word));
    let (wish, focus) = (Wish { preview: !previews.is_empty(), ..Wish::default() }, words.join(" "));
    let lower = focus.to_lowercase().replace("--keep=", "--keep ");
    match lower.strip_prefix("up to ").unwrap_or(&lower).split_whitespace().collect::<Vec<_>>()[..] {
        [] => Ok(wish),
        ["here"] => Ok(Wish { turns: Some(USUAL_TURNS), ..wish }),
        ["here" | "--keep" | "-k", count] => match count.parse() {
            Ok(turns @ 1..) => Ok(Wish { turns: Some(turns), ..wish }),
            _ => refuse(USAGE),
        },
        _ if words.iter().any(|word| word.starts_with("--")) => refuse(USAGE),
        // It shapes what the model reads from then on, and leaves no mark of outside text.
        _ if session.door.origin.trust != Trust::Owner => {
            refuse("only the owner can give a focus; use `/compress` alone")
        }
        _ if focus.chars().count() > MAX_FOCUS_CHARS => {
            refuse(&format!("a focus may have {MAX_FOCUS_CHARS} characters; shorten it"))
        }
        _ => Ok(Wish { focus: Some(session.agent.rule_book.mask().hide_known(&focus).into_owned()), ..wish }),
    }
}
