//! Fetches an agent's card, and picks the interface to call.

use anyhow::{Context, Result, bail, ensure};
use kynomesh_a2a::{
    Binding, CARD_PATHS, Version,
    card::{Entry, Interface, json::entries},
    client::Target,
};
use reqwest::{StatusCode, Url};
use serde_json::Value;

use crate::{credentials::Credentials, transport::Transport, turn::Client};

/// An agent's card, and where it was found.
pub struct Card {
    /// The card as the agent gave it.
    pub json: Value,
    url: Url,
}

impl Card {
    /// `url` is the card's own, if it names a JSON file or gives a card. Otherwise the card is looked for at the
    /// well-known paths below it, and then below its origin.
    pub async fn fetch(transport: &Transport, url: &Url) -> Result<Self> {
        // Here, so that its error is not taken for the agent's.
        if let Some(token) = &transport.credentials.token {
            token.get(None).await?;
        }
        Self::find(transport, url).await.with_context(|| {
            let origin = url.origin().ascii_serialization();
            let remedy = match url.scheme() {
                "https" => "for a certificate of its own, give --ca or --insecure",
                _ => "run `kynomesh up`, or give the agent's URL",
            };
            format!("cannot get a card from {origin} ({remedy})")
        })
    }

    async fn find(transport: &Transport, url: &Url) -> Result<Self> {
        let below = |base: &str| {
            CARD_PATHS.map(|path| {
                let mut url = url.clone();
                url.set_path(&format!("{}{path}", base.trim_end_matches('/')));
                url
            })
        };
        let places = match url.path().ends_with(".json") {
            true => vec![url.clone()],
            false => [below(url.path()), below("")].concat(),
        };
        // A URL with a path is more often an interface, which may answer anything to a GET.
        if places.len() > 1
            && url.path() != "/"
            && let Ok((StatusCode::OK, body)) = transport.get(url.clone()).await
            && let Ok(card) = Self::parse(&body, url)
            && card.json["name"].is_string()
            && !entries(card.json.to_string().as_bytes()).is_empty()
        {
            return Ok(card);
        }
        for url in places {
            let (status, body) = transport.get(url.clone()).await?;
            if [StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED].contains(&status) {
                continue;
            }
            ensure!(status.is_success(), "{} answered {status}", url.path());
            return Self::parse(&body, &url);
        }
        bail!("it has no card at {}; give the card's own URL", CARD_PATHS[0])
    }

    fn parse(body: &str, url: &Url) -> Result<Self> {
        let json = serde_json::from_str(body.trim_start_matches('\u{feff}'));
        let json = json.with_context(|| format!("the card at {} is not JSON", url.path()))?;
        // Interfaces are relative to this URL, and errors show theirs.
        let mut url = url.clone();
        let _ = (url.set_username(""), url.set_password(None));
        Ok(Self { json, url })
    }

    /// For the first interface in the card that has the `wanted` binding, and that may get the
    /// user's credentials.
    pub fn client(&self, transport: Transport, wanted: Option<Binding>) -> Result<Client> {
        let can_stream = self.json["capabilities"]["streaming"] == true;
        let target = self.target(wanted, &transport.credentials)?;
        Ok(Client { transport, target, can_stream })
    }

    fn target(&self, wanted: Option<Binding>, credentials: &Credentials) -> Result<Target> {
        let listed = entries(self.json.to_string().as_bytes());
        let allowed_url = |interface| {
            let url = self.absolute_url(interface)?;
            credentials.check(&url).map(|()| url)
        };
        let usable = listed.iter().filter_map(|Entry { interface, .. }| {
            let binding =
                interface.bindings().iter().find(|it| wanted.is_none_or(|wanted| wanted == **it));
            Some((interface, *binding?, allowed_url(interface)))
        });
        // If none is allowed, the error is that of the first.
        let (interface, binding, url) =
            usable.min_by_key(|(.., url)| url.is_err()).with_context(|| {
                let names = listed.iter().map(|it| &*it.interface.binding);
                let names = names.map(|name| if name.is_empty() { "JSONRPC" } else { name });
                format!("its card has no such binding; it lists {:?}", names.collect::<Vec<_>>())
            })?;
        // A card of both versions may list it twice, and only the entry of 1.0 has the tenant.
        let of_1_0 = || listed.iter().filter(|it| !it.is_in_0_3_fields);
        let same = of_1_0().find(|it| {
            it.interface.url == interface.url && it.interface.binding == interface.binding
        });
        let by_shape = if of_1_0().next().is_some() { Version::V1_0 } else { Version::V0_3 };
        Ok(Target {
            url: url?.into(),
            binding,
            version: Version::of_text(&interface.version).unwrap_or(by_shape),
            tenant: same.map(|it| it.tenant.clone()).unwrap_or_default(),
        })
    }

    /// A gRPC target with no scheme of HTTP's gets that of the card.
    fn absolute_url(&self, interface: &Interface) -> Result<Url> {
        let url = match (interface.is_grpc(), interface.url.rsplit_once("//")) {
            (false, _) | (_, Some(("http:" | "https:", _))) => interface.url.clone(),
            (_, Some(("grpcs:", target))) => format!("https://{target}"),
            (_, Some((_, target))) => format!("//{target}"),
            (_, None) => format!("//{}", interface.url),
        };
        self.url.join(&url).with_context(|| format!("its card has the bad URL {:?}", interface.url))
    }
}
