//! Whether the mailbox's own server vouches for a mail's `From`, by its `Authentication-Results` (RFC 8601).

/// `header` must be the topmost: the sender can write any of those below it. An error says why not.
pub fn vouches(header: Option<&str>, authserv_id: Option<&str>, from: &str) -> Result<(), &'static str> {
    let header = header.ok_or("it has no Authentication-Results header")?.to_lowercase();
    let clauses = clauses(&header).ok_or("its Authentication-Results header is malformed")?;
    let server = clauses.first().and_then(|words| words.first());
    if authserv_id.is_some_and(|id| server.is_none_or(|server| !server.eq_ignore_ascii_case(id))) {
        return Err("its topmost Authentication-Results header is not from EMAIL_AUTHSERV_ID");
    }
    let from = domain(from);
    // Only a parent may speak for a domain. Telling which children may would take the public suffix list.
    let aligned = |signer: &str| {
        let signer = domain(signer);
        signer == from || signer.contains('.') && from.ends_with(&format!(".{signer}"))
    };
    let mut passed = false;
    for words in &clauses {
        let Some((method, result)) = words.first().and_then(|word| word.split_once('=')) else { continue };
        let property = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        passed |= match (method, result) {
            ("dmarc", "fail") => return Err("it failed DMARC"),
            ("dmarc", "pass") => property("header.from").is_some_and(|checked| domain(checked) == from),
            ("dkim", "pass") => property("header.d").or(property("header.i")).is_some_and(aligned),
            ("spf", "pass") => property("smtp.mailfrom").is_some_and(aligned),
            _ => false,
        };
    }
    passed.then_some(()).ok_or("it passed none of DMARC, DKIM and SPF for the domain of its From")
}

/// Whether a `DKIM-Signature`, in lower case, covers the header `name`.
pub fn signs(signature: &str, name: &str) -> bool {
    let tags = signature.split(';').filter_map(|tag| tag.split_once('='));
    let mut covered = tags.filter(|(tag, _)| tag.trim() == "h").flat_map(|(_, names)| names.split(':'));
    // Some signers fold the line in the middle of a name.
    covered.any(|covered| covered.split_whitespace().collect::<String>() == name)
}

fn domain(address: &str) -> &str {
    address.rsplit('@').next().unwrap_or(address).trim_end_matches('>')
}

/// The words between semicolons, without comments. The sender chooses what stands in quotes and
/// comments, so nothing in them separates anything. `None` if one is left open.
fn clauses(header: &str) -> Option<Vec<Vec<String>>> {
    let (mut clauses, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut comments, mut quoted) = (0_usize, false);
    let mut chars = header.chars().chain([';']);
    while let Some(c) = chars.next() {
        match c {
            '\\' if quoted => word.push(chars.next()?),
            '\\' if comments > 0 => drop(chars.next()?),
            '"' if comments == 0 => quoted = !quoted,
            _ if quoted => word.push(c),
            '(' => comments += 1,
            ')' => comments = comments.checked_sub(1)?,
            _ if comments > 0 => {}
            ';' | ' ' | '\t' | '\r' | '\n' => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
                if c == ';' {
                    clauses.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(c),
        }
    }
    (comments == 0 && !quoted).then_some(clauses)
}
