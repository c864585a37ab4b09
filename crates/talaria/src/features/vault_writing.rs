//! The vault's writing tools, and the guard that holds the file tools to the same rules.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use talaria_host::LocalFiles;
use talaria_host::remote::Backend;
use talaria_tools::files::{self, Warden};
use talaria_vault::write::{Guard, Terms, Writer};
use talaria_vault::{Vault, routines};

use crate::config::{self, Loaded};
use crate::rules;
use crate::wiring::{self, Kit};

pub fn add(kit: &mut Kit, loaded: &Loaded, vault: &Arc<Vault>) {
    let writer = writer(loaded, vault.clone());
    kit.toolsets.tools.extend(writer.tools());
    let (models, config) = (kit.models.clone(), loaded.config.clone());
    kit.toolsets.tools.push(routines::work_log(Arc::new(move || {
        let zone = config.time_zone().unwrap_or_else(|_| TimeZone::system());
        Ok((models.store()?, ZonedDateTime::new(Timestamp::now(), zone).date()))
    })));
    if loaded.config.terminal.backend != Backend::Local || vault.folder().is_none() {
        return;
    }
    let guard = Arc::new(Guard::new(Arc::new(LocalFiles::new(std::env::home_dir())), writer));
    let judge = guard.clone();
    let warden: Warden = Arc::new(move |declared, cx, rehearse| judge.effects(declared, cx, rehearse));
    for guarded in files::warded_tools(guard, wiring::file_limits(loaded), Some(warden)) {
        let mut tools = kit.toolsets.tools.iter_mut();
        if let Some(plain) = tools.find(|tool| tool.spec().schema.name == guarded.spec().schema.name) {
            *plain = guarded;
        }
    }
}

pub fn writer(loaded: &Loaded, vault: Arc<Vault>) -> Arc<Writer> {
    let first = loaded.clone();
    Writer::new(vault, move || {
        // While the config is broken the gate lets nothing run, but in a daemon, which keeps the last good one.
        let loaded = config::load(&first.home).unwrap_or_else(|_| first.clone());
        let (mask, zone) = (rules::keys::mask(&first.home, &loaded), loaded.config.time_zone());
        Terms {
            settings: loaded.config.vault,
            holds_secret: Box::new(move |text| mask.hide(text) != text),
            now: ZonedDateTime::new(Timestamp::now(), zone.unwrap_or_else(|_| TimeZone::system())),
        }
    })
}
