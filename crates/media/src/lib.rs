//! Internal to Talaria: images, speech and desktop control. Not a public API.

pub mod desktop;
pub mod images;
mod keep;
pub mod speech;

/// Hermes writes an empty string for what is unset.
fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|text| !text.is_empty())
}
