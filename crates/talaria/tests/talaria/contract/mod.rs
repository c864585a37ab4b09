//! One contract, which the daemon must keep on every platform.

mod at_home;
mod calling_in;
mod feishu_dingtalk_qq;
mod first_six;
mod own_servers;
mod stood_in;
mod terms;
mod wechat;

use serde_json::Value;

pub use stood_in::StoodIn;
pub use terms::keeps_the_contract;

/// The other side of a platform: a real server, or a stand-in.
pub trait Counterpart {
    fn id(&self) -> &'static str;

    /// `platforms.<id>`, without the allowlist. Every secret in it holds `FAKE`, or is in `secrets`.
    fn settings(&self) -> Value;

    /// Secrets that a real server chose.
    fn secrets(&self) -> Vec<String> {
        Vec::new()
    }

    /// The id for the allowlist. `None` where what comes in is from no person.
    fn owner(&self) -> Option<String>;

    /// Is called after each start of the daemon and each cut, and returns once a message would reach it.
    fn settle(&self) {}

    /// The owner says this.
    fn say(&self, text: &str);

    /// Someone who is on no list says this.
    fn say_as_stranger(&self, text: &str);

    /// This comes in the owner's name without the owner's proof, if there is such a way in.
    fn forge(&self, text: &str);

    /// Delivers the owner's newest message again. `false` if the platform keeps a history to read from
    /// instead, in which case the daemon is made to read it again.
    fn redeliver(&self) -> bool;

    /// Has the next reply meet a rate limit.
    fn limit_next(&self);

    /// Whether a reply has met it.
    fn has_limited(&self) -> bool;

    /// Hangs up on the daemon.
    fn cut(&self);

    /// Whether what is said while the daemon is down is delivered later.
    fn keeps_messages(&self) -> bool;

    /// The bot's messages to anyone, oldest first, as people read them.
    fn texts(&self) -> Vec<String>;

    /// The platform's rules that the bot has broken.
    fn refusals(&self) -> Vec<String> {
        Vec::new()
    }
}
