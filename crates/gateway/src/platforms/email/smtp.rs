//! Writes a mail and hands it to the SMTP server. Only a failure during the handing over is in doubt.

use lettre::Message;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, MultiPart, SinglePart};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;

use super::mail::{Thread, is_reply, one_line};
use super::{Email, Security, TIMEOUT};
use crate::adapter::{Fault, FaultKind, Part};
use crate::platforms::api::{TRANSFER_TIMEOUT, Upload};

const SUBJECT_CHARS: usize = 70;

pub async fn send(email: &Email, part: &Part<'_>) -> Result<String, Fault> {
    let server = &email.smtp;
    let (mail, thread) = compose(email, part).await?;
    let mut connection = server.within(TIMEOUT, FaultKind::Passing, connect(email)).await?;
    let handing_over = async {
        connection.send(mail.envelope(), &mail.formatted()).await.map_err(|error| match error.status() {
            Some(code) if u16::from(code) == 530 => server.refused_login(error),
            _ if error.is_transient() => {
                server.fault(FaultKind::Passing, format!("put the mail off: {error}"))
            }
            _ if error.is_permanent() || error.is_client() => {
                server.fault(FaultKind::Refused, format!("refused the mail: {error}"))
            }
            _ => server.fault(FaultKind::InDoubt, format!("did not confirm the mail: {error}")),
        })
    };
    server.within(TRANSFER_TIMEOUT, FaultKind::InDoubt, handing_over).await?;
    // The mail is taken, and recording that must not wait for a goodbye.
    tokio::spawn(async move { drop(tokio::time::timeout(TIMEOUT, connection.quit()).await) });
    Ok(serde_json::json!(thread).to_string())
}

pub async fn log_in(email: &Email) -> Result<(), Fault> {
    email.smtp.within(TIMEOUT, FaultKind::Passing, connect(email)).await.map(drop)
}

async fn connect(email: &Email) -> Result<AsyncSmtpConnection, Fault> {
    let (server, hello) = (&email.smtp, ClientId::default());
    let lost = |error: Error| server.unreachable(error);
    let tls = |wanted: Security| {
        talaria_net::tls::install_provider();
        (server.security == wanted).then(|| TlsParameters::new(server.host.clone())).transpose().map_err(lost)
    };
    let place = (server.host.as_str(), server.port);
    let connecting = AsyncSmtpConnection::connect_tokio1(place, None, &hello, tls(Security::Tls)?, None);
    let mut connection = connecting.await.map_err(lost)?;
    if let Some(tls) = tls(Security::StartTls)? {
        connection.starttls(tls, &hello).await.map_err(lost)?;
    }
    // A relay that asks for no login offers none.
    if connection.server_info().get_auth_mechanism(DEFAULT_MECHANISMS).is_some() {
        let credentials = Credentials::new(email.username.clone(), email.password.clone());
        let login = connection.auth(DEFAULT_MECHANISMS, &credentials).await;
        login
            .map_err(|error| if error.is_permanent() { server.refused_login(error) } else { lost(error) })?;
    }
    Ok(connection)
}

async fn compose(email: &Email, part: &Part<'_>) -> Result<(Message, Thread), Fault> {
    let refused = |cause: String| Fault::new(FaultKind::Refused, cause);
    let to = super::address(&part.to.chat).map_err(refused)?.0;
    let to: lettre::Address = to.parse().map_err(|error| refused(format!("{to} is no address: {error}")))?;
    let answered = part.reply_to.and_then(|id| serde_json::from_str::<Thread>(id).ok());
    let automatic = if answered.is_some() { "auto-replied" } else { "auto-generated" };
    let Thread { subject, mut ids } = answered.unwrap_or_default();
    let subject = match subject {
        subject if subject.is_empty() => headline(part),
        subject if is_reply(&subject) => subject,
        subject => format!("Re: {subject}"),
    };
    // The same on a resend, so that a mail program can tell that it has this one.
    let id = format!("talaria.{}@{}", part.key, email.address.domain());
    let header = |name, value: &str| HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned());
    let mut mail = Message::builder()
        .from(email.address.clone().into())
        .to(to.into())
        .subject(one_line(&subject, usize::MAX))
        .message_id(Some(format!("<{id}>")))
        .raw_header(header("Auto-Submitted", automatic))
        .raw_header(header("X-Auto-Response-Suppress", "All"));
    if let Some(last) = ids.last() {
        let all: Vec<String> = ids.iter().map(|id| format!("<{id}>")).collect();
        mail = mail.in_reply_to(format!("<{last}>")).references(all.join(" "));
    }
    let mail = mail.multipart(body(part).await?);
    ids.truncate(1);
    ids.push(id);
    Ok((
        mail.map_err(|error| refused(format!("the mail cannot be written: {error}")))?,
        Thread { subject, ids },
    ))
}

async fn body(part: &Part<'_>) -> Result<MultiPart, Fault> {
    let plain = SinglePart::plain(part.plain.to_owned());
    let mut body = match part.text {
        Some(html) => {
            let both =
                MultiPart::alternative().singlepart(plain).singlepart(SinglePart::html(html.to_owned()));
            MultiPart::mixed().multipart(both)
        }
        None => MultiPart::mixed().singlepart(plain),
    };
    for path in part.files {
        let Upload { name, media_type, bytes } = Upload::read(path).await?;
        // MIME forbids encoding an enclosed mail, so one goes as a plain file.
        let media_type =
            if media_type.starts_with("message/") { "application/octet-stream" } else { &media_type };
        let media_type = ContentType::parse(media_type).unwrap_or(ContentType::TEXT_PLAIN);
        body = body.singlepart(Attachment::new(one_line(&name, 200)).body(bytes, media_type));
    }
    Ok(body)
}

/// The subject of a mail that answers none.
fn headline(part: &Part<'_>) -> String {
    let mut lines = part.plain.lines().map(|line| one_line(line, SUBJECT_CHARS));
    lines.find(|line| !line.is_empty()).unwrap_or("From Talaria".to_owned())
}
