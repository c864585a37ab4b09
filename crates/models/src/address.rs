//! Turns an address as people write it into the one that a wire format's path follows.
//!
//! Only the path and the query are ever changed, so a request goes to the host that the user named.

use talaria_net::{Url, is_local};

use crate::{ApiMode, Provider};

/// The newest version of Azure's deployment routes that is not a preview.
const AZURE_API_VERSION: &str = "2024-10-21";

/// The scheme may be left out: it is `http` for a local host and `https` for any other.
pub(crate) fn parse(text: &str) -> Option<Url> {
    let text = text.trim();
    let url = if text.contains("://") {
        Url::parse(text).ok()?
    } else {
        let plain = Url::parse(&format!("http://{text}")).ok().filter(is_local);
        plain.or_else(|| Url::parse(&format!("https://{text}")).ok())?
    };
    ["http", "https"].contains(&url.scheme()).then_some(url)
}

/// `OLLAMA_HOST` may leave out the port, and often names every interface.
pub(crate) fn of_ollama_host(host: &str) -> String {
    let host = host.trim().trim_end_matches('/');
    let host = if host.starts_with(':') { format!("127.0.0.1{host}") } else { host.to_owned() };
    let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
    match (host.contains("://"), has_port) {
        (true, _) => host,
        (false, true) => format!("http://{host}"),
        (false, false) => format!("http://{host}:11434"),
    }
}

/// Takes a pasted route off `url`, and gives the format that the address implies, if any.
pub(crate) fn strip_route(url: &mut Url) -> Option<ApiMode> {
    let path = url.path().trim_end_matches('/').to_owned();
    let routes = [
        ("/chat/completions", ApiMode::ChatCompletions),
        ("/responses", ApiMode::Responses),
        ("/messages", ApiMode::AnthropicMessages),
    ];
    if let Some((base, mode)) =
        routes.iter().find_map(|(route, mode)| Some((path.strip_suffix(route)?, *mode)))
    {
        url.set_path(base);
        return Some(mode);
    }
    let base = path.trim_end_matches("/v1");
    if base.ends_with("/anthropic") || (url.host_str() == Some("api.kimi.com") && path == "/coding") {
        Some(ApiMode::AnthropicMessages)
    } else if deployment(url).is_some() {
        Some(ApiMode::ChatCompletions)
    } else {
        None
    }
}

/// Adds what people leave out of the path for this provider and format.
pub(crate) fn complete(url: &mut Url, provider: Option<&Provider>, mode: ApiMode) {
    let path = url.path().trim_end_matches('/').to_owned();
    let at_home =
        provider.is_some_and(|provider| Provider::at(url).is_some_and(|at| at.id() == provider.id()));
    let versioned = url.query_pairs().any(|(name, _)| name == "api-version");
    let path = match (provider.map(Provider::id), mode) {
        (_, ApiMode::BedrockConverse) => path,
        (_, ApiMode::AnthropicMessages) => format!("{}/v1", path.trim_end_matches("/v1")),
        (Some("azure-foundry"), _) if deployment(url).is_some() => {
            if !versioned {
                url.query_pairs_mut().append_pair("api-version", AZURE_API_VERSION);
            }
            path
        }
        (Some("azure-foundry"), _) if path == "/openai" && versioned => path,
        (Some("azure-foundry"), _)
            if ["", "/openai"].contains(&&*path) || path.starts_with("/api/projects/") =>
        {
            url.set_query(None);
            "/openai/v1".to_owned()
        }
        (Some("gemini"), _) if path.ends_with("/v1beta") => format!("{path}/openai"),
        (Some("gemini"), _) if at_home && path == "/v1" => "/v1beta/openai".to_owned(),
        _ => {
            let own = provider.filter(|provider| path.is_empty() && (at_home || !provider.hosted));
            own.and_then(|provider| Url::parse(provider.base_url).ok())
                .map_or(path, |own| own.path().to_owned())
        }
    };
    url.set_path(&path);
}

/// The model that one of Azure's older addresses names.
pub(crate) fn deployment(url: &Url) -> Option<&str> {
    url.path().strip_prefix("/openai/deployments/")?.split('/').next().filter(|name| !name.is_empty())
}
