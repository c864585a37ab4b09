//! The Bedrock Converse wire format: a signed request, answered by a binary stream of events.
//!
//! Only a reply whose frames all pass their checksums, up to its `messageStop`, is returned.

mod account;
mod decode;
mod encode;
mod errors;
mod frames;
mod history;
mod options;
mod sign;

use talaria_net::header::{AUTHORIZATION, CONTENT_TYPE};
use talaria_net::{Method, Response};
use talaria_protocol::{ModelError, Reply, Request, Watch};

use crate::remote::{MAX_REPLY_BYTES, unless_spoilt};
use crate::wire::Encoder;
use crate::{Remote, failure};
pub(crate) use account::Aws;
use account::Keys;
use decode::Decoder;
use encode::Body;
use frames::Frames;

/// The field of [`Reply::echo`] that is this format's.
const ECHO: &str = "bedrock_converse";

pub(crate) async fn reply(
    remote: &Remote,
    request: Request<'_>,
    watch: Watch<'_>,
) -> Result<Reply, ModelError> {
    remote.converse::<Body, _>(request, watch, |body| attempt(remote, body, watch)).await
}

async fn attempt(remote: &Remote, body: String, watch: Watch<'_>) -> Result<Reply, ModelError> {
    let endpoint = &remote.endpoint;
    let (response, keys) = send(remote, body).await?;
    if !response.status().is_success() {
        return Err(errors::refusal(endpoint, keys.as_ref(), response).await);
    }
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    if kind.starts_with("text/") || kind.starts_with("application/json") {
        return Err(ModelError::unusable(format!(
            "{} answered with {kind}, not with Bedrock's event stream; check {}, which for Bedrock has no /v1",
            endpoint.place(),
            endpoint.setting("base_url")
        )));
    }
    let mut decoder = Decoder::new(&endpoint.info.name, watch);
    read(remote, keys.as_ref(), response, &mut decoder).await?;
    unless_spoilt(decoder.problem(), decoder.finish(), watch)
}

/// Also gives the keys that signed the request, unless it had a bearer key.
async fn send(remote: &Remote, body: String) -> Result<(Response, Option<Keys>), ModelError> {
    let endpoint = &remote.endpoint;
    let aws = endpoint.aws.clone().unwrap_or_else(|| Aws::from_variables(&|_| None));
    aws.check().map_err(ModelError::unusable)?;
    let path = [Body::PATH[0], &sign::escape(&endpoint.info.name), Body::PATH[1]];
    let post = endpoint.request(&remote.http, Method::POST, &path)?;
    let (client, post) = post.header(CONTENT_TYPE, "application/json").build_split();
    let mut post = post.map_err(|error| failure::network(endpoint, &error.into()))?;

    let unsigned = !post.headers().contains_key(AUTHORIZATION);
    let keys = unsigned.then(|| aws.keys()).transpose().map_err(ModelError::unusable)?;
    if let Some(keys) = &keys {
        let url = post.url().clone();
        let region = url.host_str().and_then(region_in).unwrap_or(aws.region());
        sign::sign(keys, region, &url, post.headers_mut(), body.as_bytes()).map_err(|_| {
            ModelError::unusable(format!("a key in {} holds a control character; copy it again", keys.source))
        })?;
    }
    *post.body_mut() = Some(body.into());
    Ok((remote.patiently(async { Ok(client.execute(post).await?) }).await?, keys))
}

/// A signature counts only in the region that serves it, so one that is named in the address wins.
fn region_in(host: &str) -> Option<&str> {
    let name =
        [".amazonaws.com", ".amazonaws.com.cn", ".api.aws"].iter().find_map(|end| host.strip_suffix(end))?;
    name.split('.').skip_while(|label| !label.starts_with("bedrock-runtime")).nth(1)
}

async fn read(
    remote: &Remote,
    keys: Option<&Keys>,
    mut response: Response,
    decoder: &mut Decoder<'_>,
) -> Result<(), ModelError> {
    let (place, mut frames, mut seen) = (remote.endpoint.place(), Frames::default(), 0);
    let damaged =
        |how: &str| ModelError::transient(format!("{place} sent a damaged stream: {how}; try again"));
    loop {
        let chunk = match remote.patiently(async { Ok(response.chunk().await?) }).await {
            Ok(Some(chunk)) => chunk,
            // All that a break after the stop loses is the token counts.
            Ok(None) | Err(_) if decoder.stop_reason.is_some() => return Ok(()),
            Ok(None) => {
                let message = format!("{place} closed the connection in the middle of its reply");
                return Err(ModelError::transient(message));
            }
            Err(error) => return Err(error),
        };
        seen += chunk.len();
        if seen > MAX_REPLY_BYTES {
            let message = format!("{place} sent more than {MAX_REPLY_BYTES} bytes; set `model.max_tokens`");
            return Err(ModelError::permanent(message));
        }
        frames.push(&chunk);
        while let Some(frame) = frames.next().map_err(damaged)? {
            match (frame.header(":message-type"), frame.header(":event-type")) {
                ("exception" | "error", _) => return Err(errors::in_stream(&remote.endpoint, keys, &frame)),
                ("event", kind) if !frame.payload.is_empty() => {
                    let event = serde_json::from_slice(frame.payload);
                    decoder.take(kind, &event.map_err(|_| damaged("an event is not JSON"))?)?;
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_address_of_aws_names_a_region() {
        for (host, region) in [
            ("bedrock-runtime.eu-west-3.amazonaws.com", Some("eu-west-3")),
            ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("vpce-0a1b.bedrock-runtime.us-west-2.vpce.amazonaws.com", Some("us-west-2")),
            ("bedrock-runtime.us-east-2.api.aws", Some("us-east-2")),
            ("bedrock-runtime.amazonaws.com", None),
            ("bedrock-runtime.corp.example", None),
        ] {
            assert_eq!(super::region_in(host), region, "{host}");
        }
    }
}
