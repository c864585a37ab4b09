//! Email: IMAP in, SMTP out. A correspondent is one chat, and an answer joins the thread that it answers.

mod imap;
mod mail;
pub mod quotes;
mod smtp;
pub mod trust;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{api, setting};
use crate::adapter::{
    Adapter, Attachment, Customs, Fault, FaultKind, Guide, Intake, Limit, Markup, Opened, Part, Platform,
    Setup, Traits,
};

pub const PLATFORM: Platform = Platform {
    id: "email",
    // An inbox is full of mail from people who never meant to reach an agent.
    customs: Customs { ignores_strangers: true, ..Customs::USUAL },
    guide: Guide {
        title: "Email",
        steps: &[
            "Give the agent a mailbox of its own, with IMAP switched on.",
            "Make an app password for it.",
        ],
        asks: &[
            ("EMAIL_ADDRESS", "The mailbox's address"),
            ("EMAIL_PASSWORD", "Its app password"),
            ("EMAIL_IMAP_HOST", "The IMAP server, like imap.example.org"),
            ("EMAIL_SMTP_HOST", "The SMTP server, like smtp.example.org"),
        ],
        user_id: "address",
        sign_in: None,
    },
    extra: &[
        "address",
        "aliases",
        "username",
        "password",
        "imap_host",
        "imap_port",
        "imap_security",
        "smtp_host",
        "smtp_port",
        "smtp_security",
        "poll_interval",
        "authserv_id",
        "skip_attachments",
    ],
    variables: &[
        "EMAIL_ADDRESS",
        "EMAIL_ALIASES",
        "EMAIL_USERNAME",
        "EMAIL_PASSWORD",
        "EMAIL_IMAP_HOST",
        "EMAIL_IMAP_PORT",
        "EMAIL_IMAP_SECURITY",
        "EMAIL_SMTP_HOST",
        "EMAIL_SMTP_PORT",
        "EMAIL_SMTP_SECURITY",
        "EMAIL_POLL_INTERVAL",
        "EMAIL_AUTHSERV_ID",
    ],
    address,
    open,
};

/// For a connection or a command.
const TIMEOUT: Duration = Duration::from_secs(60);

struct Email {
    address: lettre::Address,
    /// Every address that leads to this mailbox, in lower case.
    own: Vec<String>,
    username: String,
    password: String,
    imap: Server,
    smtp: Server,
    poll: Option<Duration>,
    authserv_id: Option<String>,
    skip_attachments: bool,
}

struct Server {
    /// `IMAP` or `SMTP`.
    protocol: &'static str,
    host: String,
    port: u16,
    security: Security,
}

#[derive(Clone, Copy, PartialEq)]
enum Security {
    Tls,
    StartTls,
    Plain,
}

fn open(setup: &Setup<'_>) -> Opened {
    let word = |key: &str| setting::word(setup, &format!("EMAIL_{}", key.to_uppercase()), key);
    let password = setting::exact(setup, "EMAIL_PASSWORD", "password").or(setup.token.map(str::to_owned));
    let Some(given) = word("address") else {
        return match password.and(word("imap_host")) {
            Some(_) => Err("EMAIL_ADDRESS is not set; set it to the mailbox's address".to_owned()),
            None => Ok(None),
        };
    };
    if password.is_none() && word("imap_host").is_none() {
        return Ok(None);
    }
    let listed = setup.extra.get("aliases").map(api::members).unwrap_or_default().iter().map(api::text);
    let written = word("aliases").unwrap_or_default();
    let own = [given.as_str()].into_iter().chain(listed).chain(written.split([',', '，', ';', ' ']));
    let own = own.filter(|alias| !alias.is_empty()).map(|alias| Ok(address(alias)?.0));
    Ok(Some(Arc::new(Email {
        own: own.collect::<Result<_, String>>()?,
        address: given.parse().map_err(|_| "EMAIL_ADDRESS is no address; write it like name@example.org")?,
        username: word("username").unwrap_or_else(|| given.clone()),
        password: password.ok_or("EMAIL_PASSWORD is not set; set it to the mailbox's app password")?,
        imap: Server::read(setup, "IMAP", 993, |port| port != 143)?,
        smtp: Server::read(setup, "SMTP", 587, |port| matches!(port, 465 | 994))?,
        poll: setting::number(setup, "EMAIL_POLL_INTERVAL", "poll_interval", 1..=86_400)?
            .map(Duration::from_secs),
        authserv_id: word("authserv_id"),
        skip_attachments: setting::switch(setup, None, "skip_attachments", false)?,
    })))
}

fn address(target: &str) -> Result<(String, Option<String>), String> {
    let plain = !target.contains(char::is_control) && target.parse::<lettre::Address>().is_ok();
    match plain {
        // Unicode's lower case would make the Kelvin sign a `k`, and so one person another.
        true => Ok((target.to_ascii_lowercase(), None)),
        false => Err(format!("{target:?} is no email address; write it like name@example.org")),
    }
}

impl Server {
    fn read(
        setup: &Setup<'_>,
        protocol: &'static str,
        usual_port: u16,
        starts_encrypted: fn(u16) -> bool,
    ) -> Result<Self, String> {
        let names =
            |name: &str| (format!("EMAIL_{protocol}_{name}"), format!("{protocol}_{name}").to_lowercase());
        let (variable, key) = names("HOST");
        let host = setting::word(setup, &variable, &key).unwrap_or_default();
        let ip = host.parse::<IpAddr>();
        if ip.is_err() && (host.is_empty() || host.contains([':', '/', ' ', '@'])) {
            return Err(format!("{variable} must be the server's name alone, such as mail.example.org"));
        }
        let (variable, key) = names("PORT");
        let port = setting::number(setup, &variable, &key, 1..=u16::MAX)?.unwrap_or(usual_port);
        let (variable, key) = names("SECURITY");
        let on_this_machine = host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback());
        let security = match setting::word(setup, &variable, &key).map(|word| word.to_lowercase()).as_deref()
        {
            None if starts_encrypted(port) => Security::Tls,
            Some("tls" | "ssl") => Security::Tls,
            None | Some("starttls") => Security::StartTls,
            Some("plain" | "none") if on_this_machine => Security::Plain,
            Some(other) => {
                return Err(format!(
                    "{variable} is `{other}`; set it to tls or starttls (plain is only for a server on this machine)"
                ));
            }
        };
        Ok(Self { protocol, host, port, security })
    }

    fn fault(&self, kind: FaultKind, cause: impl std::fmt::Display) -> Fault {
        Fault::new(kind, format!("the {} server {}:{} {cause}", self.protocol, self.host, self.port))
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Fault {
        let cure = format!("check the network and EMAIL_{}_HOST, _PORT and _SECURITY", self.protocol);
        self.fault(FaultKind::Passing, format!("cannot be reached: {cause}; {cure}"))
    }

    fn refused_login(&self, cause: impl std::fmt::Display) -> Fault {
        let cure = "check EMAIL_ADDRESS and EMAIL_PASSWORD, which most providers want to be an app password";
        self.fault(FaultKind::Unusable, format!("refused the login: {cause}; {cure}"))
    }

    /// A failure of the given kind if `work` takes longer than `limit`.
    async fn within<T>(
        &self,
        limit: Duration,
        kind: FaultKind,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let late = || self.fault(kind, format!("did not answer within {} seconds", limit.as_secs()));
        tokio::time::timeout(limit, work).await.map_err(|_| late())?
    }
}

impl Email {
    /// In case a server echoes it.
    fn without_password(&self, fault: Fault) -> Fault {
        Fault { message: fault.message.replace(&self.password, "[secret]"), ..fault }
    }
}

#[async_trait]
impl Adapter for Email {
    fn traits(&self) -> Traits {
        Traits {
            markup: Markup::Html,
            limit: Limit::Characters(100_000),
            edits: false,
            buttons: false,
            idempotent_for: None,
            pace: Duration::from_secs(1),
            // Encoded, that is the 25 MB that most servers take.
            max_file_bytes: 18 << 20,
            files_with_text: true,
        }
    }

    fn threads_by_reply(&self) -> bool {
        true
    }

    async fn check(&self) -> Result<String, Fault> {
        let logins = tokio::try_join!(imap::log_in(self), smtp::log_in(self));
        logins.map(|_| self.address.to_string()).map_err(|fault| self.without_password(fault))
    }

    async fn listen(&self, intake: &dyn Intake) -> Fault {
        let Err(fault) = imap::listen(self, intake).await;
        self.without_password(fault)
    }

    async fn send(&self, part: &Part<'_>) -> Result<String, Fault> {
        smtp::send(self, part).await.map_err(|fault| self.without_password(fault))
    }

    async fn download(&self, attachment: &Attachment, limit: usize) -> Result<Vec<u8>, Fault> {
        let file =
            imap::download(self, &attachment.source).await.map_err(|fault| self.without_password(fault))?;
        match file.len() <= limit {
            true => Ok(file),
            false => Err(Fault::new(FaultKind::Refused, format!("the file is larger than {limit} bytes"))),
        }
    }
}
