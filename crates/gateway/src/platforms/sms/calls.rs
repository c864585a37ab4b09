//! Reads Twilio's calls: messages, what became of ours, and requests for the files that we have sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use talaria_net::{Method, Url};
use url::form_urlencoded;

use super::missed::Gap;
use super::{Sms, arrival, cure};
use crate::adapter::{Fault, Intake};
use crate::platforms::callback::{Answer, Call};

const MAX_MEDIA: usize = 10;

impl Sms {
    pub(super) async fn take(
        &self,
        public: &Url,
        gap: &Gap,
        intake: &dyn Intake,
        call: Call,
    ) -> Result<Answer, Fault> {
        if call.method != Method::POST {
            return Ok(self.shelf.serve(&call).await);
        }
        let mut fields: Vec<(String, String)> = form_urlencoded::parse(&call.body).into_owned().collect();
        fields.sort();
        fields.dedup();
        if !self.is_signed(public, &call, &fields) {
            return Ok(Answer::forged());
        }
        let field =
            |name: &str| fields.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value.as_str());
        let (id, from, to) = (field("MessageSid"), field("From"), field("To"));
        match field("MessageStatus") {
            status @ ("failed" | "undelivered") => {
                intake.undelivered(
                    to,
                    &format!("Twilio reports it as {status}; {}", cure(field("ErrorCode"))),
                )?;
            }
            "" | "received" if to == self.number && !id.is_empty() && !from.is_empty() => {
                let medium = |at| {
                    ["MediaUrl", "MediaContentType"].map(|name| field(&format!("{name}{at}")).to_owned())
                };
                let media = (0..MAX_MEDIA).map(medium).filter(|[url, _]| !url.is_empty()).map(Into::into);
                intake.accept(vec![arrival(id, from, field("Body"), media.collect())], gap.cursor()).await?;
            }
            _ => {}
        }
        Ok(Answer::of("text/xml", "<Response/>"))
    }

    /// The signature covers the public address, with its port or without, and then the sorted fields.
    fn is_signed(&self, public: &Url, call: &Call, fields: &[(String, String)]) -> bool {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, self.token.as_bytes());
        let signature = BASE64_STANDARD.decode(call.header("x-twilio-signature")).unwrap_or_default();
        let (scheme, host, path) = (public.scheme(), public.host_str().unwrap_or_default(), public.path());
        let query = if call.query.is_empty() { String::new() } else { format!("?{}", call.query) };
        let joined: String = fields.iter().flat_map(|(name, value)| [name.as_str(), value]).collect();
        let port = format!(":{}", public.port_or_known_default().unwrap_or_default());
        ["", &port].iter().any(|port| {
            let signed = format!("{scheme}://{host}{port}{path}{query}{joined}");
            hmac::verify(&key, signed.as_bytes(), &signature).is_ok()
        })
    }
}

/// The credentials as a request carries them, which an error page may echo.
pub fn basic(account: &str, token: &str) -> String {
    BASE64_STANDARD.encode(format!("{account}:{token}"))
}
