//! Reads server-sent events.

use futures_util::{Stream, StreamExt, TryStreamExt, future};
use sse_stream::SseByteStream;

use crate::{NetError, Response};

pub struct ServerEvent {
    pub name: Option<String>,
    pub data: String,
}

/// The events of `response` that carry data. The stream fails once it passes `limit` bytes.
pub fn server_events(response: Response, limit: usize) -> impl Stream<Item = Result<ServerEvent, NetError>> {
    let mut seen = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk?;
        seen += chunk.len();
        if seen > limit {
            Err(NetError::new(format!("the stream is longer than {limit} bytes")))
        } else {
            Ok(chunk)
        }
    });
    // Some servers close without the blank line that ends their last event.
    let bytes = bytes.chain(futures_util::stream::once(future::ok(bytes::Bytes::from_static(b"\n\n"))));
    SseByteStream::new(bytes)
        .map_err(|error| match error {
            sse_stream::Error::Body(cause) => match cause.downcast::<NetError>() {
                Ok(cause) => *cause,
                Err(cause) => NetError::new(cause.to_string()),
            },
            other => NetError { maybe_sent: true, cause: other.to_string(), transient: true },
        })
        .try_filter_map(|event| future::ok(event.data.map(|data| ServerEvent { name: event.event, data })))
}
