//! One context's way to the network.
//!
//! Invariant: no connection is made that the latest call's `Egress` has not admitted.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use talaria_net::{Url, is_local, is_private_address};
use talaria_protocol::{CancellationToken, Egress, Passage};
use tokio::net::TcpListener;

use crate::{Proxy, lock};

const MAX_REFUSALS: usize = 5;

pub(crate) struct WayOut {
    egress: Mutex<Arc<dyn Egress>>,
    refusals: Mutex<Vec<String>>,
    pub closed: CancellationToken,
}

/// Notes where one connection wanted to go.
struct Connection {
    way: Arc<WayOut>,
    host: Mutex<String>,
}

impl WayOut {
    pub fn new(egress: Arc<dyn Egress>) -> Arc<Self> {
        Arc::new(Self {
            egress: Mutex::new(egress),
            refusals: Mutex::default(),
            closed: CancellationToken::new(),
        })
    }

    pub fn follow(&self, egress: Arc<dyn Egress>) {
        *lock(&self.egress) = egress;
    }

    /// What has been refused since the last time.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.refusals))
    }

    /// Starts the proxy, and gives its port.
    pub async fn open(self: Arc<Self>, proxy: Proxy) -> std::io::Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    // Out of file descriptors, which passes.
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    continue;
                };
                let connection = Arc::new(Connection { way: self.clone(), host: Mutex::default() });
                let serving = proxy(client, connection.clone());
                tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
                    if serving.await {
                        connection.way.refuse(private(&lock(&connection.host)));
                    }
                }));
            }
        }));
        Ok(port)
    }

    /// Judges a request by its address alone. One that the model `chose` is held as web_extract's would be.
    pub fn admits(&self, url: &Url, chosen: bool) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let (egress, port) = (lock(&self.egress).clone(), url.port_or_known_default().unwrap_or_default());
        let is_private = is_local(url) || host.parse().is_ok_and(is_private_address);
        let refusal = match if chosen { egress.admit(host, port) } else { egress.admit_for_page(host, port) }
        {
            Ok(passage) if passage.private || !is_private => return true,
            Ok(_) => private(&format!("{host}:{port}")),
            Err(reason) => reason,
        };
        self.refuse(refusal);
        false
    }

    fn refuse(&self, reason: String) {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < MAX_REFUSALS && !refusals.contains(&reason) {
            refusals.push(reason);
        }
    }
}

fn private(host: &str) -> String {
    format!(
        "{host} is on this machine or a private network; the user can allow such addresses by setting \
         `security.allow_private_urls` to true"
    )
}

impl Egress for Connection {
    fn admit(&self, host: &str, port: u16) -> Result<Passage, String> {
        *lock(&self.host) = format!("{host}:{port}");
        let egress = lock(&self.way.egress).clone();
        egress.admit_for_page(host, port).inspect_err(|reason| self.way.refuse(reason.clone()))
    }

    fn unwatched(&self, _: &str) {}
}
