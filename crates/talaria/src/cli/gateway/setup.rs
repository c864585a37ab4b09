//! `talaria gateway setup`: asks for one platform's credentials, and has the platform judge them.
//!
//! Invariant: `.env` changes only at the end, once they work or the user insists.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use talaria_gateway::adapter::{Platform, Setup, SignIn};
use talaria_gateway::platforms::PLATFORMS;

use crate::cli::config::load_aloud;
use crate::cli::{ask, output};
use crate::config::Loaded;
use crate::config::secrets::names_a_secret;
use crate::home::Home;
use crate::{daemon, dotenv, models};

const PATIENCE: Duration = Duration::from_secs(90);
const NOT_SAVED: &str = "nothing was saved";

pub async fn run(home: &Home, named: Option<&str>) -> Result<()> {
    let loaded = load_aloud(home)?;
    let platform = match named {
        Some(name) => find(name)?,
        None if ask::is_possible() => choose(&loaded)?,
        None => bail!("name the platform to check, as in `talaria gateway setup telegram`"),
    };
    let mut draft = Draft { loaded, platform, variables: Vec::new() };
    if !ask::is_possible() {
        return draft.check().await;
    }
    for (number, step) in (1..).zip(platform.guide.steps) {
        output::note(&format!("{number}. {step}"));
    }
    loop {
        draft.ask_for_credentials().await?;
        let Err(error) = draft.check().await else { break };
        output::error(&format!("{error:#}"));
        let ways = vec![("Enter them again".to_owned(), true), ("Save them all the same".to_owned(), false)];
        if !ask::select("What now?", ways)?.context(NOT_SAVED)? {
            break;
        }
    }
    draft.ask_for_the_owner()?;
    draft.save()
}

fn find(name: &str) -> Result<&'static Platform> {
    let id = name.trim().to_lowercase().replace('-', "_");
    PLATFORMS.iter().find(|platform| platform.id == id).with_context(|| {
        let ids: Vec<_> = PLATFORMS.iter().map(|platform| platform.id).collect();
        format!("there is no platform `{name}`\n\nhint: the platforms are {}", ids.join(", "))
    })
}

fn choose(loaded: &Loaded) -> Result<&'static Platform> {
    let view = daemon::view(loaded, None)?;
    let line = |platform: &'static Platform| {
        let state = if view.platform(platform.id).is_some() { "  (set up)" } else { "" };
        (format!("{:<16}{}{state}", platform.id, platform.guide.title), platform)
    };
    ask::select("Which platform?", PLATFORMS.iter().map(line).collect())?.context(NOT_SAVED)
}

/// The settings as they would be with the answers so far.
struct Draft {
    loaded: Loaded,
    platform: &'static Platform,
    variables: Vec<(String, String)>,
}

impl Draft {
    async fn ask_for_credentials(&mut self) -> Result<()> {
        let guide = &self.platform.guide;
        if let Some(sign_in) = guide.sign_in
            && output::agrees("Sign in by scanning a code?", true)?
        {
            return self.sign_in(sign_in).await;
        }
        for (variable, question) in guide.asks {
            let present = self.loaded.env.get(variable);
            let typed = match (names_a_secret(variable), &present) {
                (true, Some(_)) => {
                    Some(ask::secret(&format!("{question} (Enter keeps it):"))?.context(NOT_SAVED)?)
                }
                (true, None) => Some(ask::secret(&format!("{question}:"))?.context(NOT_SAVED)?),
                (false, _) => ask::text(&format!("{question}:"), present.as_deref().unwrap_or_default())?,
            };
            match typed.as_deref().map(str::trim) {
                Some("") => {}
                typed => self.set(variable, typed.unwrap_or_default()),
            }
        }
        Ok(())
    }

    async fn sign_in(&mut self, sign_in: SignIn) -> Result<()> {
        let Loaded { config, env, home, .. } = &self.loaded;
        let own = config.messaging.platforms.get(self.platform.id).cloned().unwrap_or_default();
        let (variable, http) = (|name: &str| env.get(name), models::http(env));
        let setup =
            Setup { token: None, extra: &own.extra, variable: &variable, http: &http, home: &home.path };
        let variables = sign_in(&setup, &show_code, &|question| ask::text(question, "").ok()?).await?;
        variables.into_iter().for_each(|(name, value)| self.set(name, &value));
        Ok(())
    }

    async fn check(&self) -> Result<()> {
        let Platform { id, guide, .. } = self.platform;
        let verdict = self.verdict().await.with_context(|| format!("{} does not work", guide.title))?;
        output::print(format!("{id} works: {verdict}\n")).map_err(Error::from)
    }

    async fn verdict(&self) -> Result<String> {
        let Platform { id, guide, .. } = self.platform;
        let view = daemon::view(&self.loaded, None)?;
        if let Some((_, cause)) = view.broken.iter().find(|(broken, _)| broken == id) {
            bail!("{cause}");
        }
        let Some(open) = view.platform(id) else {
            if view.settings.platforms.get(*id).is_some_and(|own| own.enabled == Some(false)) {
                bail!("it is switched off\n\nhint: run `talaria config set platforms.{id}.enabled true`");
            }
            let names: Vec<_> = guide.asks.iter().map(|(variable, _)| *variable).collect();
            bail!("it has no credentials\n\nhint: run this in a terminal, or set {}", names.join(", "));
        };
        view.warnings.iter().for_each(|warning| output::warning(warning));
        let late = |_| anyhow!("it did not answer within {} seconds; check the network", PATIENCE.as_secs());
        Ok(tokio::time::timeout(PATIENCE, open.adapter.check()).await.map_err(late)??)
    }

    fn ask_for_the_owner(&mut self) -> Result<()> {
        let Platform { id, guide, .. } = self.platform;
        let view = daemon::view(&self.loaded, None)?;
        // An id that is listed for every platform may be another one's.
        let everywhere = self.loaded.env.get("GATEWAY_ALLOWED_USERS").unwrap_or_default();
        let mut listed = view
            .platform(id)
            .into_iter()
            .flat_map(|open| open.access.owners.iter().chain(&open.access.allowed));
        let is_known = listed.any(|user| !everywhere.contains(user));
        if guide.user_id.is_empty() || is_known {
            return Ok(());
        }
        match ask::text(&format!("Your own {} (or Enter, to pair later):", guide.user_id), "")? {
            Some(user) => self
                .set(&format!("{}ALLOWED_USERS", self.platform.prefixes().pop().unwrap_or_default()), &user),
            None => output::note(&format!(
                "Write to the bot, which answers with a code. Then run `talaria pairing approve {id} CODE --owner`."
            )),
        }
        Ok(())
    }

    /// An empty value takes the variable out.
    fn set(&mut self, name: &str, value: &str) {
        if self.loaded.env.get(name).unwrap_or_default() != value {
            self.loaded.env.set(name, value);
            self.variables.push((name.to_owned(), value.to_owned()));
        }
    }

    fn save(self) -> Result<()> {
        let (home, file) = (&self.loaded.home, self.loaded.home.env());
        home.update(&file, |text| {
            let mut variables = self.variables.iter();
            variables.try_fold(text.to_owned(), |text, (name, value)| {
                dotenv::edit(&text, name, Some(value.as_str()).filter(|value| !value.is_empty()))
            })
        })?;
        output::note(&format!(
            "Saved in {}. A running gateway takes it up by itself; `talaria gateway run` starts one.\n\
             Send /sethome in the chat that should get alerts and jobs' results.",
            file.display()
        ));
        Ok(())
    }
}

fn show_code(text: &str) {
    if let Ok(code) = QrCode::new(text) {
        // Most terminals are dark, and scanners want dark on light.
        output::note(&code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build());
    }
    output::note(&format!("Scan this, or open {}", talaria_tui::sanitize(text)));
}
