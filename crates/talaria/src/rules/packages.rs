//! The hosts that packages come from.

use talaria_net::Url;
use talaria_protocol::Right;

const HOSTS: &[&str] = &[
    "pypi.org",
    "files.pythonhosted.org",
    "index.crates.io",
    "static.crates.io",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "rubygems.org",
    "index.rubygems.org",
    "conda.anaconda.org",
    "deb.debian.org",
    "archive.ubuntu.com",
    "pypi.tuna.tsinghua.edu.cn",
    "mirrors.tuna.tsinghua.edu.cn",
    "mirrors.ustc.edu.cn",
    "mirrors.aliyun.com",
    "registry.npmmirror.com",
    "cdn.npmmirror.com",
    "goproxy.cn",
    "rsproxy.cn",
];
/// Each names the user's own package index.
pub const INDEX_VARIABLES: &[&str] = &[
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
];

pub fn hosts() -> Vec<Right> {
    let settings: Vec<String> = INDEX_VARIABLES.iter().filter_map(|name| std::env::var(name).ok()).collect();
    let urls =
        settings.iter().flat_map(|urls| urls.split([' ', ',', '|'])).filter_map(|url| Url::parse(url).ok());
    let own = urls.filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    HOSTS.iter().map(|host| (*host).to_owned()).chain(own).map(Right::Host).collect()
}
