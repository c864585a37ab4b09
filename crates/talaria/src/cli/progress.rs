//! Shows a model's warnings and downloads on stderr, for a command that calls it outside a session.

use std::sync::OnceLock;

use indicatif::{ProgressBar, ProgressStyle};
use talaria_protocol::{Progress, text};

use super::output;

pub fn watcher() -> impl Fn(Progress) + Send + Sync {
    let bar = OnceLock::new();
    move |progress| match progress {
        Progress::Warning(text) => output::warning(&text),
        Progress::Download { name, done, total } => show_download(&bar, &name, done, total),
        Progress::Text(_) | Progress::Thinking(_) | Progress::Restart | Progress::Discarded(_) => {}
    }
}

fn show_download(bar: &OnceLock<ProgressBar>, name: &str, done: u64, total: u64) {
    let bar = bar.get_or_init(|| {
        let style =
            ProgressStyle::with_template("{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left");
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
