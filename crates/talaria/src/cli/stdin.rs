//! Reads what was piped in.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use talaria_protocol::{MAX_INPUT_BYTES, text};

use super::output;

/// All of stdin, which is not a terminal. With `optional`, a launcher's idle socket is not waited for.
pub fn read(optional: bool) -> Result<String> {
    let stdin = io::stdin();
    let ready_within = |wait: Duration| {
        let wait = Timespec::try_from(wait).unwrap_or_default();
        poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&wait)) != Ok(0)
    };
    let is_socket = rustix::fs::fstat(&stdin)
        .is_ok_and(|about| FileType::from_raw_mode(about.st_mode) == FileType::Socket);
    if optional && is_socket && !ready_within(Duration::from_millis(200)) {
        return Ok(String::new());
    }
    if !ready_within(Duration::from_secs(3)) {
        output::note("waiting for piped input; if there is none, run with </dev/null");
    }
    let mut bytes = Vec::new();
    stdin.lock().take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let limit = text::size(MAX_INPUT_BYTES as u64);
    ensure!(
        bytes.len() <= MAX_INPUT_BYTES,
        "the piped input is longer than {limit}; save it as a file and name that in the request"
    );
    let text = String::from_utf8(bytes).map_err(|_| {
        anyhow!("the piped input is not UTF-8 text; convert it first, as with `iconv -f GBK -t UTF-8`")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}
