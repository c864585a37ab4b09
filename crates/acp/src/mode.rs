//! The modes that an editor offers. None opens anything that the owner's rules keep closed.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};

use crate::options::MODE;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Default,
    AcceptEdits,
    DontAsk,
    ReadOnly,
}

const MODES: [(Mode, &str, &str, &str); 4] = [
    (Mode::Default, "default", "Ask", "Shows each edit and waits for your yes"),
    (Mode::AcceptEdits, "accept_edits", "Accept edits", "Edits the project freely; asks about what is risky"),
    (Mode::DontAsk, "dont_ask", "Never ask", "Does all that the sandbox allows, and refuses the rest"),
    (Mode::ReadOnly, "read_only", "Read only", "Changes nothing"),
];

impl Mode {
    /// The tools that [`Mode::Default`] asks about.
    pub const EDITING_TOOLS: [&str; 2] = ["write_file", "patch"];

    pub(crate) fn named(id: &str) -> Result<Self, String> {
        MODES
            .iter()
            .find(|(_, own, ..)| *own == id)
            .map(|(mode, ..)| *mode)
            .ok_or_else(|| format!("there is no such mode; use {}", MODES.map(|(_, id, ..)| id).join(", ")))
    }

    pub(crate) fn as_option(self) -> SessionConfigOption {
        let current = MODES.iter().find(|(mode, ..)| *mode == self).map_or("default", |(_, id, ..)| id);
        let modes =
            MODES.map(|(_, id, name, about)| SessionConfigSelectOption::new(id, name).description(about));
        SessionConfigOption::select(MODE, "Mode", current, Vec::from(modes))
            .category(SessionConfigOptionCategory::Mode)
    }

    /// As every session begins.
    pub(crate) fn offered() -> SessionModeState {
        let modes = MODES.map(|(_, id, name, about)| SessionMode::new(id, name).description(about));
        SessionModeState::new("default", modes.into())
    }
}
