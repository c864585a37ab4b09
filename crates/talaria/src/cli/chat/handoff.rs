//! `/handoff`: the owner's next message in a chat goes on with the terminal's session.

use anyhow::{Context, Error, Result, bail};
use talaria_gateway::{offer_session, render};
use talaria_protocol::{Delivery, Journal, Letter, Post};

use crate::cli::output;
use crate::features::messaging::{self, PATIENCE};
use crate::home::Home;
use crate::models::ConfiguredModels;
use crate::{config, daemon};

pub async fn run(home: &Home, session: &str, target: &str) -> Result<()> {
    let loaded = config::load(home)?;
    let models = ConfiguredModels::new(home, &loaded);
    let (store, outbox) = (models.store()?, messaging::open(&loaded, &models).map_err(Error::msg)?);
    let info = store.stored(session).context("nothing has been said yet, so there is nothing to hand off")?;
    let [destination] = &outbox.resolve(target, None).map_err(Error::msg)?[..] else {
        bail!("name one chat, such as telegram; `talaria send --list` shows them")
    };
    let to = &destination.address;
    offer_session(&*store, to, session)?;
    let letter = Letter {
        key: format!("handoff:{session}:{}", jiff::Timestamp::now().as_millisecond()),
        to: to.clone(),
        text: format!(
            "Your next message here goes on with: {}",
            render::literal(&info.title.unwrap_or(info.preview))
        ),
        files: Vec::new(),
        from: "the terminal".to_owned(),
        urgent: true,
        expires_at_ms: None,
        tell_session: false,
        outside: None,
    };
    let key = letter.key.clone();
    outbox.post(letter).await.map_err(Error::msg)?;
    if let Delivery::Waiting { reason } | Delivery::Dropped { reason } =
        outbox.deliver(&key, PATIENCE).await.map_err(Error::msg)?
    {
        output::warning(&format!("the chat has not been told: {reason}"));
    }
    if daemon::running(home).is_none() {
        output::warning("the gateway is not running; start it with `talaria gateway run`");
    }
    Ok(output::print(format!("Your next message in {to} goes on with session {session}."))?)
}
