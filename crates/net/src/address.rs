//! Which addresses are not on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether `address` is anything but an ordinary public one.
///
/// 198.18.0.0/15 counts as public. Proxies such as Clash and Surge answer every name with an address
/// in it, so refusing it would cut their users off from the whole web.
pub fn is_private_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_private_v4(address),
        IpAddr::V6(address) => is_private_v6(address),
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || address.is_documentation()
        || matches!(
            address.octets(),
            [0, ..]
                // Carrier-grade NAT, which Tailscale and Alibaba Cloud's metadata service use.
                | [100, 64..128, ..]
                // Azure's host agent, which only a machine inside Azure reaches.
                | [168, 63, 129, 16]
                // Protocol assignments, and 6to4 relays.
                | [192, 0, 0, _]
                | [192, 88, 99, _]
                // Multicast, reserved and broadcast.
                | [224..=255, ..]
        )
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    let carries_private =
        |high: u16, low: u16| is_private_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // An IPv4 address that is mapped, translated by NAT64, or tunnelled by 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => carries_private(high, low),
        // Protocol assignments (Teredo among them), and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => true,
        // ISATAP.
        [0x2000..0x4000, _, _, _, 0 | 0x200, 0x5efe, high, low] => carries_private(high, low),
        // Only 2000::/3 is given out for global use.
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(addresses: &str, private: bool) {
        for address in addresses.split_whitespace() {
            assert_eq!(address.parse().map(is_private_address), Ok(private), "{address}");
        }
    }

    #[test]
    fn every_range_that_is_not_public_is_private() {
        check("0.0.0.0 0.255.0.1 127.0.0.1 127.255.255.254 10.0.0.1 172.16.0.1 172.31.255.255", true);
        check("192.168.0.1 169.254.169.254 100.64.0.0 100.100.100.200 100.127.255.255 168.63.129.16", true);
        check("192.0.0.192 192.0.2.1 198.51.100.1 203.0.113.1 192.88.99.1", true);
        check("224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255", true);
        check(
            ":: ::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1 100::1 2001:db8::1 3fff::1 5f00::1",
            true,
        );
    }

    #[test]
    fn a_private_ipv4_address_is_private_in_every_ipv6_form() {
        check("::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::169.254.169.254", true);
        check("64:ff9b:1::10.0.0.1 2002:7f00:1:: 2002:c0a8:101::1 2001:0:808:808::80ff:fffe", true);
        check("2606:4700::5efe:10.0.0.1 2606:4700::200:5efe:127.0.0.1", true);
    }

    #[test]
    fn the_neighbours_of_those_ranges_are_public() {
        check("1.0.0.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.1", false);
        check("169.253.255.255 172.15.255.255 172.32.0.0 192.0.1.1 192.169.0.1 223.255.255.255", false);
        check(
            "2606:4700::1111 2400:3200::1 2001:4860::8888 ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::",
            false,
        );
    }

    #[test]
    fn the_addresses_that_a_proxy_makes_up_are_public() {
        check("198.18.0.1 198.19.255.254 ::ffff:198.18.0.7", false);
    }
}
