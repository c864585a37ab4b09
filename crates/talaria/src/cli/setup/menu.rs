//! The providers to choose from, with those that are ready to use first.

use anyhow::Result;
use talaria_models::{PROBED, PROVIDERS, Provider};

use super::choice::{Choice, has_own_address};
use crate::config::Loaded;
use crate::home::Home;
use crate::logins::slots::{BUILT_IN, CUSTOM, Kind, Slot, State, configured_provider};
use crate::models::ConfiguredModels;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Present,
    Ready,
    BuiltIn,
    Custom,
    Other,
}

/// Each line of the menu, and its provider's id.
pub async fn providers(home: &Home, loaded: &Loaded) -> Result<Vec<(String, String)>> {
    let probe = async |id: &'static str| {
        let listed = Choice::of(id).models(home).await;
        listed.ok().map(|models| (id, models.len()))
    };
    let [first, second, third] = PROBED.map(probe);
    let running: [_; 3] = tokio::join!(first, second, third).into();

    let offer = ConfiguredModels::new(home, loaded).built_in_offer();
    let offer = offer
        .trim_start_matches("The built-in model")
        .trim_matches([',', ' ', '.'])
        .replacen(", is ", ", ", 1);
    let mut rows = vec![(Rank::BuiltIn, BUILT_IN.to_owned(), "Built-in model".to_owned(), offer)];
    for slot in Slot::all(loaded) {
        let known = PROVIDERS
            .iter()
            .find(|known| known.id() == slot.id && !has_own_address(&loaded.config, &slot.id));
        let server = running.iter().flatten().find(|(id, _)| *id == slot.id);
        let (rank, about) = match (server, slot.credentials(home, loaded)?.first(), known) {
            _ if slot.id == CUSTOM => (Rank::Custom, "any OpenAI- or Anthropic-compatible server".to_owned()),
            (Some((_, 1)), ..) => (Rank::Ready, "running, with 1 model".to_owned()),
            (Some((_, count)), ..) => (Rank::Ready, format!("running, with {count} models")),
            (_, Some(found), _) if found.state == State::Ended => {
                (Rank::Other, "the login has ended".to_owned())
            }
            (_, Some(found), _) if found.kind == Kind::Login => (Rank::Ready, "logged in".to_owned()),
            (_, Some(found), _) => (Rank::Ready, found.source.clone()),
            (_, _, None) => (Rank::Ready, "from `providers` in config.yaml".to_owned()),
            (_, _, Some(Provider { hosted: true, .. })) => (Rank::Other, "needs a key".to_owned()),
            (_, _, Some(_)) => (Rank::Other, "a server of your own".to_owned()),
        };
        let title = match known {
            Some(provider) => provider.title,
            None if slot.id == CUSTOM => "Custom address",
            None => &slot.id,
        };
        rows.push((rank, slot.id.clone(), title.to_owned(), about));
    }

    let present = configured_provider(&loaded.config);
    if let Some((rank, .., about)) = rows.iter_mut().find(|(_, id, ..)| Some(id) == present.as_ref()) {
        (*rank, *about) = (Rank::Present, format!("in use; {about}"));
    }
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(rows.into_iter().map(|(_, id, title, about)| (format!("{title:<18}  {about}"), id)).collect())
}
