//! Takes connections, and bounds their number and their time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::logins::Logins;
use super::profile::locked;
use super::{Profile, Route, guard, refuse};
use crate::home::{Home, Root};

/// Further ones wait their turn.
const MAX_CONNECTIONS: usize = 256;
/// Also the most that a request's headers may take.
const BUFFER_BYTES: usize = 64 * 1024;
const HEADER_TIME: Duration = Duration::from_secs(30);
const PARTING_TIME: Duration = Duration::from_secs(3);

pub struct Site {
    pub root: Root,
    pub logins: Logins,
    /// What it may be called beside `localhost` and its addresses, in lower case.
    pub(super) names: Vec<String>,
    pub(super) routes: Vec<Route>,
    /// The profile of a request that names none.
    own: String,
    profiles: Mutex<HashMap<String, Arc<Profile>>>,
}

impl Site {
    pub fn open(root: Root, own: &Home, names: Vec<String>) -> Result<Arc<Self>> {
        let (logins, routes, own) = (Logins::open(&root)?, super::routes(), own.profile.clone());
        Ok(Arc::new(Self { root, logins, names, routes, own, profiles: Mutex::default() }))
    }

    pub async fn serve(self: &Arc<Self>, listener: TcpListener) {
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(seat) = seats.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let site = self.clone();
                    tokio::spawn(async move {
                        site.converse(stream, peer).await;
                        drop(seat);
                    });
                }
                Err(error) => {
                    tracing::warn!("the dashboard cannot take a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    /// Closes the conversations that are at rest. A turn that is under way stays open, to go on at the next start.
    pub async fn part(&self) {
        let profiles: Vec<_> = locked(&self.profiles).values().cloned().collect();
        let closing = join_all(profiles.iter().map(|profile| profile.lines.close_idle()));
        drop(tokio::time::timeout(PARTING_TIME, closing).await);
    }

    pub(super) fn profile(&self, name: Option<&str>) -> Result<Arc<Profile>> {
        let home = self
            .root
            .home(Some(name.unwrap_or(&self.own)))
            .map_err(|error| refuse(404, error.to_string()))?;
        let mut profiles = locked(&self.profiles);
        Ok(profiles.entry(home.profile.clone()).or_insert_with(|| Arc::new(Profile::new(home))).clone())
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        drop(stream.set_nodelay(true));
        let service = service_fn(|request| {
            let site = self.clone();
            Box::pin(async move { Ok::<_, Infallible>(guard::answer(site, request, peer.ip()).await) })
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        // An error is the client's, and only ends its own connection.
        drop(connection.await);
    }
}
