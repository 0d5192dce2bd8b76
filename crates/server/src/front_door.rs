//! The Host and Origin checks, which stand before every route.
//!
//! A browser sends requests to loopback for any page that asks. A page under a name that was pointed here shows in
//! `Host`; a page of another origin shows in `Origin` or `Sec-Fetch-Site`. Neither check replaces a token: a program
//! can write any header.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use metacore_contracts::text::clip;
use metacore_core::Fault;
use metacore_engine::{Engine, Error};
use url::{Host, Url};

use crate::extract::Refused;

/// `routes`, for requests that were meant for this hub and that no foreign page made.
pub fn behind_the_front_door(routes: Router, engine: &Engine, listen: Option<SocketAddr>) -> Router {
    let listening = listen.map_or(Ipv4Addr::LOCALHOST.into(), |address| address.ip());
    let door = Door { listening, public: engine.public_url().and_then(|url| Url::parse(&url).ok()) };
    let door = Arc::new(door);
    routes.layer(from_fn(move |request: Request, next: Next| {
        let admitted = door.admit(request.headers());
        async move {
            match admitted {
                Ok(()) => next.run(request).await,
                Err(error) => Refused(error).into_response(),
            }
        }
    }))
}

struct Door {
    listening: IpAddr,
    public: Option<Url>,
}

impl Door {
    fn admit(&self, headers: &HeaderMap) -> Result<(), Error> {
        let all = |name| headers.get_all(name).iter().map(|value| value.to_str().unwrap_or_default());
        if let Some(host) = all("host").find(|host| !self.answers_to(host)) {
            let message = format!("this hub does not answer to the host `{}`", clip(host, 100));
            return Err(Error::new(Fault::Forbidden, message).hint("set `public_url` to the address that clients use"));
        }
        let is_own = |origin: &str| {
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            // The port counts: a server that an agent started on loopback is a stranger too.
            authority.is_some_and(|authority| all("host").any(|host| host.eq_ignore_ascii_case(authority)))
                || self.public.as_ref().is_some_and(|public| public.origin().ascii_serialization() == origin)
        };
        // An image, a script or a frame is fetched with no Origin. Only a link may lead here from elsewhere.
        let is_embedded = all("sec-fetch-site").any(|site| !["same-origin", "none"].contains(&site))
            && !all("sec-fetch-dest").eq(["document"]);
        if is_embedded || !all("origin").all(is_own) {
            return Err(Error::new(Fault::Forbidden, "a page of another origin may not call this hub"));
        }
        Ok(())
    }

    fn answers_to(&self, authority: &str) -> bool {
        let is_port = |(_, port): &(&str, &str)| port.parse::<u16>().is_ok();
        let name = authority.rsplit_once(':').filter(is_port).map_or(authority, |(name, _)| name);
        let Ok(host) = Host::parse(name) else { return false };
        // No name server has a say in an address, so on every interface any address will do.
        let is_ours = |ip: IpAddr| ip.is_loopback() || ip == self.listening || self.listening.is_unspecified();
        let is_local = match &host {
            Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
            Host::Ipv4(ip) => is_ours((*ip).into()),
            Host::Ipv6(ip) => is_ours((*ip).into()),
        };
        is_local || self.public.as_ref().and_then(Url::host).is_some_and(|public| public == host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(listening: &str, headers: &[(&'static str, &str)]) -> bool {
        let door = Door { listening: listening.parse().unwrap(), public: "https://hub.example.com/".parse().ok() };
        let header = |(name, value): &(&'static str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        door.admit(&headers.iter().map(header).collect()).is_ok()
    }

    #[test]
    fn the_hub_answers_to_loopback_its_address_and_its_public_name() {
        for host in
            ["127.0.0.1:7411", "LOCALHOST:9", "localhost", "[::1]:80", "[::1]", "192.0.2.7:1", "Hub.example.com"]
        {
            assert!(admits("192.0.2.7", &[("host", host)]), "{host}");
        }
        for host in
            ["example.com", "localhost.example.com:7411", "127.0.0.1.example.com", "a@localhost", "192.0.2.8", ""]
        {
            assert!(!admits("192.0.2.7", &[("host", host)]), "{host}");
        }
        assert!(admits("0.0.0.0", &[("host", "192.0.2.8:7411")]) && !admits("0.0.0.0", &[("host", "example.com")]));
    }

    #[test]
    fn only_the_hubs_own_pages_may_call_it() {
        let from = |origin| admits("127.0.0.1", &[("host", "127.0.0.1:7411"), ("origin", origin)]);
        assert!(from("http://127.0.0.1:7411") && from("https://hub.example.com"));
        for origin in ["http://127.0.0.1:3000", "http://localhost:7411", "http://hub.example.com", "null", ""] {
            assert!(!from(origin), "{origin}");
        }
    }

    #[test]
    fn another_site_may_link_to_the_hub_and_may_not_embed_it() {
        let fetches = |site, what| admits("127.0.0.1", &[("sec-fetch-site", site), ("sec-fetch-dest", what)]);
        assert!(fetches("cross-site", "document") && fetches("same-origin", "script"));
        assert!(!fetches("same-site", "script") && !fetches("cross-site", "iframe"));
    }
}
