//! `talaria mcp login`.

use std::process::Stdio;

use anyhow::{Result, anyhow, ensure};
use talaria_mcp::client::{Login, Server};
use tokio::sync::oneshot;

use super::{configured, key_of, usable};
use crate::cli::config::{change, load_aloud};
use crate::cli::{ask, output};
use crate::home::Home;

pub async fn run_all(home: &Home) -> Result<()> {
    let servers = load_aloud(home)?.config.mcp_servers;
    let with_login = servers.iter().filter(|(_, settings)| settings.url.is_some() && settings.uses_oauth());
    let names: Vec<&str> = with_login.map(|(name, _)| name.as_str()).collect();
    if names.is_empty() {
        output::print("No MCP server has `auth: oauth`.")?;
    }
    let (mut paste, mut failed) = (Paste::default(), Vec::new());
    for name in names {
        output::note(&format!("Logging in to {name}."));
        if let Err(error) = run(home, name, &mut paste).await {
            output::error(&format!("{error:#}"));
            failed.push(name);
        }
    }
    ensure!(
        failed.is_empty(),
        "it failed for {}; try again with `talaria mcp login NAME`",
        failed.join(", ")
    );
    Ok(())
}

pub async fn run(home: &Home, name: &str, paste: &mut Paste) -> Result<()> {
    let mut loaded = load_aloud(home)?;
    let mut settings = configured(&loaded, name)?.clone();
    ensure!(
        settings.url.is_some(),
        "{name} runs on this machine, so it has no login; give it keys in its `env`"
    );
    let was_set = settings.uses_oauth();
    settings.auth = Some("oauth".to_owned());
    loaded.config.mcp_servers.insert(name.to_owned(), settings);
    let server = usable(&loaded, name)?;
    log_in(&server, name, paste).await?;
    if !was_set {
        change(home, &format!("{}.auth", key_of(name)), Some(&"oauth".into()))?;
    }
    let catalog = server.test().await.map_err(|cause| anyhow!("the login is stored, but {cause}"))?;
    Ok(output::print(format!("Logged in to {name}. Tools: {}.", catalog.offers.len()))?)
}

pub async fn log_in(server: &Server, name: &str, paste: &mut Paste) -> Result<()> {
    let failure = |cause| anyhow!("cannot log in to {name}: {cause}");
    let login = Login::begin(server).await.map_err(failure)?;
    output::note(&format!(
        "Approve the login at:\n\n{}\n\nIf the browser is on another machine, paste here the address at which it ends up.",
        login.page
    ));
    if ask::is_possible() {
        open_browser(login.page.as_str());
    }
    login.finish(paste.next_line()).await.map_err(failure)
}

/// A read of stdin cannot be called off, so one that a login did not need is kept for the next.
#[derive(Default)]
pub struct Paste(Option<oneshot::Receiver<String>>);

impl Paste {
    /// Never ends if stdin has.
    async fn next_line(&mut self) -> String {
        let reading = self.0.get_or_insert_with(|| {
            let (sender, line) = oneshot::channel();
            std::thread::spawn(move || {
                let mut lines = std::io::stdin().lines().map_while(Result::ok);
                lines.find(|line| !line.trim().is_empty()).map(|line| sender.send(line))
            });
            line
        });
        let line = reading.await;
        self.0 = None;
        match line {
            Ok(line) => line,
            Err(_) => std::future::pending().await,
        }
    }
}

/// The address has been printed, so it does not matter if there is no browser.
pub fn open_browser(page: &str) {
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if let Some(opener) =
        if cfg!(target_os = "macos") { Some("open") } else { has_screen.then_some("xdg-open") }
    {
        let mut command = tokio::process::Command::new(opener);
        drop(command.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn());
    }
}
