//! The browser tools, and the pool that they share with `web_extract`.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Result, anyhow};
use talaria_browser::{Browsers, Proxy, Source, Surroundings, find_program};
use talaria_net::Url;
use talaria_protocol::files::expand_tilde;

use crate::config::{Config, Loaded};
use crate::wiring::Kit;
use crate::{models, rules};

/// In the home. It holds logins, so it is sealed.
pub const FOLDER: &str = "browser";
pub const NO_BROWSER: &str = "there is no Chromium or Chrome on PATH; install one (`sudo apt-get install chromium`), \
                              or set `browser.executable_path` or `browser.cdp_url`";

pub fn add(kit: &mut Kit, loaded: &Loaded) -> Result<()> {
    // A main node whose browsers are its workers' needs none of its own to offer the tools.
    let elsewhere = || pool_of(loaded, Source::Program("chromium".into()));
    if let Some(browsers) = pool(loaded).or_else(|| loaded.config.cluster.sends("browser").then(elsewhere)) {
        kit.toolsets.tools.extend(talaria_browser::tools(browsers, kit.files.clone()));
    }
    Ok(())
}

pub fn is_switched_off(config: &Config) -> bool {
    config.agent.disabled_toolsets.iter().any(|name| name.trim().eq_ignore_ascii_case("browser"))
}

/// `None` if there is no browser. Nothing is started until it is used.
pub fn pool(loaded: &Loaded) -> Option<Arc<Browsers>> {
    Some(pool_of(loaded, source(loaded).ok()??))
}

fn pool_of(loaded: &Loaded, source: Source) -> Arc<Browsers> {
    static POOLS: Mutex<Vec<Weak<Browsers>>> = Mutex::new(Vec::new());
    let (settings, folder) = (&loaded.config.browser, loaded.home.path.join(FOLDER));
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    pools.retain(|pool| pool.strong_count() > 0);
    if let Some(pool) =
        pools.iter().filter_map(Weak::upgrade).find(|pool| pool.is_for(settings, &source, &folder))
    {
        return pool;
    }
    let (own, http) = (loaded.clone(), models::http(&loaded.env));
    let environment = Box::new(move || rules::keys::command_environment(&own));
    let surroundings = Surroundings { source, folder, environment, http, proxy: proxy(loaded) };
    let pool = Arc::new(Browsers::new(settings.clone(), surroundings));
    pools.push(Arc::downgrade(&pool));
    pool
}

/// An error is a setting that cannot be used.
pub fn source(Loaded { config, env, .. }: &Loaded) -> Result<Option<Source>> {
    let given = |setting: &Option<String>| setting.clone().filter(|text| !text.trim().is_empty());
    if let Some(written) = env.get("BROWSER_CDP_URL").or_else(|| given(&config.browser.cdp_url)) {
        let whole = if written.contains("://") { written } else { format!("http://{}", written.trim()) };
        let url =
            Url::parse(&whole).ok().filter(|url| ["http", "https", "ws", "wss"].contains(&url.scheme()));
        let url = url
            .ok_or_else(|| anyhow!("`browser.cdp_url` must be like http://127.0.0.1:9222, or a ws:// URL"))?;
        return Ok(Some(Source::Running(url)));
    }
    let named = given(&config.browser.executable_path).map(|path| expand_tilde(&path));
    match (find_program(named.as_deref(), &std::env::var_os("PATH").unwrap_or_default()), named) {
        (None, Some(named)) => {
            Err(anyhow!("`browser.executable_path` is {}, which is no program", named.display()))
        }
        (found, _) => Ok(found.map(Source::Program)),
    }
}

fn proxy(loaded: &Loaded) -> Proxy {
    let env = loaded.env.clone();
    Arc::new(move |client, egress| {
        let names = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
        let values = names.map(|name| env.get(name).or_else(|| env.get(&name.to_uppercase())));
        let variable = |name: &str| values[names.iter().position(|own| *own == name)?].as_deref();
        Box::pin(talaria_host::Proxy::new(variable).serve(client, egress))
    })
}
