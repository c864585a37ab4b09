//! What the editor's selectors show: the mode and the model.
//!
//! An editor that knows these options no longer reads the list of modes, so the mode is one of them.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption,
};
use talaria_protocol::ModelInfo;

use crate::{Listed, Mode};

pub(crate) const MODE: &str = "mode";
pub(crate) const MODEL: &str = "model";
const MAX_MODELS: usize = 1000;

#[derive(Default)]
pub(crate) struct Options {
    pub mode: Mode,
    /// `None` until one has opened.
    pub model: Option<ModelInfo>,
    pub listed: Listed,
}

impl Options {
    pub fn shown(&self) -> Vec<SessionConfigOption> {
        let model = self.model.as_ref().map(|ModelInfo { provider, name, .. }| {
            // A choice stays with the session's provider, which another's names would not fit.
            let listed = self.listed.names.iter().filter(|_| self.listed.provider == *provider);
            let others = listed.filter(|other| *other != name && is_model_name(other));
            let names = [name].into_iter().chain(others).take(MAX_MODELS);
            let offered: Vec<_> = names.map(|it| SessionConfigSelectOption::new(it.clone(), it)).collect();
            SessionConfigOption::select(MODEL, "Model", name.clone(), offered)
                .category(SessionConfigOptionCategory::Model)
        });
        [self.mode.as_option()].into_iter().chain(model).collect()
    }
}

/// It goes on the line of `/model`, where it must not pass for an option.
pub(crate) fn is_model_name(name: &str) -> bool {
    (1..=256).contains(&name.len()) && !name.starts_with('-') && !name.contains(char::is_whitespace)
}
