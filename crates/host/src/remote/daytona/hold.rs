//! Makes or wakes a sandbox, and keeps it for as long as the agent lives.
//!
//! The sandbox has a short time limit that is put off again and again, so Daytona itself ends it if
//! this machine goes silent. One that is kept is left to that limit, as another agent may be using it.

use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talaria_net::Method;
use tokio::io::AsyncReadExt;

use super::api::{Api, Sandbox, field};
use crate::remote::digest;

const LEASE_SECONDS: u64 = 300;
const RENEW_EVERY: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub mark: String,
    pub image: String,
    pub cpu: f64,
    pub memory: u32,
    pub disk: u32,
    /// The profile whose lasting sandbox it is.
    pub kept_for: Option<String>,
}

pub async fn hold(api: &Api, order: Order) -> io::Result<()> {
    let agent_gone = async || _ = tokio::io::stdin().read(&mut [0]).await;
    let mut agent_gone = std::pin::pin!(agent_gone());
    let image =
        tokio::select! { image = import(api, &order.image) => image?, () = &mut agent_gone => return Ok(()) };
    let created = api.call(Method::POST, &["sandboxes"], Some(&creation(&order, &image))).await?;
    let sandbox =
        Sandbox { id: field(&created, "id")?, toolbox_proxy_url: field(&created, "toolbox_proxy_url")? };
    let keep = async {
        wake(api, &sandbox.id).await?;
        renew(api, &sandbox.id, &order).await?;
        write!(io::stdout(), "\x1e{}ready {}\0", order.mark, json!(sandbox))?;
        io::stdout().flush()?;
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            match renew(api, &sandbox.id, &order).await {
                Err(error) if error.kind() != ErrorKind::NotConnected => return Err(error),
                // After this machine has slept, the limit may have stopped it.
                _ => _ = wake(api, &sandbox.id).await,
            }
        }
    };
    let outcome = tokio::select! { outcome = keep => outcome, () = agent_gone => Ok(()) };
    if order.kept_for.is_none() {
        let _ = api.call(Method::DELETE, &["sandboxes", &sandbox.id], None).await;
    }
    outcome
}

/// Importing the same image under the same name again gives the one that is there.
async fn import(api: &Api, reference: &str) -> io::Result<String> {
    let name = format!("talaria-{}", digest(reference.as_bytes()));
    let import = json!({ "name": name, "source": { "type": "registry", "ref": reference } });
    let id = field(&api.call(Method::POST, &["images"], Some(&import)).await?, "id")?;
    loop {
        let image = api.call(Method::GET, &["images", &id], None).await?;
        match field(&image, "status")?.as_str() {
            "ready" => return Ok(name),
            "failed" | "error" => {
                let cause = image["error"].as_str().unwrap_or("no reason");
                return Err(io::Error::other(format!(
                    "Daytona cannot import {reference} ({cause}); check `terminal.daytona_image`"
                )));
            }
            _ => tokio::time::sleep(POLL_EVERY).await,
        }
    }
}

fn lease(order: &Order) -> Value {
    json!({ "timeout_seconds": LEASE_SECONDS, "on_timeout": if order.kept_for.is_some() { "stop" } else { "delete" } })
}

/// The same name gives the same sandbox, but only for the same request, so it is derived from that.
fn creation(order: &Order, image: &str) -> Value {
    let mut request =
        json!({ "image": image, "persistent": order.kept_for.is_some(), "lifecycle_policy": lease(order) });
    if order.cpu > 0.0 {
        request["cpu"] = order.cpu.into();
        request["cores_max"] = ((order.cpu * 2.0).ceil() / 2.0).into();
    }
    for (names, size) in
        [(["memory_mib", "memory_max_mib"], order.memory), (["disk_mib", "disk_max_mib"], order.disk)]
    {
        names.into_iter().filter(|_| size > 0).for_each(|name| request[name] = size.into());
    }
    let name = match &order.kept_for {
        Some(profile) => format!("talaria-{profile}-{}", digest(request.to_string().as_bytes())),
        None => format!("talaria-{}", order.mark),
    };
    request["labels"] = json!({ "name": name });
    request["name"] = name.into();
    request
}

async fn wake(api: &Api, id: &str) -> io::Result<()> {
    loop {
        let sandbox = api.call(Method::GET, &["sandboxes", id], None).await?;
        match field(&sandbox, "status")?.as_str() {
            "running" => return Ok(()),
            "stopped" => _ = api.call(Method::POST, &["sandboxes", id, "start"], None).await?,
            "paused" => _ = api.call(Method::POST, &["sandboxes", id, "resume"], None).await?,
            status @ ("failed" | "lost" | "deleting" | "deleted") => {
                let cause = sandbox["error"].as_str().unwrap_or("no reason");
                return Err(io::Error::other(format!(
                    "{id} is {status} ({cause}); delete it on Daytona's dashboard, and a new one is made"
                )));
            }
            _ => {}
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn renew(api: &Api, id: &str, order: &Order) -> io::Result<()> {
    api.call(Method::PATCH, &["sandboxes", id, "lifecycle-policy"], Some(&lease(order))).await.map(drop)
}
