//! SMS and MMS, by Twilio.

mod calls;
mod missed;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use talaria_net::{Http, Method, RequestBuilder, Url};
use talaria_protocol::Address;

use super::api::{self, Api, Upload, scalar, text, with_form};
use super::callback::Door;
use super::setting;
use super::shelf::Shelf;
use crate::adapter::{
    Adapter, Attachment, Body, ChatAndThread, Customs, Fault, FaultKind, Guide, Inbound, Intake, Limit,
    Markup, Opened, Part, Platform, Sender, Setup, Traits, UserIds,
};

const ID: &str = "sms";

pub const PLATFORM: Platform = Platform {
    id: ID,
    customs: Customs { user_ids: UserIds::PhoneNumbers, ..Customs::USUAL },
    guide: Guide {
        title: "SMS (Twilio)",
        steps: &[
            "Get a number that can send SMS at https://console.twilio.com.",
            "Put an HTTPS proxy or tunnel before http://127.0.0.1:8080/webhooks/twilio.",
            "Enter that address, with HTTP POST, under the number's \"A message comes in\".",
        ],
        asks: &[
            ("TWILIO_ACCOUNT_SID", "The account's SID (AC…)"),
            ("TWILIO_AUTH_TOKEN", "The auth token"),
            ("TWILIO_PHONE_NUMBER", "The Twilio number, like +15551234567"),
            (
                "SMS_WEBHOOK_URL",
                "The address that Twilio calls, like https://bot.example.org/webhooks/twilio",
            ),
        ],
        user_id: "phone number, like +15551234567",
        sign_in: None,
    },
    extra: &[
        "account_sid",
        "auth_token",
        "phone_number",
        "webhook_url",
        "webhook_host",
        "webhook_port",
        "base_url",
        "pace_ms",
    ],
    variables: &[
        "TWILIO_ACCOUNT_SID",
        "TWILIO_AUTH_TOKEN",
        "TWILIO_PHONE_NUMBER",
        "SMS_WEBHOOK_URL",
        "SMS_WEBHOOK_HOST",
        "SMS_WEBHOOK_PORT",
    ],
    address,
    open,
};

const MAX_CALL_BYTES: usize = 64 << 10;
const MAX_MMS_BYTES: usize = 5_000_000;

struct Sms {
    api: Api,
    http: Http,
    /// With the version.
    base: Url,
    account: String,
    token: String,
    number: String,
    door: Door,
    /// The door, as Twilio reaches it.
    public: Option<Url>,
    shelf: Shelf,
    pace: Duration,
}

fn open(setup: &Setup<'_>) -> Opened {
    let names = [
        ("TWILIO_ACCOUNT_SID", "account_sid"),
        ("TWILIO_AUTH_TOKEN", "auth_token"),
        ("TWILIO_PHONE_NUMBER", "phone_number"),
    ];
    let Some([account, token, number]) = setting::credentials(setup, names)? else { return Ok(None) };
    if !account.starts_with("AC") {
        return Err(
            "TWILIO_ACCOUNT_SID does not start with AC; copy the account's SID, and not an API key's".into(),
        );
    }
    let (number, _) =
        address(&number).map_err(|flaw| format!("TWILIO_PHONE_NUMBER cannot be used: {flaw}"))?;
    let token = setting::token(&token, "TWILIO_AUTH_TOKEN")?;
    let api = Api::new("Twilio", setup.http, &[&token, &calls::basic(&account, &token)]);
    let (host, port) = (("SMS_WEBHOOK_HOST", "webhook_host"), ("SMS_WEBHOOK_PORT", "webhook_port"));
    Ok(Some(Arc::new(Sms {
        api,
        http: setup.http.clone(),
        base: api::under(
            &setting::base_url(setup, ID, "base_url", "https://api.twilio.com")?,
            &["2010-04-01"],
        ),
        door: Door::read(setup, ID, host, port, 8080)?.at("/webhooks/twilio").taking(MAX_CALL_BYTES),
        public: setting::url(setup, "SMS_WEBHOOK_URL", "webhook_url")?,
        shelf: Shelf::new(setup.home, ID, &token),
        pace: setting::pace(setup, ID)?,
        account,
        token,
        number,
    })))
}

/// The plus may be missing, since YAML reads `+15551234567` as a number.
fn address(target: &str) -> Result<ChatAndThread, String> {
    let digits = target.trim().trim_start_matches('+').replace([' ', '-', '.', '(', ')'], "");
    let is_number = (7..=15).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
    match is_number && !digits.starts_with('0') {
        true => Ok((format!("+{digits}"), None)),
        false => {
            Err(format!("`{target}` is no phone number; write it with its country code, like +15551234567"))
        }
    }
}

#[async_trait]
impl Adapter for Sms {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Plain,
            limit: Limit::Utf16(1600),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: self.pace,
            max_file_bytes: 25_000_000,
            files_with_text: false,
        }
    }

    async fn check(&self) -> Result<String, Fault> {
        self.public()?;
        let found = self.get(&["IncomingPhoneNumbers.json"], &[("PhoneNumber", &self.number)]).await?;
        scalar(&found["incoming_phone_numbers"][0]["phone_number"]).ok_or_else(|| {
            let cause = format!("the account has no number {}; check TWILIO_PHONE_NUMBER", self.number);
            Fault::new(FaultKind::Unusable, cause)
        })
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let (public, gap) = match self.public().and_then(|public| Ok((public, missed::Gap::of(intake)?))) {
            Ok(both) => both,
            Err(fault) => return fault,
        };
        tokio::select! {
            // The door opens first, so that nothing falls between the two.
            biased;
            fault = self.door.serve(intake, |call| self.take(public, &gap, intake, call)) => fault,
            fault = self.catch_up(&gap, intake) => fault,
        }
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        let mut fields = vec![("From", self.number.clone()), ("To", part.to.chat.clone())];
        fields.extend(self.public.as_ref().map(|public| ("StatusCallback", public.to_string())));
        fields.push(match part.files.first() {
            Some(path) => self.shelved(part.key, Upload::read(path).await?).await?,
            None => ("Body", part.plain.into()),
        });
        let request = self.api.request(Method::POST, self.url(&["Messages.json"]))?;
        let sent = self.call(with_form(request, &fields)).await?;
        scalar(&sent["sid"]).ok_or_else(|| self.api.unnamed())
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let url = self.api.file_url(&attachment.source, &self.base, &[".twilio.com"])?;
        // Twilio redirects to its store, and the client leaves the credentials behind when the host changes.
        let request = self.http.request(Method::GET, url).map_err(|error| self.api.lost(&error))?;
        self.api.download(request.basic_auth(&self.account, Some(&self.token)), limit).await
    }
}

impl Sms {
    fn public(&self) -> Result<&Url, Fault> {
        self.public.as_ref().ok_or_else(|| {
            let cure = "set SMS_WEBHOOK_URL to the address that Twilio calls, which its signature covers";
            Fault::new(FaultKind::Unusable, format!("SMS can be sent but not received; {cure}"))
        })
    }

    fn url(&self, path: &[&str]) -> Url {
        api::under(&api::under(&self.base, &["Accounts", &self.account]), path)
    }

    async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value, Fault> {
        let mut url = self.url(path);
        url.query_pairs_mut().extend_pairs(query);
        self.call(self.api.request(Method::GET, url)?).await
    }

    async fn call(&self, request: RequestBuilder) -> Result<Value, Fault> {
        let reply = self.api.call(request.basic_auth(&self.account, Some(&self.token))).await?;
        if reply.status.is_success() {
            return Ok(reply.json);
        }
        let mut fault = self.api.refusal(&reply, text(&reply.json["message"]));
        fault.message +=
            &scalar(&reply.json["code"]).map(|code| format!("; {}", cure(&code))).unwrap_or_default();
        Err(fault)
    }

    /// Twilio takes no upload. It fetches an image, and any other file goes as a link.
    async fn shelved(&self, key: &str, file: Upload) -> Result<(&'static str, String), Fault> {
        let public = self.public.as_ref().ok_or_else(|| {
            Fault::new(FaultKind::Refused, "Twilio takes files only by their address; set SMS_WEBHOOK_URL")
        })?;
        let link = self.shelf.put(key, &file).await?.link(public);
        Ok(match file.media_type.as_str() {
            "image/jpeg" | "image/png" | "image/gif" if file.bytes.len() <= MAX_MMS_BYTES => {
                ("MediaUrl", link)
            }
            _ => ("Body", format!("{}\n{link}", file.name)),
        })
    }
}

fn cure(code: &str) -> String {
    match code {
        "20003" => "copy TWILIO_ACCOUNT_SID and TWILIO_AUTH_TOKEN again".into(),
        "21610" => "the recipient has opted out, and must write START".into(),
        "30034" => "register the number for A2P 10DLC, which carriers in the US require".into(),
        _ => format!("see https://www.twilio.com/docs/api/errors/{code}"),
    }
}

/// `media` are addresses and types.
fn arrival(id: &str, from: &str, words: &str, media: Vec<(String, String)>) -> Inbound {
    let attachment = |(source, media_type): (String, String)| {
        let ending = media_type.split_once('/').map_or("bin", |(_, subtype)| subtype);
        Attachment { name: format!("media.{ending}"), media_type: Some(media_type), source, voice: false }
    };
    let attachments = media.into_iter().map(attachment).collect();
    Inbound {
        key: id.into(),
        chat: Address { platform: ID.into(), chat: from.into(), thread: None },
        chat_name: None,
        parent: None,
        direct: true,
        sender: Sender { id: from.into(), name: from.into(), verified: true, roles: Vec::new() },
        body: Body::Message {
            id: id.into(),
            text: words.into(),
            mentioned: false,
            quoted: None,
            attachments,
        },
        ticket: None,
    }
}
