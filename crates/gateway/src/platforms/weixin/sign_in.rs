//! Gets a bot's token by a code that its owner scans.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use talaria_net::Url;
use tokio::time::{Instant, sleep_until};

use super::ilink::{HOSTS, Ilink};
use crate::adapter::{Fault, FaultKind, Setup};
use crate::platforms::api::text;

const CODES: usize = 3;
const PATIENCE: Duration = Duration::from_secs(480);
const BETWEEN_POLLS: Duration = Duration::from_secs(1);
const ALLOWED: &str = "WEIXIN_ALLOWED_USERS";

type Variables = Vec<(&'static str, String)>;
type Ask<'a> = &'a (dyn Fn(&str) -> Option<String> + Send + Sync);

pub fn sign_in<'a>(
    setup: &'a Setup<'a>,
    show: &'a (dyn Fn(&str) + Send + Sync),
    ask: Ask<'a>,
) -> BoxFuture<'a, Result<Variables, Fault>> {
    Box::pin(async move {
        let deadline = Instant::now() + PATIENCE;
        for _ in 0..CODES {
            let mut ilink = Ilink::new(setup, None).map_err(failed)?;
            let body = json!({ "local_token_list": [] });
            let request = ilink.request("get_bot_qrcode", &[("bot_type", "3")], Some(&body))?;
            let code = ilink.judged(ilink.call(request).await?)?;
            show(
                code["qrcode_img_content"]
                    .as_str()
                    .ok_or_else(|| failed("WeChat gave no code; try later"))?,
            );
            if let Some(granted) = watch(&mut ilink, text(&code["qrcode"]), ask, deadline).await? {
                return variables(setup, &ilink, &granted);
            }
        }
        Err(failed(format!("{CODES} codes have expired; run this again with your phone at hand")))
    })
}

/// `None` once the code can no longer be used.
async fn watch(
    ilink: &mut Ilink,
    code: &str,
    ask: Ask<'_>,
    deadline: Instant,
) -> Result<Option<Value>, Fault> {
    let (mut number, mut cause) = (None::<String>, "the code was not confirmed in time".to_owned());
    while Instant::now() < deadline {
        let next_poll = Instant::now() + BETWEEN_POLLS;
        let given = number.as_deref().map(|number| ("verify_code", number.trim()));
        let query: Vec<_> = [("qrcode", code)].into_iter().chain(given).collect();
        // The poll is held open, and whatever lies between may cut it.
        let answer = ilink.call(ilink.request("get_qrcode_status", &query, None)?).await;
        let answer = answer.inspect_err(|fault| cause.clone_from(&fault.message)).unwrap_or_default();
        match text(&answer["status"]) {
            "confirmed" => return Ok(Some(answer)),
            "expired" | "verify_code_blocked" => return Ok(None),
            "binded_redirect" => return Err(failed("this bot is signed in already; keep its present token")),
            "scaned" => number = None,
            "scaned_but_redirect" if answer["redirect_host"].is_string() => {
                ilink.base = own(ilink, &format!("https://{}", text(&answer["redirect_host"])))?;
            }
            "need_verifycode" => {
                let question = match number {
                    None => "The number that WeChat shows on your phone:",
                    Some(_) => "That was not it. The number that WeChat shows:",
                };
                number = Some(ask(question).ok_or_else(|| failed("no number was given; run this again"))?);
            }
            _ => {}
        }
        sleep_until(next_poll).await;
    }
    Err(failed(format!("{cause}; run this again")))
}

fn variables(setup: &Setup<'_>, ilink: &Ilink, granted: &Value) -> Result<Variables, Fault> {
    let field = |name: &str| granted[name].as_str().filter(|value| !value.is_empty()).map(str::to_owned);
    let token = field("bot_token").ok_or_else(|| failed("WeChat gave no token; run this again"))?;
    let base = field("baseurl").map(|url| own(ilink, &url)).transpose()?;
    let others = [
        ("WEIXIN_ACCOUNT_ID", field("ilink_bot_id")),
        ("WEIXIN_BASE_URL", base.map(|url| url.as_str().trim_end_matches('/').to_owned())),
        (ALLOWED, field("ilink_user_id").filter(|_| (setup.variable)(ALLOWED).is_none())),
    ];
    let given = others.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Ok([("WEIXIN_TOKEN", token)].into_iter().chain(given).collect())
}

fn own(ilink: &Ilink, url: &str) -> Result<Url, Fault> {
    let foreign = |_| failed("the sign-in was sent to a host that is not WeChat's; check WEIXIN_BASE_URL");
    ilink.api.file_url(url, &ilink.base, HOSTS).map_err(foreign)
}

fn failed(cause: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Unusable, cause)
}
