//! Workflows, run by the binary.

mod doors;
mod examples;
mod restarts;

use talaria_testkit::Response;

use crate::world::World;

fn world_with(name: &str, text: &str, script: impl IntoIterator<Item = Response>) -> World {
    let world = World::new(script);
    world.configure("review: {enabled: false}\nsecurity: {allow_private_urls: true}\n");
    world.write_home(&format!("workflows/{name}.yaml"), text);
    world
}

fn plain(status: u16, text: &str) -> Response {
    Response::new(status, "text/plain", vec![text.into()])
}
