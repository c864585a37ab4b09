//! Shows a model's warnings and downloads on stderr.

use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressStyle};
use talaria_protocol::{Progress, text};

use super::output;

/// For a command that calls a model outside a session.
pub fn watcher() -> impl Fn(Progress) + Send + Sync {
    let bar = DownloadBar::default();
    move |progress| match progress {
        Progress::Warning(text) => output::warning(&text),
        Progress::Download { name, done, total } => bar.show(&name, done, total),
        Progress::Text(_) | Progress::Thinking(_) | Progress::Restart | Progress::Discarded(_) => {}
    }
}

#[derive(Default)]
pub struct DownloadBar(OnceLock<ProgressBar>);

impl DownloadBar {
    pub fn show(&self, name: &str, done: u64, total: u64) {
        let bar = self.0.get_or_init(|| {
            let style = ProgressStyle::with_template(
                "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left",
            );
            ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        });
        if bar.length() != Some(total) {
            bar.suspend(|| output::note(&format!("downloading {name} ({})", text::size(total))));
            bar.reset();
            bar.set_length(total);
        }
        bar.set_position(done);
        if done >= total {
            bar.finish_and_clear();
        }
    }
}
