//! All that talks to Temporal, for main nodes and workers alike.
//!
//! Whatever one node wants of another is a task: one standalone activity, which has no history to outgrow.

mod parcel;
pub(crate) mod queues;
mod task;

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, ConnectError, Response, Status};
use temporalio_client::{
    ClientTlsOptions, Connection, ConnectionOptions, GrpcCompression, RetryOptions, TlsOptions, Url,
};
use tokio::runtime::{Handle, Runtime};

use crate::lock;
pub(crate) use parcel::Way;
pub(crate) use task::{CALL, MESSAGE, REFUSED, Task, random_id};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How a node reaches the cluster.
#[derive(Clone)]
pub struct Options {
    /// `host:port`.
    pub address: String,
    pub namespace: String,
    pub api_key: Option<String>,
    pub tls: Option<Tls>,
    /// What all nodes share to encrypt their payloads.
    pub encryption_key: Option<String>,
    /// The silence after which a worker or the server counts as lost.
    pub lost_after: Duration,
}

/// Certificates and keys, in PEM.
#[derive(Clone)]
pub struct Tls {
    /// The system's authorities when unset.
    pub authority: Option<Vec<u8>>,
    pub certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
    pub server_name: Option<String>,
}

/// Why a task has no result. Each text has the cause and the cure.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// It is certain that nothing ran.
    #[error("{0}")]
    NotRun(String),
    /// Nobody took it from this queue.
    #[error("{}", queues::nobody_serves(.0))]
    Untaken(String),
    #[error("the worker {0} was lost")]
    WorkerLost(String),
    /// It may have run, or may yet.
    #[error("{0}")]
    Unsure(String),
    #[error("nothing was run: Temporal lost it on the way to a worker, each time; it may be overloaded")]
    Undelivered,
    #[error("it was stopped before it ran")]
    Stopped,
}

/// A request that the server has refused, or has not answered.
pub(crate) struct Failed {
    pub code: Code,
    pub cause: String,
    /// Whether the server may have acted on it all the same.
    pub may_have_arrived: bool,
}

pub(crate) struct Temporal {
    pub options: Options,
    pub identity: String,
    /// For the requests that the SDK makes by itself, which only a worker's does.
    retries: RetryOptions,
    key: Option<ring::aead::LessSafeKey>,
    /// The latest attempt, and when it ended.
    connection: tokio::sync::Mutex<Option<(Instant, Result<Connection, String>)>>,
    down_since: Mutex<Option<Instant>>,
    queues: Mutex<HashMap<String, queues::Known>>,
}

/// A main node's sessions run on several runtimes, some of which pause, so the connection has its own.
pub(crate) fn runtime() -> Result<&'static Handle, Fault> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let build = || {
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("cluster")
            .enable_all()
            .build()
    };
    let runtime = RUNTIME.get_or_init(build).as_ref();
    runtime.map(Runtime::handle).map_err(|error| Fault::NotRun(format!("cannot start a thread: {error}")))
}

impl Temporal {
    /// It connects when it is first used.
    pub fn new(options: Options, identity: String, retries: RetryOptions) -> Arc<Self> {
        Arc::new(Self {
            key: options.encryption_key.as_deref().and_then(parcel::key),
            options,
            identity,
            retries,
            connection: Default::default(),
            down_since: Mutex::default(),
            queues: Mutex::default(),
        })
    }

    pub fn for_main_node(options: Options) -> Arc<Self> {
        Self::new(
            options,
            format!("{}@{}", std::process::id(), crate::host_name()),
            RetryOptions::no_retries(),
        )
    }

    pub fn namespace(&self) -> String {
        self.options.namespace.clone()
    }

    pub async fn connection(&self) -> Result<Connection, String> {
        let mut latest = self.connection.lock().await;
        match &*latest {
            // Those who waited for a failed attempt do not each make another.
            Some((at, made)) if made.is_ok() || at.elapsed() < RETRY_PAUSE => made.clone(),
            _ => {
                let made = self.connect().await.map_err(|cause| self.unreachable(&cause));
                latest.insert((Instant::now(), made)).1.clone()
            }
        }
    }

    /// Gives a server that may be starting as long as one that has gone away.
    pub async fn await_connection(&self) {
        let began = Instant::now();
        while self.connection().await.is_err() && began.elapsed() < self.options.lost_after {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn connect(&self) -> Result<Connection, String> {
        let Options { address, api_key, tls, .. } = &self.options;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let target = Url::parse(&format!("{scheme}://{address}")).map_err(|error| error.to_string())?;
        let tls = tls.clone().map(|Tls { authority, certificate_and_key, server_name }| {
            let own = certificate_and_key.map(|(certificate, key)| {
                ClientTlsOptions::builder().client_cert(certificate).client_private_key(key).build()
            });
            let options = TlsOptions::builder().maybe_server_root_ca_cert(authority);
            options.maybe_domain(server_name).maybe_client_tls_options(own).build()
        });
        let options = ConnectionOptions::new(target)
            .identity(self.identity.clone())
            .maybe_api_key(api_key.clone())
            .maybe_tls_options(tls)
            .connect_timeout(CONNECT_TIMEOUT)
            .retry_options(self.retries.clone())
            .dns_load_balancing(None)
            .grpc_compression(GrpcCompression::None)
            .build();
        let connecting =
            async move { tokio::time::timeout(CONNECT_TIMEOUT, Connection::connect(options)).await };
        match runtime().map_err(|fault| fault.to_string())?.spawn(connecting).await {
            Ok(Ok(Ok(connection))) => Ok(connection),
            Ok(Ok(Err(ClientConnectError::SystemInfoCallError(status)))) => Err(root_cause(&status)),
            Ok(Ok(Err(error))) => Err(root_cause(&error)),
            Ok(Err(_)) => Err(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs())),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Makes a request that is harmless to repeat. A server that was once reached is waited for until it
    /// counts as lost; after that each request tries once.
    pub async fn request<T, F>(&self, send: impl Fn(Connection) -> F) -> Result<T, Failed>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let (unavailable, mut may_have_arrived) = (Code::Unavailable, false);
        let connection =
            self.connection().await.map_err(|cause| Failed { code: unavailable, cause, may_have_arrived })?;
        loop {
            let status = match send(connection.clone()).await {
                Err(status) if is_passing(status.code()) => status,
                answer => {
                    *lock(&self.down_since) = None;
                    let refused = |status: Status| Failed {
                        code: status.code(),
                        cause: self.refusal(&status),
                        may_have_arrived,
                    };
                    return answer.map(Response::into_inner).map_err(refused);
                }
            };
            may_have_arrived |= !causes(&status).any(|cause| cause.is::<ConnectError>());
            let down_for = lock(&self.down_since).get_or_insert_with(Instant::now).elapsed();
            if down_for >= self.options.lost_after {
                return Err(Failed {
                    code: unavailable,
                    cause: self.unreachable(&root_cause(&status)),
                    may_have_arrived,
                });
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn unreachable(&self, cause: &str) -> String {
        format!(
            "cannot reach Temporal at {}: {cause}; start it, or check `cluster.address` and the settings for TLS",
            self.options.address
        )
    }

    fn refusal(&self, status: &Status) -> String {
        let cure = match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => "; check `cluster.api_key`",
            Code::NotFound if status.message().to_lowercase().contains("namespace") => {
                "; create it, or check `cluster.namespace`"
            }
            Code::Unimplemented => {
                "; Talaria needs Temporal 1.31 or later, with the dynamic setting `activity.enableStandalone`"
            }
            _ => "",
        };
        format!("Temporal at {} says: {}{cure}", self.options.address, status.message().trim_end_matches('.'))
    }
}

fn is_passing(code: Code) -> bool {
    use Code::{Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(
        code,
        Aborted | Cancelled | DeadlineExceeded | Internal | ResourceExhausted | Unavailable | Unknown
    )
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = causes(error).last().unwrap_or(error);
    root.downcast_ref::<Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned())
}
