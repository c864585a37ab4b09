//! Tells a page that its scripts would fill from one that merely has scripts.

use dom_query::Document;

const SCRIPTS: &str = "script:not([type]), script[type=''], script[type*=script i], script[type=module i]";
/// Where React, Vue, Next, Nuxt and Angular put what they draw.
const MOUNTS: &str = "#root, #app, #__next, #__nuxt, app-root";

/// With fewer letters of content than this, the page is taken for a shell.
pub(super) fn shell_size(page: &Document) -> usize {
    if !page.select(SCRIPTS).exists() {
        return 0;
    }
    let has_bare_mount =
        page.select(MOUNTS).nodes().iter().any(|mount| mount.text().trim().chars().count() < 40);
    let asks = page.select("noscript").text().to_lowercase().contains("javascript");
    if has_bare_mount || asks { 1000 } else { 150 }
}
