//! Files both ways.
//!
//! A small image goes inside its message. Any other file is offered on a card, and is put into the person's
//! OneDrive once they accept it, which Teams allows only in a direct chat.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use talaria_net::Method;
use talaria_net::header::CONTENT_RANGE;
use talaria_protocol::Address;

use super::connector::{Connector, HOSTS};
use super::{Teams, content};
use crate::adapter::{Attachment, Fault, FaultKind, Part};
use crate::platforms::api::{TRANSFER_TIMEOUT, Upload, scalar, text};
use crate::platforms::shelf::Claim;

const DRIVES: &[&str] = &[".sharepoint.com", ".sharepoint.us", ".sharepoint.cn"];
/// Marks the source of what only the bot's token opens.
const GUARDED: &str = "guarded ";
const MAX_INLINE_BYTES: usize = 1_000_000;

/// `None` for a card, or for the copy of the message that Teams attaches to it.
pub fn attachment(attached: &Value) -> Option<Attachment> {
    let (kind, name) = (text(&attached["contentType"]), scalar(&attached["name"]));
    let (name, source) = match kind.split('/').next()? {
        _ if kind.ends_with("teams.file.download.info") => {
            (name?, scalar(&attached["content"]["downloadUrl"])?)
        }
        family @ ("image" | "audio" | "video") => {
            (name.unwrap_or(family.into()), format!("{GUARDED}{}", attached["contentUrl"].as_str()?))
        }
        _ => return None,
    };
    Some(Attachment { name, media_type: None, source, voice: false })
}

impl Teams {
    pub(super) async fn fetch(&self, source: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let Connector { api, service, .. } = &self.connector;
        let request = match source.strip_prefix(GUARDED) {
            Some(url) => api
                .request(Method::GET, api.file_url(url, service, HOSTS)?)?
                .bearer_auth(self.connector.token().await?),
            None => api.request(Method::GET, api.file_url(source, service, DRIVES)?)?,
        };
        api.download(request, limit).await
    }

    /// The activity that shows or offers a file.
    pub(super) async fn offer(&self, part: &Part<'_>, file: Upload) -> Result<Value, Fault> {
        let Upload { name, media_type, bytes } = &file;
        let refused = |cause: &str| Err(Fault::new(FaultKind::Refused, cause));
        if bytes.is_empty() {
            return refused("it is empty, and Teams takes no such file");
        }
        if matches!(media_type.as_str(), "image/png" | "image/jpeg" | "image/gif")
            && bytes.len() <= MAX_INLINE_BYTES
        {
            let url = format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes));
            return Ok(content::attached(
                json!({ "contentType": media_type, "contentUrl": url, "name": name }),
            ));
        }
        if !part.to.chat.starts_with("a:") {
            return refused(
                "in a group, Teams lets a bot send only images of up to 1 MB; ask in a direct chat",
            );
        }
        let claim = self.shelf.put(part.key, &file).await?;
        let card = json!({ "description": name, "sizeInBytes": bytes.len(), "acceptContext": claim, "declineContext": {} });
        let kind = "application/vnd.microsoft.teams.card.file.consent";
        Ok(content::attached(json!({ "contentType": kind, "name": name, "content": card })))
    }

    /// Acts on the answer to an offer, and says in the chat how it went.
    pub(super) async fn hand_over(
        &self,
        consent: &Value,
        service: &str,
        chat: &Address,
    ) -> Result<(), Fault> {
        if consent["action"] != "accept" {
            return Ok(());
        }
        let place = &consent["uploadInfo"];
        let outcome = match self.upload(&consent["context"], text(&place["uploadUrl"])).await {
            Ok(()) => content::attached(json!({
                "contentType": "application/vnd.microsoft.teams.card.file.info",
                "name": place["name"],
                "contentUrl": place["contentUrl"],
                "content": { "uniqueId": place["uniqueId"], "fileType": place["fileType"] },
            })),
            Err(fault) => content::plain(&format!("The file was not sent: {fault}. Ask for it again.")),
        };
        self.connector
            .call(Method::POST, self.connector.activities(Some(service), chat)?, &outcome)
            .await
            .map(drop)
    }

    async fn upload(&self, claim: &Value, url: &str) -> Result<(), Fault> {
        let Connector { api, service, .. } = &self.connector;
        let gone = || Fault::new(FaultKind::Refused, "an offer holds for 7 days");
        let claim: Claim = serde_json::from_value(claim.clone()).map_err(|_| gone())?;
        let bytes = self.shelf.get(&claim).await.ok_or_else(gone)?;
        let range = format!("bytes 0-{}/{}", bytes.len().saturating_sub(1), bytes.len());
        let request = api.request(Method::PUT, api.file_url(url, service, DRIVES)?)?;
        let reply =
            api.call(request.header(CONTENT_RANGE, range).body(bytes).timeout(TRANSFER_TIMEOUT)).await?;
        if reply.status.is_success() {
            Ok(())
        } else {
            Err(api.refusal(&reply, text(&reply.json["error"]["message"])))
        }
    }
}
