//! Writes `docs/hermes.md`.

use super::table::{self, Part, Row, Treatment};

const TABLES: [(&str, Part); 4] = [
    ("<commands>", Part::Commands),
    ("<slash commands>", Part::SlashCommands),
    ("<settings>", Part::Settings),
    ("<variables>", Part::Variables),
];

pub fn write() -> String {
    TABLES.into_iter().fold(include_str!("page.md").to_owned(), |page, (place, part)| {
        let rows: Vec<_> = table::rows(part).map(line).collect();
        page.replace(place, &format!("| Hermes | In Talaria |\n|---|---|\n{}", rows.join("\n")))
    })
}

fn line(row: &Row) -> String {
    let what = match row.treatment {
        Treatment::As(line) if line.starts_with('/') => format!("Read as `{line}`."),
        Treatment::As(value) if table::is_placeholder(value) => format!("Read as `{value}`."),
        Treatment::As(words) => format!("Read as `talaria {words}`."),
        Treatment::Runs(words) => format!("Runs `talaria {words}`."),
        Treatment::Terminal(words) => format!("Runs `talaria {words}`, in the terminal only."),
        Treatment::Apart(words) => {
            format!("Runs `talaria {words}` in the terminal, whose chat then opens again.")
        }
        Treatment::Sets(key) => format!("Gives `{key}` where the config does not."),
        Treatment::Overrides(key) => format!("Overrides `{key}`."),
        Treatment::Same => "Not needed.".to_owned(),
        Treatment::Ignored => "No effect, with a warning.".to_owned(),
        Treatment::Note => "Works.".to_owned(),
        Treatment::No => "Not supported.".to_owned(),
    };
    // The spaces let a long name wrap.
    let names = row.written.join("`, `").replace(',', ", ").replace(",  ", ", ");
    format!("| `{names}` | {} |", format!("{what} {}", row.words).trim_end())
}
