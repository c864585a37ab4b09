//! `talaria dashboard`.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, kill_process};
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{SignalKind, signal};

use super::output;
use crate::dashboard::listen::Site;
use crate::dashboard::presence::{self, Running};
use crate::home::{Home, Root};

/// Longer than a graceful stop takes.
const STOP_TIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on; 0 takes a free one
    #[arg(long, default_value_t = 9119)]
    port: u16,
    /// The address to listen on. With 0.0.0.0, a phone or a desktop app can reach it, by plain HTTP
    #[arg(long, default_value = "127.0.0.1", value_name = "ADDRESS")]
    host: String,
    /// A name by which it may be reached, as through a proxy; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Only print the login link
    #[arg(long)]
    no_open: bool,
    /// Start none, and list the dashboards that serve this home
    #[arg(long, conflicts_with = "stop")]
    status: bool,
    /// Start none, and stop the dashboards that serve this home
    #[arg(long)]
    stop: bool,
    /// Stop when standard input closes, as it does when the desktop app that started this ends
    #[arg(long, hide = true)]
    until_eof: bool,
}

pub async fn run(home: &Home, args: Args) -> Result<()> {
    if !(args.status || args.stop) {
        return serve(home, args).await;
    }
    let root = Root::find()?;
    let running = presence::running(&root)?;
    if running.is_empty() {
        output::print("No dashboard is running.")?;
    }
    for dashboard in &running {
        if args.stop {
            stop(&root, dashboard).await?;
        }
        let (state, pid) = (if args.stop { "Stopped" } else { "Running" }, dashboard.pid.as_raw_nonzero());
        output::print(format!("{state}: http://{}, process {pid}", dashboard.address))?;
    }
    Ok(())
}

async fn stop(root: &Root, dashboard: &Running) -> Result<()> {
    let (deadline, mut was_asked) = (Instant::now() + STOP_TIME, false);
    while presence::running(root)?.contains(dashboard) {
        if !std::mem::replace(&mut was_asked, true) {
            // It may have ended by itself just now.
            let _ = kill_process(dashboard.pid, Signal::TERM);
        }
        let pid = dashboard.pid.as_raw_nonzero();
        ensure!(Instant::now() < deadline, "process {pid} did not stop when asked; it is safe to kill");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

async fn serve(home: &Home, Args { port, host, allow_host, no_open, until_eof, .. }: Args) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let host = host.trim_matches(['[', ']']);
    let found = lookup_host((host, port)).await.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    let wanted =
        found.with_context(|| format!("`{host}` is no address; give one of this machine's, or 0.0.0.0"))?;
    let names = allow_host.iter().map(String::as_str).chain([host]).map(bare_name).collect();
    let site = Site::open(Root::find()?, home, names)?;
    let offer = |mut address: SocketAddr| -> Result<()> {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let link = format!("http://{address}/?profile={}#login={}", home.profile, site.logins.link()?);
        output::print(&link)?;
        if !no_open {
            super::mcp::open_browser(&link);
        }
        Ok(())
    };
    let listener = match TcpListener::bind(wanted).await {
        Ok(listener) => listener,
        Err(error) if error.kind() == ErrorKind::AddrInUse && is_served(&site, wanted) => {
            output::note("The dashboard is running already. This link logs in once, within ten minutes:");
            return offer(wanted);
        }
        Err(error) => bail!("cannot listen on {wanted}: {error}; choose another --port or --host"),
    };
    let address = listener.local_addr()?;
    let _presence = presence::announce(&site.root, address)?;
    if !address.ip().is_loopback() {
        output::warning(
            "beyond this machine the connection is not encrypted; use a VPN, or a proxy with TLS",
        );
    }
    if address.ip().is_unspecified() {
        output::note("On another device, put this machine's address in the link.");
    }
    if !until_eof {
        output::note("The dashboard runs until Ctrl+C. This link logs in once, within ten minutes:");
    }
    offer(address)?;
    tokio::select! {
        () = site.serve(listener) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await }, if until_eof => {}
    }
    site.part().await;
    Ok(())
}

/// Whether it is this home's dashboard that has the address. No other program may be handed a link.
fn is_served(site: &Site, address: SocketAddr) -> bool {
    let everywhere: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let own = [address.ip(), everywhere].map(|ip| SocketAddr::new(ip, address.port()));
    presence::running(&site.root).is_ok_and(|running| running.iter().any(|it| own.contains(&it.address)))
}

/// People also give a URL, or a name with its port.
fn bare_name(given: &str) -> String {
    let rest = given.split_once("://").map_or(given, |(_, rest)| rest);
    rest.split(['/', ':']).next().unwrap_or(rest).trim_matches('.').to_lowercase()
}
