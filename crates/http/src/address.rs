//! The addresses that no setting opens: link-local ones, and those at which clouds hand out credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Host;

use crate::Refused;

const METADATA_NAMES: [&str; 5] =
    ["metadata", "metadata.google.internal", "metadata.goog", "instance-data", "instance-data.ec2.internal"];
/// Those outside 169.254.0.0/16: Alibaba's, Oracle's and Azure's.
const METADATA_V4: [Ipv4Addr; 3] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(192, 0, 0, 192), Ipv4Addr::new(168, 63, 129, 16)];
/// The first 32 bits of Amazon's, Google's, Oracle's, Scaleway's and Akamai's.
const METADATA_V6: [[u16; 2]; 5] = [[0xfd00, 0xec2], [0xfd20, 0xce], [0xfd00, 0xc1], [0xfd00, 0x42], [0xfd00, 0xa9fe]];

/// The URL parser has already turned decimal, octal, hex and full-width spellings into addresses.
pub fn is_forbidden(host: &Host<&str>) -> bool {
    match *host {
        Host::Domain(name) => METADATA_NAMES.contains(&name.trim_end_matches('.')),
        Host::Ipv4(address) => is_forbidden_address(address.into()),
        Host::Ipv6(address) => is_forbidden_address(address.into()),
    }
}

fn is_forbidden_address(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local() || METADATA_V4.contains(&address),
        IpAddr::V6(address) => {
            address.is_unicast_link_local()
                || address.is_multicast()
                || METADATA_V6.iter().any(|prefix| address.segments().starts_with(prefix))
                || tunnelled(address).is_some_and(|inner| is_forbidden_address(inner.into()))
        }
    }
}

/// The IPv4 address to which an IPv6 one leads.
fn tunnelled(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let join = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // 6to4, then Teredo, which inverts it.
        [0x2002, high, low, ..] => Some(join(high, low)),
        [0x2001, 0, .., high, low] => Some(join(!high, !low)),
        // Compatible, mapped and translated; NAT64; ISATAP.
        [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, .., high, low]
        | [.., 0 | 0x200, 0x5efe, high, low] => Some(join(high, low)),
        _ => None,
    }
}

/// The client connects to what this returns and asks nobody else, so a name cannot change between check and use.
pub(crate) struct Screened<R>(pub R);

impl<R: Resolve> Resolve for Screened<R> {
    fn resolve(&self, name: Name) -> Resolving {
        let (host, found) = (name.as_str().to_owned(), self.0.resolve(name));
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = found.await?.collect();
            if addresses.iter().any(|address| is_forbidden_address(address.ip())) {
                return Err(Refused::Forbidden(host).into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

pub(crate) struct SystemResolver;

impl Resolve for SystemResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((name.as_str().to_owned(), 0)).await?) as Addrs) })
    }
}

#[cfg(test)]
mod tests {
    use url::Url;

    use super::*;

    fn forbids(host: &str) -> bool {
        is_forbidden(&Url::parse(&format!("http://{host}/")).unwrap().host().unwrap())
    }

    #[test]
    fn link_local_and_metadata_addresses_are_forbidden_in_every_spelling() {
        let spellings = "169.254.169.254 169.254.169.254. 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 \
            0xA9.0xFE.0.1 %31%36%39.254.0.1 １６９。２５４。１。１ 100.100.100.200 192.0.0.192 168.63.129.16 \
            [fe80::1] [FEBF::1] [ff02::1] [fd00:ec2::254] [fd20:ce::254] [::ffff:169.254.169.254] [::ffff:a9fe:a9fe] \
            [::169.254.0.1] [::ffff:0:a9fe:1] [64:ff9b::a9fe:a9fe] [64:ff9b:1::a9fe:1] [2002:a9fe:a9fe::1] \
            [2001:0:1:2:3:4:5601:5601] [2001:db8::5efe:a9fe:1] metadata.google.internal METADATA.Google.Internal.";
        for host in spellings.split_whitespace() {
            assert!(forbids(host), "{host}");
        }
    }

    #[test]
    fn their_neighbours_are_not() {
        let others = "169.253.0.1 127.0.0.1 10.0.0.1 [::1] [fd12::1] [2001:db8::a9fe:1] metadata.example.com";
        for host in others.split_whitespace() {
            assert!(!forbids(host), "{host}");
        }
    }

    struct Fixed(&'static [&'static str]);

    impl Resolve for Fixed {
        fn resolve(&self, _: Name) -> Resolving {
            let addresses = self.0.iter().map(|address| SocketAddr::new(address.parse().unwrap(), 0));
            Box::pin(async move { Ok(Box::new(addresses) as Addrs) })
        }
    }

    #[tokio::test]
    async fn a_name_is_refused_if_any_of_its_addresses_is_and_otherwise_gives_just_those_that_were_checked() {
        let resolve = async |addresses| {
            let found = Screened(Fixed(addresses)).resolve("agent.test".parse().unwrap()).await;
            found.map(|found| found.map(|it| it.ip().to_string()).collect::<Vec<_>>()).map_err(|e| e.is::<Refused>())
        };
        assert_eq!(resolve(&["192.0.2.1", "::1"]).await.unwrap(), ["192.0.2.1", "::1"]);
        assert_eq!(resolve(&["192.0.2.1", "169.254.169.254"]).await, Err(true));
        assert_eq!(resolve(&["::ffff:169.254.0.1"]).await, Err(true));
    }
}
