//! Standard input and output, one message a line.

use std::io;

use futures_util::{Sink, Stream, sink, stream};
use talaria_protocol::text;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

/// Room for 20 MB of images in base64, and the longest text.
const MAX_LINE_BYTES: u64 = 32_000_000;

pub(crate) fn incoming() -> impl Stream<Item = io::Result<String>> + Send {
    stream::try_unfold(BufReader::with_capacity(1 << 16, tokio::io::stdin()), |mut input| async move {
        loop {
            let mut bytes = Vec::new();
            let length = (&mut input).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes).await?;
            if length as u64 > MAX_LINE_BYTES {
                let limit = text::size(MAX_LINE_BYTES);
                return Err(io::Error::other(format!(
                    "a message is longer than {limit}; attach less at once"
                )));
            }
            match String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim() {
                _ if length == 0 => return Ok(None),
                "" => {}
                line => return Ok(Some((line.to_owned(), input))),
            }
        }
    })
}

pub(crate) fn outgoing() -> impl Sink<String, Error = io::Error> + Send {
    sink::unfold(tokio::io::stdout(), |mut output, line: String| async move {
        output.write_all((line + "\n").as_bytes()).await?;
        output.flush().await?;
        Ok::<_, io::Error>(output)
    })
}
