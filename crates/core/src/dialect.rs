//! Slash commands that the core has no row for: the owner's own, and those of another program.

use talaria_protocol::{Audience, Effort, Invoked, ModelChoice, ServiceTier};

pub trait Dialect: Send + Sync {
    /// `None` leaves the command as it is. `is_taken` says that the core, a skill or the like has this name.
    /// An error is the cause and the cure.
    fn read(
        &self,
        audience: &Audience,
        name: &str,
        argument: &str,
        is_taken: bool,
    ) -> Option<Result<Meaning, String>>;

    /// The name of each, and what it is like.
    fn personalities(&self) -> Vec<(String, String)>;

    /// Writes the config for a command's `--global`, and says what changed.
    fn save(&self, audience: &Audience, default: NewDefault) -> Result<String, String>;
}

pub enum NewDefault {
    Model(ModelChoice),
    Effort(Effort),
    Tier(ServiceTier),
    Personality(String),
}

pub enum Meaning {
    /// A slash command, as it could have been typed.
    Line(String),
    Invoked(Invoked),
}
