//! The files that people edit by hand, damaged.

use talaria_knowledge::memory::{SEPARATOR, entries_in};
use talaria_knowledge::precedents::Precedent;
use talaria_knowledge::skills::frontmatter;
use talaria_testkit::mutations;

#[test]
fn fuzzed_front_matter_reads_alike_as_windows_saves_it() {
    let samples = [
        "---\nname: tea\ndescription: >\n  Brews 茶.\nmetadata:\n  hermes: {tags: [a, 1], version: 1.0}\n---\n# Tea\n",
        "---\nname：茶\ndescription: Use when: \"it rains\"\ntags:\n\t- &a one\n\t- *a\n---\nBody",
    ];
    for text in mutations(&samples) {
        let read = frontmatter::parse(&text);
        let saved = format!("\u{feff}{}", text.replace("\r\n", "\n").replace(['\r', '\n'], "\r\n"));
        assert_eq!(frontmatter::parse(&saved), read);
    }
}

#[test]
fn fuzzed_memory_files_read_back_as_they_are_written() {
    for text in mutations(&["Likes tea.\n§\n住在台北\nsince 2020\r\n § \r\nSee §3\n"]) {
        let entries = entries_in(&text);
        assert_eq!(entries_in(&entries.join(SEPARATOR)), entries);
    }
}

#[test]
fn fuzzed_precedents_change_no_more_once_saved() {
    let samples = [
        "## Situation\nA bill over 100 came.\n\n## Decision\nAsk first.\n\n## Reason\nIt is a lot.\n",
        "# 账单\n- **情况**：来了账单\n- **决定**：先问\n- **理由**：太多\n",
    ];
    let saved = |precedent: &Precedent| Precedent::parse("bill", &precedent.markdown()).unwrap();
    for text in mutations(&samples) {
        if let Ok(precedent) = Precedent::parse("bill", &text) {
            let once = saved(&precedent);
            assert_eq!(saved(&once), once);
        }
    }
}
