//! Obsidian's syntax, and which file a link means.

use std::ops::Range;

use serde_json::json;
use talaria_testkit::mutations;
use talaria_vault::names::choose;
use talaria_vault::note::{Note, Style, decode};

fn links(text: &str) -> Vec<String> {
    let spelt = |link: &talaria_vault::note::Link| {
        let anchor = link.anchor.as_ref().map(|anchor| format!(" > {anchor}")).unwrap_or_default();
        format!("{}{}{anchor}", if link.is_embed { "!" } else { "" }, link.target)
    };
    Note::parse(text).links.iter().map(spelt).collect()
}

fn part<'a>(text: &'a str, anchor: &str) -> Option<&'a str> {
    Note::parse(text).anchored(anchor).map(|range| text[range].trim())
}

#[test]
fn links_are_found_in_every_spelling() {
    let cases: &[(&str, &[&str])] = &[
        ("[[A]] [[B|label]] ![[c.png|300]] [[D#H#I]] [[#^x]]", &["A", "B", "!c.png", "D > H#I", " > ^x"]),
        ("| a |\n|---|\n| [[A\\|label]] |", &["A"]),
        (
            "[a](My%20Note.md#A%20B) ![b](<x y.png> \"t\") [c](a(1).md)",
            &["My Note.md > A B", "!x y.png", "a(1).md"],
        ),
        ("[![a](i.png)](N.md) [r]\n\n[r]: dir/R.md", &["!i.png", "N.md", "dir/R.md"]),
        ("[a](https://x.test/a.md) <https://x.test> [m](mailto:a@b) [o](obsidian://open)", &[]),
        ("[[A]](see also) [[[B]]] [[]] [[a\nb]] \\[[C]]", &["A", "B"]),
        (
            "`[[A]]`\n\n```\n[[B]]\n```\n\n    [[C]]\n\n> ~~~\n> [[D]]\n> ~~~\n\n````\n```\n[[E]]\n````\n[[F]]",
            &["F"],
        ),
        ("<!-- [[A]] --> %% [[B]] %%", &["B"]),
        ("---\nup: \"[[會議記錄]]\"\n---\n見[[專案#預算]]。", &["會議記錄", "專案 > 預算"]),
        ("- a\n\t- [[Nested]]\n\t\t- [[Deeper]]", &["Nested", "Deeper"]),
    ];
    cases.iter().for_each(|(text, expected)| assert_eq!(links(text), *expected, "{text}"));
}

#[test]
fn tags_are_told_from_what_looks_like_them() {
    let text = "---\ntags: [a, \"#b/c\"]\n---\n# Heading #h\n#top x#no #123 #y2026 #nested/deep/ `#code` [[N #no]] \
                [l](a.md#no) https://x.test/#no\n中文，#標籤。%% #no %% \\#no";
    assert_eq!(Note::parse(text).all_tags(), ["a", "b/c", "h", "top", "y2026", "nested/deep", "標籤"]);
    assert_eq!(Note::parse("---\nTags: one, two three\n---\n").all_tags(), ["one", "two", "three"]);
}

#[test]
fn tasks_have_any_status() {
    let text = "- [ ] open\r\n\t- [x] done\r\n1. [/] half\r\n\r\n> - [-] dropped\r\n\r\n- [a](b)\r\n\r\n```\r\n- [ ] code\r\n```\r\n";
    let note = Note::parse(text);
    let tasks: Vec<_> = note.tasks.iter().map(|task| (&text[task.text.clone()], task.is_open())).collect();
    assert_eq!(tasks, [("open", true), ("done", false), ("half", true), ("dropped", false)]);
}

#[test]
fn anchors_lead_to_sections_and_blocks() {
    let text = "# A\n## Notes\none\n# B: C#\n## Notes ##\ntwo ^para\n\n- x\n- y ^item\n\t- z\n\n| t |\n|---|\n\n^table\n\n\
                2^n\n\n中文^zh\n\n```\n# code ^no\n```\n%%\n# hidden\n%%\n\nSetext\n======\nend";
    assert_eq!(part(text, "a"), Some("# A\n## Notes\none"));
    assert_eq!(part(text, "Notes"), Some("## Notes\none"));
    assert!(part(text, "B C#Notes").unwrap().starts_with("## Notes ##\ntwo"));
    assert_eq!(part(text, "^para"), Some("two ^para"));
    assert_eq!(part(text, "^ITEM"), Some("- y ^item\n\t- z"));
    assert_eq!(part(text, "^table"), Some("| t |\n|---|\n\n^table"));
    assert_eq!(part(text, "^zh"), Some("中文^zh"));
    assert_eq!(part(text, "Setext"), Some("Setext\n======\nend"));
    ["^n", "^no", "code", "hidden", "A#B"]
        .iter()
        .for_each(|anchor| assert_eq!(part(text, anchor), None, "{anchor}"));
    assert_eq!(Note::parse(text).anchors(), ["A", "Notes", "B C", "B C#Notes", "Setext"]);
}

#[test]
fn frontmatter_is_read_as_far_as_it_can_be() {
    let text = "\u{feff}---\r\ndate: 2026-03-01\r\naliases: [Q1, 計畫]\r\ncountry: no\r\n---\r\nBody";
    let note = Note::parse(text);
    assert_eq!((note.field("date"), note.field("country")), (Some(&json!("2026-03-01")), Some(&json!("no"))));
    assert_eq!((note.aliases(), &text[note.body]), (vec!["Q1".to_owned(), "計畫".to_owned()], "Body"));

    let broken = Note::parse("---\ntitle: a: b\ntags:\n\t- kept\n---\nBody");
    assert_eq!(broken.all_tags(), ["kept"]);
    assert!(broken.frontmatter.unwrap().flaw.unwrap().contains("line 2"));
    ["---\nnever: closed\n", "\n---\na: b\n---\n"]
        .iter()
        .for_each(|text| assert_eq!(Note::parse(text).frontmatter, None));
}

#[test]
fn other_encodings_are_read() {
    let chinese = "這是一份關於年度預算的會議記錄，我們決定在下個月開始新的計畫。";
    assert_eq!(decode(encoding_rs::BIG5.encode(chinese).0.into()).unwrap(), chinese);
    assert_eq!(decode("\u{feff}héllo".encode_utf16().flat_map(u16::to_le_bytes).collect()).unwrap(), "héllo");
    assert!(decode([chinese.as_bytes(), b"\xff"].concat()).unwrap().starts_with(chinese));
    assert_eq!(decode(vec![0; 100]), None);
}

#[test]
fn a_link_means_the_nearest_file() {
    let files = [
        "Plan.md",
        "A/Plan.md",
        "A/Idea.md",
        "Long/B/Idea.md",
        "Cafe\u{301}.md",
        "i.png",
        "i.png.md",
        "v1.2.md",
    ];
    for (target, from, expected) in [
        ("plan", "A/x.md", Some("Plan.md")),
        ("./Plan.md", "A/x.md", Some("A/Plan.md")),
        ("../../A/Plan", "Long/B/x.md", Some("A/Plan.md")),
        ("Idea", "x.md", Some("A/Idea.md")),
        ("Idea", "Long/x.md", Some("Long/B/Idea.md")),
        ("B/Idea", "x.md", Some("Long/B/Idea.md")),
        ("/Idea", "A/x.md", None),
        ("../Plan", "x.md", None),
        ("ong/B/Idea", "x.md", None),
        ("CAFÉ", "x.md", Some("Cafe\u{301}.md")),
        ("i.png", "x.md", Some("i.png")),
        ("v1.2", "x.md", Some("v1.2.md")),
    ] {
        assert_eq!(choose(target, from, files), expected, "{target} from {from}");
    }
}

#[test]
fn any_text_is_a_note_whose_ranges_are_sound() {
    let pieces: Vec<_> = "[[|]]|![[|[|]|](|)|(|<|>|#|# |## |^| ^id|%%|<!--|-->|`|```|~~~|---|===|\n|\n|\n\n|\r\n|\r|\t| |    |- |\
        - [ ] |1. |> |\\|a|Note|中文|é|\u{301}|😀|\u{feff}|: |[r]: |%20|*|\0|&amp;|[^f]|\u{3000}"
        .split('|')
        .chain(["|", "|-|"])
        .collect();
    for seed in 0..6000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: String = (0..random.usize(..50)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        check_ranges(&text);
    }
}

#[test]
fn fuzzed_notes_have_sound_ranges() {
    let samples = [
        "---\ntags: [a, \"#茶\"]\nup: \"[[上]]\"\nn: &n 12\n---\n# 标题 #\n- [ ] ![[a b#c|d]] #tag/子 ^id\n\t1. [x] `[[e]]`\n",
        "Title\n===\n> [!note] [a](<b c.md#d> \"t\") %% [[e]] %% <!-- f -->\n\n| [[g\\|h]] |\n|-|\n\n^t\n\n[r]: i%20j.md\n[^1]: k\n```\nl\n```",
    ];
    for text in mutations(&samples) {
        check_ranges(&text);
    }
}

fn check_ranges(text: &str) {
    let note = std::panic::catch_unwind(|| Note::parse(text)).unwrap_or_else(|_| panic!("{text:?}"));
    let at =
        |range: &Range<usize>| text.get(range.clone()).unwrap_or_else(|| panic!("{range:?} in {text:?}"));
    for link in &note.links {
        assert!(
            link.range.start <= link.target_range.start && link.target_range.end <= link.range.end,
            "{text:?}"
        );
        assert!(
            !at(&link.range).is_empty()
                && (link.style != Style::Wiki || at(&link.target_range) == link.target)
        );
    }
    assert!(note.links.is_sorted_by(|a, b| a.target_range.end <= b.target_range.start), "{text:?}");
    assert!(note.tags.iter().all(|tag| at(&tag.range) == format!("#{}", tag.name)));
    assert!(note.tasks.iter().all(|task| at(&task.status_range) == task.status.to_string()));
    assert!(note.blocks.iter().all(|block| at(&block.range).contains(&block.id)), "{text:?}");
    assert!(
        note.headings.iter().all(|heading| at(&heading.section).starts_with(at(&heading.range))),
        "{text:?}"
    );
    let passages = note.passages(text);
    assert!(passages.iter().all(|it| note.visible(text, it.range.clone()).len() <= it.range.len()));
    let kept = passages.iter().map(|it| &it.range).chain(note.headings.iter().map(|it| &it.range));
    let ink = |text: &str| text.chars().filter(|c| !c.is_whitespace()).count();
    assert_eq!(kept.map(|range| ink(at(range))).sum::<usize>(), ink(at(&note.body)), "{text:?}");
}

#[test]
fn what_is_put_in_a_note_is_found_and_what_is_in_code_is_not() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut text, mut expected) =
            (["", "\u{feff}", "---\na: b\n---\n"][random.usize(..3)].to_owned(), Vec::new());
        for number in 0..random.usize(1..12) {
            let name = format!("{}{number}", ["note", "筆記", "e\u{301}"][random.usize(..3)]);
            let all = format!("## {name}\n\n- [ ] [[{name}|x]] #{name} ^b{number}\n\n");
            match random.usize(..4) {
                0 => text += &format!("```md\n{all}```\n\n"),
                1 => text += &format!("<!--\n{all}-->\n\n"),
                _ => {
                    text += &format!("{all}{}\n\n", "Words. 文字。".repeat(random.usize(1..150)));
                    expected.push(name);
                }
            }
        }
        let text = if random.bool() { text.replace('\n', "\r\n") } else { text };
        let note = Note::parse(&text);
        assert_eq!([&links(&text), &note.all_tags(), &note.anchors()], [&expected; 3], "{text:?}");
        assert_eq!([note.tasks.len(), note.blocks.len()], [expected.len(); 2], "{text:?}");
        assert!(note.passages(&text).iter().all(|passage| passage.range.len() <= 900));
    }
}
