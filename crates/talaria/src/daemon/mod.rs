//! `talaria gateway run`. The rest is written, and is switched in once the outbox and scheduler compile.
//! `running(&home)` is the daemon's pid; `talaria_gateway::PlatformState::all(facts)` has the platforms' states.

mod lock;
mod view;

pub use lock::running;
pub use view::{view, workspace};

pub async fn run(_: &crate::home::Root, _: &crate::home::Home, _: bool) -> anyhow::Result<()> {
    anyhow::bail!("not switched in yet")
}
