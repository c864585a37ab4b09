//! Tells from an address alone, with no look-up, whether it is the user's own.

use std::net::IpAddr;

use crate::Url;

/// Endings that the public DNS does not serve, and Tailscale's.
const PRIVATE_SUFFIXES: &[&str] =
    &[".localhost", ".localdomain", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"];

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = host(url);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Whether `url` names this machine, one on a private network, or one on the user's tailnet.
pub fn is_local(url: &Url) -> bool {
    let host = host(url);
    match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(ip)) => {
            let tailscale = matches!(ip.octets(), [100, 64..128, _, _]);
            ip.is_loopback() || ip.is_unspecified() || ip.is_private() || ip.is_link_local() || tailscale
        }
        Ok(IpAddr::V6(ip)) => {
            ip.is_loopback() || ip.is_unspecified() || ip.is_unique_local() || ip.is_unicast_link_local()
        }
        Err(_) if host.is_empty() => false,
        Err(_) => !host.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix)),
    }
}

pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_addresses_and_names_are_local() {
        let check = |hosts: &str, expected: bool| {
            for host in hosts.split_whitespace() {
                let url = Url::parse(&format!("http://{host}/v1"));
                assert_eq!(url.map(|url| is_local(&url)), Ok(expected), "{host}");
            }
        };
        check("127.0.0.1 0.0.0.0 [::1] localhost:8080 10.1.2.3 172.31.0.9 192.168.1.5 169.254.7.7", true);
        check("100.64.0.1 100.127.255.254 [fd7a:115c:a1e0::1] [fe80::1] [::ffff:192.168.1.5]", true);
        check("gpubox Mac.Local. nas.lan host.docker.internal box.home.arpa box.tail1234.ts.net", true);
        check("203.0.113.9 172.32.0.1 100.63.255.255 100.128.0.1 [2001:db8::1] [::ffff:203.0.113.9]", false);
        check("example.com local.example.com 10.0.0.1.example.com localhost@example.com a.plan", false);
        // A bare number is an address, not a single label.
        check("3405803785", false);
    }
}
