//! Which forge a repository is on, and where its API is.

use metacore_contracts::forge::{ForgeKind, ForgeSettings};
use url::Url;

use crate::{Error, ErrorKind, Result};

/// No other host's kind is guessed: a name such as `gitlab.example.com` would be enough to be sent a token.
const WELL_KNOWN: [(&str, ForgeKind); 4] = [
    ("github.com", ForgeKind::Github),
    ("gitlab.com", ForgeKind::Gitlab),
    ("gitea.com", ForgeKind::Gitea),
    ("codeberg.org", ForgeKind::Forgejo),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub kind: ForgeKind,
    /// The project's page.
    pub page: Url,
    /// The project in the API.
    pub(crate) api: Url,
    pub(crate) token_env: Option<String>,
}

/// The page of the project that git knows as `remote`.
fn page_of(remote: &str) -> Option<Url> {
    let remote = remote.trim();
    let mut url = match remote.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => Url::parse(remote).ok()?,
        Some((host, path)) if !host.contains('/') => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        }
        _ => return None,
    };
    if !["http", "https"].contains(&url.scheme()) {
        url = Url::parse(&format!("https://{}{}", url.host_str()?, url.path())).ok()?;
    }
    let mut page = Url::parse(&url.origin().ascii_serialization()).ok()?;
    let path = url.path().trim_end_matches('/');
    page.set_path(path.trim_suffix(".git"));
    Some(page)
}

fn setup(message: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorKind::Setup, message, format!("{hint} under the repo's [repos.NAME] in the operator's config"))
}

impl Location {
    /// The forge of a repository whose remote is `remote`.
    pub fn of(remote: &str, settings: &ForgeSettings) -> Result<Self> {
        let no_page =
            || setup("the repository's address names no project on a forge", "set `forge_url` to the project's page");
        let page = page_of(settings.forge_url.as_deref().unwrap_or(remote)).ok_or_else(no_page)?;
        let host = page.host_str().unwrap_or_default();
        let known = WELL_KNOWN.iter().find(|(name, _)| *name == host).map(|(_, kind)| *kind);
        let unknown = || {
            setup(
                format!("the hub does not know which forge {host} is"),
                "set `forge` to github, gitea, forgejo or gitlab",
            )
        };
        let kind = settings.forge.or(known).ok_or_else(unknown)?;

        let segments: Vec<&str> = page.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (folder, project) = segments.split_at(segments.len().checked_sub(2).ok_or_else(no_page)?);
        let origin = page.origin().ascii_serialization();
        let usual = match kind {
            ForgeKind::Github if host == "github.com" => "https://api.github.com".to_owned(),
            ForgeKind::Github if host.ends_with(".ghe.com") => format!("https://api.{host}"),
            ForgeKind::Github => format!("{origin}/api/v3"),
            ForgeKind::Gitea | ForgeKind::Forgejo => [&[&*origin], folder, &["api/v1"]].concat().join("/"),
            ForgeKind::Gitlab => format!("{origin}/api/v4"),
        };
        let root = settings.api_url.as_deref().unwrap_or(&usual).trim().trim_end_matches('/');
        let api = match kind {
            // Groups nest, so only the API's address can tell a server's folder from a group.
            ForgeKind::Gitlab => {
                let server = root.strip_suffix("api/v4").and_then(|server| page.as_str().strip_prefix(server));
                format!("{root}/projects/{}", server.unwrap_or(&segments.join("/")).replace('/', "%2F"))
            }
            _ => format!("{root}/repos/{}", project.join("/")),
        };
        let is_plain = |api: &Url| ["http", "https"].contains(&api.scheme()) && api.password().is_none();
        let api = Url::parse(&api).ok().filter(is_plain);
        let api = api.ok_or_else(|| setup("`api_url` is not an http or https URL without a password", "correct it"))?;
        Ok(Self { kind, page, api, token_env: settings.token_env.clone() })
    }

    /// Whether git's `remote` is this project.
    pub fn is_at(&self, remote: &str) -> bool {
        page_of(remote).is_some_and(|page| place(&page) == place(&self.page))
    }

    /// Whether git would reach `remote` over HTTP on this forge's own server.
    pub fn serves(&self, remote: &str) -> bool {
        Url::parse(remote).is_ok_and(|remote| remote.origin() == self.page.origin() && remote.password().is_none())
    }

    /// The number in `#12`, or in the URL of one of this project's issues.
    pub fn issue_number(&self, ticket: &str) -> Option<u64> {
        let number = |digits: &str| digits.parse().ok().filter(|number| *number > 0 && !digits.starts_with('+'));
        if let Some(digits) = ticket.trim().strip_prefix('#') {
            return number(digits);
        }
        let (ticket, own) = (place(&page_of(ticket)?), place(&self.page));
        let rest = ticket.strip_prefix(&own)?;
        ["/issues/", "/-/issues/", "/-/work_items/"].iter().find_map(|folder| number(rest.strip_prefix(folder)?))
    }

    /// With its port, if it has one.
    pub(crate) fn host(&self) -> &str {
        self.page.authority()
    }
}

/// Forges take a project's name in any letter case.
fn place(page: &Url) -> String {
    format!("{}{}", page.authority(), page.path()).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn api(remote: &str, forge: Option<ForgeKind>, api_url: Option<&str>) -> String {
        let settings = ForgeSettings { forge, api_url: api_url.map(Into::into), ..ForgeSettings::default() };
        Location::of(remote, &settings).map_or_else(|error| error.message, |found| found.api.into())
    }

    #[test]
    fn a_well_known_host_is_known_from_any_spelling_of_its_remote() {
        for remote in [
            "git@github.com:acme/shop.git",
            "ssh://git@GitHub.com:22/acme/shop",
            "https://me:secret@github.com/acme/shop.git/",
        ] {
            assert_eq!(api(remote, None, None), "https://api.github.com/repos/acme/shop", "{remote}");
        }
        assert_eq!(api("git@gitlab.com:a/b/c.git", None, None), "https://gitlab.com/api/v4/projects/a%2Fb%2Fc");
        assert_eq!(api("https://codeberg.org/a/b", None, None), "https://codeberg.org/api/v1/repos/a/b");
    }

    #[test]
    fn another_host_is_sent_nothing_until_the_operator_names_its_kind() {
        for remote in [
            "https://gitlab.example.com/a/b",
            "https://github.com.example.com/a/b",
            "https://github.com@example.com/a/b",
        ] {
            assert!(api(remote, None, None).contains("does not know which forge"), "{remote}");
        }
        assert!(api("/srv/shop.git", Some(ForgeKind::Gitea), None).contains("names no project"));
        assert_eq!(
            api("http://example.com:3000/git/a/b", Some(ForgeKind::Gitea), None),
            "http://example.com:3000/git/api/v1/repos/a/b"
        );
        assert_eq!(api("git@example.com:a/b", Some(ForgeKind::Github), None), "https://example.com/api/v3/repos/a/b");
        assert_eq!(
            api("https://example.com/lab/a/b", Some(ForgeKind::Gitlab), Some("https://example.com/lab/api/v4/")),
            "https://example.com/lab/api/v4/projects/a%2Fb"
        );
    }

    #[test]
    fn only_this_projects_issues_have_a_number() {
        let shop = Location::of("git@github.com:acme/shop.git", &ForgeSettings::default()).unwrap();
        for ticket in [
            " #12",
            "https://github.com/Acme/Shop/issues/12/",
            "https://github.com/acme/shop/issues/12?x=1#issuecomment-9",
        ] {
            assert_eq!(shop.issue_number(ticket), Some(12), "{ticket}");
        }
        for ticket in [
            "#0",
            "#x",
            "https://github.com/acme/shop2/issues/12",
            "https://example.com/acme/shop/issues/12",
            "https://github.com/acme/shop/pull/12",
        ] {
            assert_eq!(shop.issue_number(ticket), None, "{ticket}");
        }
    }
}
