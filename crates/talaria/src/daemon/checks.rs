//! What is amiss in the gateway's settings, short of an error.

use talaria_core::Toolsets;
use talaria_gateway::pairing::Pairing;
use talaria_gateway::settings::View;

use crate::config::Loaded;

pub fn warnings(loaded: &Loaded, view: &View, toolsets: &Toolsets) -> Vec<String> {
    let mut warnings = view.warnings.clone();
    warnings.extend(view.broken.iter().map(|(id, cause)| format!("{id} cannot be used: {cause}")));
    let pairing = Pairing::new(&loaded.home.path, jiff::Timestamp::now().as_millisecond());
    for open in view.platforms.iter().filter(|open| open.id != "webhook" && open.access.owners.is_empty()) {
        match pairing.people(open.id) {
            Ok(people) if people.iter().any(|person| person.standing == "owner") => {}
            Ok(_) => warnings.push(format!(
                "{0} has no owner, so whoever may write there is a guest; set `platforms.{0}.allow_admin_from` to your id",
                open.id
            )),
            Err(cause) => warnings.push(cause),
        }
    }
    let of_platforms = view.platforms.iter().filter_map(|open| loaded.config.platform_toolsets.get(open.id));
    let of_channels =
        view.channels.iter().flat_map(|channel| channel.toolsets.iter().chain(&channel.guest_toolsets));
    let of_guests =
        [&view.settings.gateway.guest_toolsets].into_iter().filter(|_| !view.platforms.is_empty());
    let names = of_platforms.chain(of_channels).chain(of_guests).flatten();
    warnings.extend(names.filter_map(|name| Some(format!("config.yaml: {}", toolsets.check(name).err()?))));
    warnings
}
