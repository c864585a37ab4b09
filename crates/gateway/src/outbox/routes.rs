//! Where letters can go, and what a target such as `slack:#ops` means.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};
use serde_json::json;
use talaria_protocol::{Address, Destination, Row, RowFilter, RowWrite, text};

use super::{Outbox, QuietHours};
use crate::adapter::{Adapter, ChatAndThread};
use crate::platforms::{self, PLATFORMS};
use crate::settings::View;

const NAMES: &str = "chat_names";

/// The adapters and settings that delivery needs. A reload replaces them together.
#[derive(Clone)]
pub struct Routes {
    /// Those that are configured, by id.
    pub platforms: BTreeMap<String, Route>,
    /// Those that are configured wrongly, with the cause and the cure.
    pub broken: Vec<(&'static str, String)>,
    /// The configured channels.
    pub places: Vec<Place>,
    pub quiet_hours: Option<QuietHours>,
    pub zone: TimeZone,
}

pub type ParseAddress = fn(&str) -> Result<ChatAndThread, String>;

#[derive(Clone)]
pub struct Route {
    pub adapter: Arc<dyn Adapter>,
    /// `Platform::address`.
    pub address: ParseAddress,
    pub home: Option<Address>,
}

/// A chat that has a name or an archive. With no thread it covers the chat's threads too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub address: Address,
    pub name: Option<String>,
    /// Absolute.
    pub archive: Option<PathBuf>,
}

/// A line of the list of known chats.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Target {
    pub target: String,
    pub name: Option<String>,
    pub home: bool,
}

impl Default for Routes {
    fn default() -> Self {
        Self {
            platforms: BTreeMap::new(),
            broken: Vec::new(),
            places: Vec::new(),
            quiet_hours: None,
            zone: TimeZone::UTC,
        }
    }
}

type Seen<'a> = &'a dyn Fn() -> Result<Vec<Place>, String>;

impl Routes {
    pub fn of(view: &View, zone: TimeZone) -> Self {
        let platforms = view.platforms.iter().filter_map(|open| {
            let address = platforms::find(open.id)?.address;
            Some((
                open.id.to_owned(),
                Route { adapter: open.adapter.clone(), address, home: open.home.clone() },
            ))
        });
        let channels = view.channels.iter().flat_map(|channel| {
            let place = |chat: &Address| Place {
                address: chat.clone(),
                name: channel.name.clone(),
                archive: channel.archive.clone(),
            };
            channel.chats.iter().map(place)
        });
        let homes = view.platforms.iter().filter_map(|open| {
            Some(Place { address: open.home.clone()?, name: Some(open.home_name.clone()?), archive: None })
        });
        Self {
            platforms: platforms.collect(),
            broken: view.broken.clone(),
            places: channels.chain(homes).collect(),
            quiet_hours: view.quiet_hours,
            zone,
        }
    }

    pub fn homes(&self) -> impl Iterator<Item = &Address> {
        self.platforms.values().filter_map(|route| route.home.as_ref())
    }

    pub(super) fn quiet_at(&self, at_ms: i64) -> Option<QuietHours> {
        self.quiet_hours.filter(|hours| hours.cover(at_ms, &self.zone))
    }

    pub(super) fn local(&self, at_ms: i64) -> ZonedDateTime {
        ZonedDateTime::new(Timestamp::from_millisecond(at_ms).unwrap_or_default(), self.zone.clone())
    }

    pub(super) fn archive_of(&self, to: &Address) -> Option<PathBuf> {
        let exact = self.places.iter().filter(|place| place.address == *to);
        let around = self.places.iter().filter(|place| covers(&place.address, to));
        exact.chain(around).find_map(|place| place.archive.clone())
    }

    pub fn route(&self, platform: &str) -> Result<&Route, String> {
        self.platforms.get(platform).ok_or_else(|| {
            if let Some((_, cause)) = self.broken.iter().find(|(id, _)| *id == platform) {
                return format!("{platform} cannot be used: {cause}");
            }
            let configured: Vec<_> = self.platforms.keys().map(String::as_str).collect();
            if platforms::find(platform).is_some() {
                return format!("{platform} is not configured; give it its credentials in .env first");
            }
            let words = [&configured[..], &["origin", "local", "all"]].concat();
            let known = words.iter().copied().chain(PLATFORMS.iter().map(|known| known.id));
            let cure = match nearest(platform, known) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("use one of {}", words.join(", ")),
            };
            format!("there is no platform `{}`; {cure}", text::preview(platform, 40))
        })
    }

    pub(super) fn resolve(
        &self,
        target: &str,
        origin: Option<&Address>,
        seen: Seen<'_>,
    ) -> Result<Vec<Destination>, String> {
        let target = target.replace('：', ":").replace('＃', "#");
        let mut items =
            target.split([',', '，', '、']).map(str::trim).filter(|item| !item.is_empty()).peekable();
        if items.peek().is_none() {
            return Err("the target is empty; use a platform such as `telegram`, or `local`".to_owned());
        }
        let mut found: Vec<Destination> = Vec::new();
        for item in items {
            for address in self.resolve_one(item, origin, seen)? {
                if found.iter().all(|earlier| earlier.address != address) {
                    let is_home = self.homes().any(|home| covers(home, &address));
                    found.push(Destination { is_home, archive: self.archive_of(&address), address });
                }
            }
        }
        Ok(found)
    }

    fn resolve_one(
        &self,
        item: &str,
        origin: Option<&Address>,
        seen: Seen<'_>,
    ) -> Result<Vec<Address>, String> {
        let (word, rest) =
            item.split_once(':').map_or((item, None), |(word, rest)| (word, Some(rest.trim())));
        let platform = word.trim().to_lowercase();
        let no_home =
            || "no platform has a home channel; send /sethome in the chat that should be one".to_owned();
        let address = match (platform.as_str(), rest) {
            ("local", None) => return Ok(Vec::new()),
            ("all", None) if self.homes().next().is_none() => return Err(no_home()),
            ("all", None) => return Ok(self.homes().cloned().collect()),
            ("origin", None) => {
                let address = origin.or_else(|| self.homes().next()).ok_or_else(no_home)?;
                self.route(&address.platform)?;
                address.clone()
            }
            (_, None) => {
                let home = self.route(&platform)?.home.as_ref();
                origin.filter(|origin| origin.platform == platform).or(home).cloned().ok_or_else(|| {
                    format!("{platform} has no home channel; send /sethome there, or write `{platform}:CHAT`")
                })?
            }
            (_, Some(rest)) => self.chat_on(&platform, rest, seen)?,
        };
        Ok(vec![address])
    }

    fn chat_on(&self, platform: &str, written: &str, seen: Seen<'_>) -> Result<Address, String> {
        let route = self.route(platform)?;
        let parsed =
            (route.address)(written).and_then(|parsed| route.adapter.reaches(&parsed.0).map(|()| parsed));
        let at = |(chat, thread)| Address { platform: platform.to_owned(), chat, thread };
        if let (Ok(parsed), false) = (&parsed, written.starts_with('#')) {
            return Ok(at(parsed.clone()));
        }
        let (wanted, seen) = (name_key(written), seen()?);
        let named = |places: &[Place]| -> Vec<(String, Address)> {
            let here = places.iter().filter(|place| place.address.platform == platform);
            here.filter_map(|place| Some((name_key(place.name.as_ref()?), place.address.clone()))).collect()
        };
        // Anyone can rename a chat, so the owner's own names come first.
        let lists = [named(&self.places), named(&seen)];
        for list in &lists {
            let mut same: Vec<_> =
                list.iter().filter(|(name, _)| *name == wanted).map(|(_, chat)| chat).collect();
            same.dedup();
            match same[..] {
                [] => {}
                [only] => return Ok(only.clone()),
                [one, other, ..] => {
                    return Err(format!("several chats are called #{wanted}; write `{one}` or `{other}`"));
                }
            }
        }
        // A platform may have addresses of this form, as Matrix has aliases and IRC channels.
        let is_address = platforms::customs(platform).has_hash_addresses;
        let flaw = match parsed {
            Ok(parsed) if written.contains(':') || is_address => return Ok(at(parsed)),
            Err(flaw) if !written.starts_with('#') || is_address => flaw,
            Ok(_) | Err(_) => format!("no chat of that name is known on {platform}"),
        };
        let cure = match nearest(&wanted, lists.iter().flatten().map(|(name, _)| name.as_str())) {
            Some(near) => format!("Did you mean `{platform}:#{near}`?"),
            None => "`talaria send --list` shows the known chats".to_owned(),
        };
        Err(format!("cannot send to `{platform}:{}`: {flaw}. {cure}", text::preview(written, 80)))
    }
}

impl Outbox {
    /// Lets `platform:#name` mean this chat. Call it only for chats in which an allowed person has spoken.
    pub fn learn_name(&self, chat: &Address, name: &str) -> Result<(), String> {
        let address = Address { thread: None, ..chat.clone() };
        let key = address.to_string();
        let value = json!(Place { address, name: Some(text::preview(name, 100)), archive: None });
        let rows = &self.ground.rows;
        if rows.row(NAMES, &key).map_err(|error| error.0)?.is_none_or(|known| known.value != value) {
            let row = Row { key, group: chat.platform.clone(), open: false, at_ms: self.now_ms(), value };
            rows.write(&[RowWrite::Put(NAMES, &row)]).map_err(|error| error.0)?;
        }
        Ok(())
    }

    pub(super) fn seen_chats(&self) -> Result<Vec<Place>, String> {
        let rows = self.ground.rows.rows(NAMES, RowFilter::default()).map_err(|error| error.0)?;
        Ok(rows.into_iter().filter_map(|row| serde_json::from_value(row.value).ok()).collect())
    }

    /// The home channels, the configured channels and the chats that were seen, each once.
    pub fn targets(&self) -> Result<Vec<Target>, String> {
        let routes = self.routes();
        let homes = routes.homes().map(|home| Place { address: home.clone(), name: None, archive: None });
        let mut targets: Vec<Target> = Vec::new();
        for Place { address, name, .. } in homes.chain(routes.places.clone()).chain(self.seen_chats()?) {
            let target = address.to_string();
            match targets.iter_mut().find(|listed| listed.target == target) {
                Some(listed) => listed.name = listed.name.take().or(name),
                None if routes.platforms.contains_key(&address.platform) => {
                    targets.push(Target { target, name, home: routes.homes().any(|home| *home == address) });
                }
                None => {}
            }
        }
        Ok(targets)
    }
}

fn covers(place: &Address, chat: &Address) -> bool {
    place == chat || (place.thread.is_none() && place.platform == chat.platform && place.chat == chat.chat)
}

fn name_key(name: &str) -> String {
    name.trim().trim_start_matches('#').to_lowercase()
}

fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = text::head(word, 100);
    let distances = known.map(|name| (strsim::damerau_levenshtein(word, name), name));
    distances
        .filter(|(distance, name)| *distance <= (name.chars().count() / 3).max(1))
        .min()
        .map(|(_, name)| name)
}
