//! Gets from a choice to a login link. Each function waits on the network, so none runs on the window's thread.

use url::Url;

use crate::address;
use crate::client::Client;
use crate::failure::{Fault, Result};
use crate::local::{self, Core};
use crate::saved::{Place, Remote, Saved};

pub struct Connection {
    pub place: Place,
    pub client: Client,
    pub key: String,
    pub link: Url,
}

pub fn pair(typed: &str, code: &str) -> Result<Connection> {
    let address = address::parse(typed)?;
    // The code works once, so first see that its key could be kept.
    let former = Saved::read()?.key_of(&address);
    let client = Client::new(address.clone());
    client.shake_hands()?;
    let key = client.pair(code)?;
    Saved::change(|saved| {
        saved.forget(&address);
        saved.remotes.push(Remote { address: address.clone(), key: key.clone() });
    })?;
    if let Some(former) = former {
        // Usually it has been revoked already.
        let _ = client.leave(&former);
    }
    enter(Place::Remote(address), client, key)
}

pub fn remote(address: Url) -> Result<Connection> {
    let key = Saved::read()?.key_of(&address).ok_or_else(|| Fault::Key.because(&address))?;
    let client = Client::new(address.clone());
    client.shake_hands()?;
    enter(Place::Remote(address), client, key)
}

/// `running` keeps the core, whose turns then go on while another Talaria is shown.
pub fn local(running: &mut Option<(Core, Url)>) -> Result<Connection> {
    let Saved { local_key, local_port, .. } = Saved::read()?;
    running.take_if(|(core, _)| core.failure().is_some());
    let (_, address) = match running {
        Some(running) => running,
        None => running.insert(match Core::start(local_port) {
            Err(failure) if failure.fault == Fault::Stopped && local_port != 0 => Core::start(0)?,
            started => started?,
        }),
    };
    Saved::change(|saved| saved.local_port = address.port().unwrap_or_default())?;
    let client = Client::new(address.clone());
    client.shake_hands()?;
    match local_key.map(|key| enter(Place::Local, client.clone(), key)) {
        Some(Err(failure)) if failure.fault == Fault::Key => {}
        Some(outcome) => return outcome,
        None => {}
    }
    let key = client.pair(&local::code()?)?;
    Saved::change(|saved| saved.local_key = Some(key.clone()))?;
    enter(Place::Local, client, key)
}

/// The key is dropped here even if the Talaria cannot be told.
pub fn forget(address: Url) -> Result<()> {
    let key = Saved::read()?.key_of(&address);
    Saved::change(|saved| saved.forget(&address))?;
    std::thread::spawn(move || key.map(|key| Client::new(address).leave(&key)));
    Ok(())
}

fn enter(place: Place, client: Client, key: String) -> Result<Connection> {
    let link = client.link(&key)?;
    Saved::change(|saved| saved.last = Some(place.clone()))?;
    Ok(Connection { place, client, key, link })
}
