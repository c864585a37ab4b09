//! Connects, takes a nick, and logs in to the bot's account.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::line::Line;
use super::session::{Session, Wire};
use super::settings::Settings;
use crate::adapter::{Fault, FaultKind};
use crate::platforms::api::harmless;

const PATIENCE: Duration = Duration::from_secs(75);
const NICKSERV_PATIENCE: Duration = Duration::from_secs(20);
const SASL_CHUNK_BYTES: usize = 400;
const CHECK_PASSWORD: &str = "check IRC_NICKSERV_PASSWORD, and IRC_ACCOUNT if it is not the nick";

pub async fn connect(settings: &Arc<Settings>) -> Result<Session, Fault> {
    let login = async {
        let mut session = Session::new(settings.clone(), dial(settings).await?);
        if let (false, Some(password)) = (register(&mut session).await?, &settings.password) {
            identify(&mut session, password).await?;
        }
        Ok(session)
    };
    let late =
        |_| Fault::new(FaultKind::Passing, "the IRC server does not answer; check IRC_PORT and IRC_USE_TLS");
    timeout(PATIENCE, login).await.map_err(late)?.map_err(harmless)
}

async fn dial(Settings { host, port, tls, .. }: &Settings) -> Result<Box<dyn Wire>, Fault> {
    let stream = TcpStream::connect((host.as_str(), *port)).await.map_err(|error| {
        Fault::new(
            FaultKind::Passing,
            format!("cannot reach {host}:{port}: {error}; check IRC_SERVER and IRC_PORT"),
        )
    })?;
    if !tls {
        return Ok(Box::new(stream));
    }
    let secured = talaria_net::tls::secure(host, stream).await.map_err(|error| {
        let kind = if error.transient { FaultKind::Passing } else { FaultKind::Unusable };
        Fault::new(kind, format!("no TLS with {host}:{port}: {error}; check IRC_PORT and IRC_USE_TLS"))
    })?;
    Ok(Box::new(secured))
}

/// Says whether SASL has logged the bot in.
async fn register(session: &mut Session) -> Result<bool, Fault> {
    let settings = session.settings.clone();
    let sasl_password = settings.password.as_ref().filter(|_| settings.use_sasl);
    let password = settings.server_password.iter().map(|password| format!("PASS :{password}"));
    let greeting =
        ["CAP LS 302".into(), format!("NICK {}", settings.nick), "USER talaria 0 * :Talaria".into()];
    session.write(password.chain(greeting)).await?;
    let (mut wanted, mut is_logged_in) = (Vec::new(), false);
    let mut other_nicks =
        ["_", "__", "_1", "_2"].into_iter().map(|end| format!("NICK {}{end}", settings.nick));
    loop {
        let line = session.next().await?;
        let unusable = |cure: &str| session.refusal(FaultKind::Unusable, &line, cure);
        let answer = match (line.command.as_str(), line.parameter(1)) {
            ("001", _) => {
                line.parameter(0).clone_into(&mut session.nick);
                return Ok(is_logged_in);
            }
            ("CAP", "LS") => {
                wanted.extend(capabilities(&line, sasl_password.is_some()));
                match line.parameter(2) {
                    "*" => continue,
                    _ if wanted.is_empty() => vec!["CAP END".to_owned()],
                    _ => vec![format!("CAP REQ :{}", wanted.join(" "))],
                }
            }
            ("CAP", "ACK") => {
                session.tags_accounts = wanted.contains(&"account-tag");
                vec![if wanted.contains(&"sasl") { "AUTHENTICATE PLAIN" } else { "CAP END" }.to_owned()]
            }
            ("AUTHENTICATE", _) => {
                sasl_password.map_or_else(Vec::new, |secret| plain(&settings.account, secret))
            }
            ("CAP", "NAK") | ("903", _) => {
                is_logged_in = line.command == "903";
                vec!["CAP END".to_owned()]
            }
            ("902" | "904" | "905", _) => return Err(unusable(CHECK_PASSWORD)),
            ("464", _) => return Err(unusable("check IRC_SERVER_PASSWORD")),
            ("465", _) => return Err(unusable("ask the network's staff")),
            ("432", _) => return Err(unusable("choose another IRC_NICKNAME")),
            // Often the bot's own last connection holds it still.
            ("433" | "436" | "437", _) => {
                vec![other_nicks.next().ok_or_else(|| unusable("choose another IRC_NICKNAME"))?]
            }
            _ => continue,
        };
        session.write(answer).await?;
    }
}

/// Those that are on offer and of use.
fn capabilities(offer: &Line, has_password: bool) -> impl Iterator<Item = &'static str> {
    let offered = offer.last().split(' ').map(|word| word.split_once('=').unwrap_or((word, "PLAIN")));
    offered.filter_map(move |offered| match offered {
        ("account-tag", _) => Some("account-tag"),
        ("message-tags", _) => Some("message-tags"),
        ("sasl", ways) if has_password && ways.split(',').any(|way| way == "PLAIN") => Some("sasl"),
        _ => None,
    })
}

fn plain(account: &str, password: &str) -> Vec<String> {
    let proof = BASE64_STANDARD.encode(format!("\0{account}\0{password}"));
    let chunks = proof.as_bytes().chunks(SASL_CHUNK_BYTES).map(String::from_utf8_lossy);
    let end = proof.len().is_multiple_of(SASL_CHUNK_BYTES).then_some("+".into());
    chunks.chain(end).map(|chunk| format!("AUTHENTICATE {chunk}")).collect()
}

/// NickServ's answers follow no standard, so one that is not understood stops nothing.
async fn identify(session: &mut Session, password: &str) -> Result<(), Fault> {
    session.write([format!("PRIVMSG NickServ :IDENTIFY {} {password}", session.settings.account)]).await?;
    let verdict = async {
        loop {
            let line = session.next().await?;
            let is_notice = line.command == "NOTICE" && line.source.eq_ignore_ascii_case("nickserv");
            let says = |words: &[&str]| {
                is_notice && words.iter().any(|words| line.last().to_lowercase().contains(words))
            };
            if line.command == "900" || says(&["now identified", "now recognized", "now logged in"]) {
                return Ok(());
            }
            if line.command == "401"
                || says(&["invalid", "incorrect", "isn't registered", "not a registered"])
            {
                return Err(session.refusal(FaultKind::Unusable, &line, CHECK_PASSWORD));
            }
        }
    };
    timeout(NICKSERV_PATIENCE, verdict).await.unwrap_or_else(|_| {
        tracing::warn!("irc: NickServ has not confirmed the login; {CHECK_PASSWORD}");
        Ok(())
    })
}
