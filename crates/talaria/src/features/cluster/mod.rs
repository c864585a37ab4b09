//! Workers on other machines. All but the settings needs the cargo feature `cluster`.

#[cfg(feature = "cluster")]
mod nodes;
pub mod settings;

#[cfg(feature = "cluster")]
pub use nodes::{attach, options, site};

pub const NOT_BUILT: &str = "this build of Talaria lacks the feature `cluster`; in its source folder, run \
                             `cargo install --locked --path crates/talaria --features cluster`";

/// What is meant for another machine must not run on this one instead.
#[cfg(not(feature = "cluster"))]
pub fn attach(_: &mut talaria_core::Agent, loaded: &crate::config::Loaded) -> anyhow::Result<()> {
    anyhow::ensure!(!loaded.config.cluster.sends_work(), "the config has work for workers, but {NOT_BUILT}");
    Ok(())
}
