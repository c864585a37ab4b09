//! The sandbox's proxy, for a program that is no command.

use std::sync::Arc;

use talaria_protocol::Egress;
use tokio::net::TcpStream;

use super::gateway::Gateway;
use super::upstream::Upstream;

#[derive(Clone)]
pub struct Proxy(Arc<Upstream>);

impl Proxy {
    /// `variable` gives the usual proxy variables.
    pub fn new<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self(Arc::new(Upstream::new(variable)))
    }

    /// Serves one connection to its end. Says whether it was refused for leading to a private address.
    pub async fn serve(self, client: TcpStream, egress: Arc<dyn Egress>) -> bool {
        let gateway = Arc::new(Gateway::new(egress, self.0));
        super::proxy::serve(client, gateway.clone()).await;
        !gateway.refusals.list().is_empty()
    }
}
