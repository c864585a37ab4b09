//! Requests to URLs that the model chose, which must not reach the user's own network unasked.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

use crate::locality::host;
use crate::{
    Http, Method, NetError, Proxies, Redirects, RequestBuilder, Route, Url, is_local, is_private_address,
};

/// A network that can only be left through a proxy may never answer a look-up.
const PROXIED_LOOKUP: Duration = Duration::from_secs(3);

impl Http {
    /// A request that follows no redirect, and reaches a private address only if `private` allows it.
    ///
    /// Without a proxy, the addresses that are checked are those that are connected to. A proxy looks
    /// the name up again, so there the check holds only if it gets the same answer.
    pub async fn guarded_request(
        &self,
        method: Method,
        url: Url,
        private: bool,
    ) -> Result<RequestBuilder, NetError> {
        let proxied = self.0.proxies.carry(&url)?;
        let refused = match host(&url).parse() {
            _ if private => false,
            Ok(address) => is_private_address(address),
            Err(_) => proxied && (is_local(&url) || leads_inside(&look_up_for_proxy(&url).await)),
        };
        if refused {
            return Err(refusal(host(&url)));
        }
        let route = match (proxied, private, url.scheme()) {
            (true, ..) => Route::AlwaysProxied,
            (false, false, _) => Route::Public,
            (false, true, "http") => Route::Plain,
            (false, true, _) => Route::Direct,
        };
        Ok(self.client(route, Redirects::Never)?.request(method, url))
    }
}

impl Proxies {
    fn carry(&self, url: &Url) -> Result<bool, NetError> {
        self.parse()?;
        let matcher = Matcher::builder()
            .http(self.http.clone().unwrap_or_default())
            .https(self.https.clone().unwrap_or_default())
            .all(self.all.clone().unwrap_or_default())
            .no(self.exceptions())
            .build();
        let origin = url.origin().ascii_serialization().parse();
        Ok(matcher.intercept(&origin.map_err(|_| NetError::new("the host's name is not valid"))?).is_some())
    }
}

pub(crate) struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<SocketAddr> = found.filter(|found| !is_private_address(found.ip())).collect();
            if public.is_empty() {
                return Err(refusal(name.as_str()).into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}

/// Empty if only the proxy can know.
async fn look_up_for_proxy(url: &Url) -> Vec<IpAddr> {
    let found = tokio::time::timeout(PROXIED_LOOKUP, tokio::net::lookup_host((host(url), 0))).await;
    found.into_iter().flatten().flatten().map(|found| found.ip()).collect()
}

/// Proxies and censors make up IPv6 answers in private ranges, so beside a public address those pass.
fn leads_inside(addresses: &[IpAddr]) -> bool {
    let (private, public): (Vec<IpAddr>, Vec<IpAddr>) =
        addresses.iter().partition(|address| is_private_address(**address));
    private
        .iter()
        .any(|address| public.is_empty() || address.is_loopback() || address.to_canonical().is_ipv4())
}

fn refusal(host: &str) -> NetError {
    NetError::new(format!(
        "{host} is on this machine or a private network; the user can allow such addresses by setting \
         `security.allow_private_urls` to true"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_is_not_sent_to_a_name_with_a_private_address() {
        let check = |addresses: &str| {
            leads_inside(&addresses.split_whitespace().map(|text| text.parse().unwrap()).collect::<Vec<_>>())
        };
        for inside in ["10.0.0.1", "fd00::1", "8.8.8.8 127.0.0.1", "8.8.8.8 ::1", "8.8.8.8 ::ffff:10.0.0.1"] {
            assert!(check(inside), "{inside}");
        }
        for outside in ["", "8.8.8.8", "198.18.0.5 fc00::5", "8.8.8.8 2001::1"] {
            assert!(!check(outside), "{outside}");
        }
    }
}
