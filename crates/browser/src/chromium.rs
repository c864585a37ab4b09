//! Finds and starts Chromium, or connects to one that runs.
//!
//! A started one is spoken to over a pipe. So it has no port that others could use, and it ends when this
//! process does, however that ends.

use std::ffi::OsStr;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use talaria_net::{Frame, Http, Method, Url, is_loopback, read_body};
use talaria_protocol::text;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::task::JoinHandle;

use crate::cdp::{Cdp, Fault, Result};
use crate::{Settings, Source, Surroundings, text_of};

const NAMES: &[&str] = &[
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "brave-browser",
];
const APPLICATIONS: &[&str] = &["Chromium", "Google Chrome", "Microsoft Edge", "Brave Browser"];
const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-default-apps",
    "--disable-component-extensions-with-background-pages",
    "--disable-breakpad",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,HttpsUpgrades,\
     WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI",
    "--password-store=basic",
    "--use-mock-keychain",
    "--mute-audio",
    "--deny-permission-prompts",
    // Nothing leaves but through a context's proxy: no UDP, no look-up, and none of the browser's own traffic.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
    "--proxy-server=socks5://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
];
/// Moves the pipe to where Chromium wants it, and clears up after it even if this process has been killed.
const KEEPER: &str = r#"exec 3<&0 4>&1 </dev/null >&2; "$@" & exec 3<&- 4>&-; wait; rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }"#;
const FOLDER_PREFIX: &str = "run-";
const MAX_MESSAGE: u64 = 256 << 20;
const START_PATIENCE: Duration = Duration::from_secs(60);
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it closes the connection, and with that a browser that was started here.
pub(crate) struct Chromium {
    pub cdp: Arc<Cdp>,
    /// Holds the profile, and files on their way up or down.
    pub folder: TempDir,
    /// Whether it shares neither this machine's files nor its loopback.
    pub is_remote: bool,
    pub version: String,
}

/// The program that `named` means, or else the first known one, on `path`.
pub fn find_program(named: Option<&Path>, path: &OsStr) -> Option<PathBuf> {
    let on_path = |name: &Path| Vec::from_iter(std::env::split_paths(path).map(|folder| folder.join(name)));
    let runs = |file: &PathBuf| {
        file.is_absolute()
            && file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    };
    match named {
        Some(named) => [named.to_owned()].into_iter().chain(on_path(named)).find(runs),
        None => {
            let applications = APPLICATIONS.iter().filter(|_| cfg!(target_os = "macos"));
            let applications =
                applications.map(|name| format!("/Applications/{name}.app/Contents/MacOS/{name}").into());
            NAMES.iter().flat_map(|name| on_path(name.as_ref())).chain(applications).find(runs)
        }
    }
}

impl Chromium {
    pub async fn start(settings: &Settings, surroundings: &Surroundings) -> Result<Self> {
        let folder = new_folder(&surroundings.folder)
            .map_err(|error| format!("cannot write in {}: {error}", surroundings.folder.display()))?;
        let (cdp, last_words, is_remote) = match &surroundings.source {
            Source::Program(program) => {
                let (cdp, last_words) = launch(program, folder.path(), settings, surroundings)
                    .map_err(|error| format!("cannot start {}: {error}", program.display()))?;
                (cdp, Some(last_words), false)
            }
            Source::Running(url) => {
                let connecting = tokio::time::timeout(START_PATIENCE, connect(url, &surroundings.http)).await;
                let cdp = connecting.unwrap_or_else(|_| Err("no answer".to_owned())).map_err(|cause| {
                    format!("cannot reach the browser at `browser.cdp_url`: {cause}; start it, or unset that")
                })?;
                (cdp, None, settings.cdp_remote.unwrap_or(!is_loopback(url)))
            }
        };
        let mut chromium = Self { cdp, folder, is_remote, version: String::new() };
        let greeting = tokio::time::timeout(START_PATIENCE, chromium.greet()).await;
        match (greeting, last_words) {
            (Ok(Ok(version)), _) => chromium.version = version,
            (Ok(Err(Fault::Closed)), Some(last_words)) => {
                let words = tokio::time::timeout(EXIT_PATIENCE, last_words).await;
                let words = words.ok().and_then(std::result::Result::ok).unwrap_or_default();
                return Err(format!("the browser ended as it started: {}", text::preview(&words, 700)).into());
            }
            (Ok(Err(fault)), _) => return Err(fault),
            (Err(_), _) => return Err("the browser did not answer within a minute of its start".into()),
        }
        Ok(chromium)
    }

    async fn greet(&self) -> Result<String> {
        let version = self.cdp.call("", "Browser.getVersion", json!({})).await?;
        let pages = json!({
            "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{ "type": "page" }],
        });
        self.cdp.call("", "Target.setAutoAttach", pages).await?;
        Ok(text_of(&version["product"]).to_owned())
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.cdp.closed.cancel();
    }
}

/// Also removes what processes that have ended left behind.
fn new_folder(within: &Path) -> std::io::Result<TempDir> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(within)?;
    for entry in within.read_dir()?.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let owner = name.strip_prefix(FOLDER_PREFIX).and_then(|rest| rest.split('-').next()?.parse().ok());
        let owner = owner.and_then(Pid::from_raw);
        if owner.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH)) {
            drop(std::fs::remove_dir_all(entry.path()));
        }
    }
    tempfile::Builder::new().prefix(&format!("{FOLDER_PREFIX}{}-", std::process::id())).tempdir_in(within)
}

/// The task gives the end of what the program printed, once it has ended.
fn launch(
    program: &Path,
    folder: &Path,
    settings: &Settings,
    surroundings: &Surroundings,
) -> std::io::Result<(Arc<Cdp>, JoinHandle<String>)> {
    let mut profile = std::ffi::OsString::from("--user-data-dir=");
    profile.push(folder.join("profile"));
    let mut command = Command::new("/bin/sh");
    command.args(["-c", KEEPER]).arg(folder).arg(program).args(FLAGS).arg(profile);
    if !settings.headed {
        command.args(["--headless", "--disable-gpu", "--hide-scrollbars"]);
    }
    // It does not start as root otherwise.
    if rustix::process::geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    command.env_clear().envs((surroundings.environment)()).env("XDG_CONFIG_HOME", folder);
    command.current_dir("/").process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(mut input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(std::io::Error::other("it has no pipe"));
    };
    let (cdp, mut to_write) = Cdp::new();
    let own = cdp.clone();
    tokio::spawn(async move {
        let writing = async {
            while let Some(message) = to_write.recv().await {
                input.write_all((message + "\0").as_bytes()).await.ok()?;
            }
            Some(())
        };
        tokio::select! { _ = writing => {}, () = read(output, &own) => {}, () = own.closed.cancelled() => {} }
        own.closed.cancel();
        drop(input);
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let (Err(_), Some(group)) = (tokio::time::timeout(EXIT_PATIENCE, child.wait()).await, group) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
            drop(child.wait().await);
        }
    });
    Ok((cdp, tokio::spawn(last_words(errors))))
}

async fn read(output: impl AsyncRead + Unpin, cdp: &Cdp) {
    let mut output = BufReader::with_capacity(64 << 10, output);
    loop {
        let mut message = Vec::new();
        let read = (&mut output).take(MAX_MESSAGE).read_until(0, &mut message).await;
        if read.is_err() || message.pop() != Some(0) {
            return;
        }
        cdp.take(&String::from_utf8_lossy(&message));
    }
}

async fn last_words(mut errors: impl AsyncRead + Unpin) -> String {
    let (mut kept, mut piece) = (String::new(), vec![0; 4096]);
    while let Ok(length @ 1..) = errors.read(&mut piece).await {
        kept = text::tail(&(kept + &String::from_utf8_lossy(&piece[..length])), 700).to_owned();
    }
    kept
}

async fn connect(url: &Url, http: &Http) -> std::result::Result<Arc<Cdp>, String> {
    let is_whole = url.scheme().starts_with("ws") && (url.path() != "/" || url.query().is_some());
    let url = if is_whole { url.clone() } else { discover(url, http).await? };
    let mut socket = http.socket(url).await.map_err(|error| error.to_string())?;
    let (cdp, mut to_write) = Cdp::new();
    let own = cdp.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                // What was sent just before closing still goes out.
                biased;
                Some(message) = to_write.recv() => if socket.send(message).await.is_err() { break },
                () = own.closed.cancelled() => break,
                frame = socket.receive() => match frame {
                    Ok(Frame::Text(message)) => own.take(&message),
                    Ok(Frame::Binary(_) | Frame::Alive) => {}
                    Ok(Frame::Closed { .. }) | Err(_) => break,
                },
            }
        }
        own.closed.cancel();
    });
    Ok(cdp)
}

/// Only the path is taken from the answer, since a browser behind a forwarded port does not know its address.
async fn discover(url: &Url, http: &Http) -> std::result::Result<Url, String> {
    let is_secure = ["https", "wss"].contains(&url.scheme());
    let (mut asked, mut socket) = (url.clone(), url.clone());
    let _ = asked.set_scheme(if is_secure { "https" } else { "http" });
    let _ = socket.set_scheme(if is_secure { "wss" } else { "ws" });
    asked.set_path("/json/version");
    let fetch = async {
        let response = http.private_request(Method::GET, asked, is_loopback(url))?.send().await?;
        read_body(response, 1 << 20).await
    };
    let body = fetch.await.map_err(|error| error.to_string())?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let named = Url::parse(text_of(&answer["webSocketDebuggerUrl"]))
        .map_err(|_| "what answers there is not a browser's debugging port")?;
    socket.set_path(named.path());
    Ok(socket)
}
