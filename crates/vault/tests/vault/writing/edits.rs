//! An edit changes only the bytes meant.

use fastrand::Rng;
use serde_json::{Value, json};
use talaria_vault::note::Note;
use talaria_vault::write::{Edit, Fields};

use super::refused;

fn append(content: &str, heading: Option<&str>) -> Edit {
    Edit::Append { content: content.into(), heading: heading.map(Into::into), fields: Fields::new() }
}

fn section(heading: &str, content: &str) -> Edit {
    Edit::ReplaceSection { heading: heading.into(), content: content.into() }
}

fn replace(old: &str, new: &str) -> Edit {
    Edit::ReplaceText { old: old.into(), new: new.into() }
}

fn set(fields: Value) -> Edit {
    Edit::Set(serde_json::from_value(fields).unwrap())
}

#[test]
fn edits_read_as_a_person_would_have_typed_them() {
    for (before, edit, after) in [
        ("", append("a", None), "a\n"),
        ("\u{feff}", append("a", None), "\u{feff}a\n"),
        ("one", append("two", None), "one\n\ntwo\n"),
        ("- a\r\n\r\n", append("- b\n- c\n", None), "- a\r\n- b\r\n- c\r\n\r\n"),
        ("| a |\n|---|\n", append("| b |", None), "| a |\n|---|\n| b |\n"),
        ("# A\nx\n# B\ny\n", append("z", Some("a")), "# A\nx\n\nz\n\n# B\ny\n"),
        ("# A\n\n## Sub\ny\n", append("z", Some("# A")), "# A\n\nz\n\n## Sub\ny\n"),
        ("# A\n## One\ny\n\n# B\n", append("## Two", Some("A")), "# A\n## One\ny\n\n## Two\n\n# B\n"),
        ("```\n# 日志\n```\n", append("z", Some("日志")), "```\n# 日志\n```\n\n## 日志\n\nz\n"),
        ("---\na: [\n---\n", append("z", None), "---\na: [\n---\n\nz\n"),
        ("# A\n\nx\n## S\ny\n\n# B\n", section("A", "# A\nz"), "# A\n\nz\n\n# B\n"),
        ("# A\n\nx\n\n# B\n", section("A", ""), "# A\n\n# B\n"),
        ("# A", section("A", "z"), "# A\n\nz\n"),
        ("a\r\nb\r\nc\r\n", replace("a\nb", "x\ny"), "x\r\ny\r\nc\r\n"),
        ("\u{feff}x\r\n", set(json!({ "a": 1 })), "\u{feff}---\r\na: 1\r\n---\r\nx\r\n"),
        ("---\nStatus: 'a' # why\n---\n", set(json!({ "status": "b" })), "---\nStatus: b # why\n---\n"),
        (
            "---\nt:\n- a\n\n# c\nu: 1\n---\n",
            set(json!({ "t": ["b"] })),
            "---\nt:\n  - b\n\n# c\nu: 1\n---\n",
        ),
        ("---\nt: |\n  a\n\n  b\nu: 1\n---\n", set(json!({ "t": null })), "---\nu: 1\n---\n"),
        ("---\n---\n", set(json!({ "up": "[[A: b]]" })), "---\nup: \"[[A: b]]\"\n---\n"),
        (
            "---\nday: \"2027-01-02\"\n---\n",
            set(json!({ "day": "2027-01-02" })),
            "---\nday: \"2027-01-02\"\n---\n",
        ),
    ] {
        assert_eq!(edit.apply(Some(before), "").as_deref(), Ok(after), "{before:?} {edit:?}");
    }
}

#[test]
fn an_edit_in_doubt_is_refused() {
    for (before, edit, words) in [
        ("aaa", replace("aa", "b"), "more than once"),
        ("a", replace("b", "c"), "not in it"),
        ("# A\n## N\n# B\n## N\n", section("N", "x"), "several headings"),
        ("# A\n", section("B", "x"), "no such heading"),
        ("---\na: [\n---\n", set(json!({ "b": 1 })), "mend that first"),
        ("---\n{a: 1}\n---\n", set(json!({ "a": 2 })), "cannot be set alone"),
        ("", Edit::Create { content: "x".into(), fields: Fields::new() }, "exists already"),
    ] {
        refused(edit.apply(Some(before), ""), words);
    }
}

const LINES: &[&str] = &[
    "",
    "",
    "plain  ",
    "中文，段落。",
    "e\u{301}migre\u{301}",
    "- [ ] task ^id",
    "> quote",
    "```\n# fenced\n```",
    "%% hidden %%",
    "[[Link#a|b]]",
    "\tindented",
    "***",
    "#tag",
];
const ENTRIES: &[&str] = &[
    "K: 1",
    "K:  'two'  # why",
    "K:\n  - a\n  - b",
    "K:\n- a",
    "K: [a, b]",
    "K: |\n  one\n\n  two",
    "K:",
    "\"K\": 值",
];

/// A note in pieces, so that where each begins is known without a parser.
struct Sample {
    text: String,
    ending: &'static str,
    entries: Vec<std::ops::Range<usize>>,
    /// What is under each heading `H0`, `H1`, ….
    bodies: Vec<std::ops::Range<usize>>,
}

fn sample(rng: &mut Rng) -> Sample {
    let ending = if rng.bool() { "\n" } else { "\r\n" };
    let mut text = String::from(if rng.bool() { "\u{feff}" } else { "" });
    let mut add = |lines: &str| {
        let start = text.len();
        text += &format!("{lines}\n").replace('\n', ending);
        start..text.len()
    };
    let (mut entries, mut bodies) = (Vec::new(), Vec::new());
    if rng.u8(..4) > 0 {
        add("---");
        for index in 0..rng.usize(..4) {
            entries.push(add(&ENTRIES[rng.usize(..ENTRIES.len())].replace('K', &format!("k{index}"))));
            if rng.bool() {
                add("# remark");
            }
        }
        add("---");
    }
    for index in 0..rng.usize(1..5) {
        let start = add(&format!("## H{index}")).end;
        let end = (0..rng.usize(..5)).fold(start, |_, _| add(LINES[rng.usize(..LINES.len())]).end);
        bodies.push(start..end);
    }
    if rng.bool() {
        text.truncate(text.len() - ending.len());
    }
    bodies.iter_mut().for_each(|body| *body = body.start.min(text.len())..body.end.min(text.len()));
    Sample { text, ending, entries, bodies }
}

impl Sample {
    /// What the edit put in the place of `range`; all else must be as it was.
    #[track_caller]
    fn within(&self, range: std::ops::Range<usize>, edit: &Edit) -> (String, String) {
        let new = edit.apply(Some(&self.text), "").unwrap_or_else(|cause| panic!("{cause}: {:?}", self.text));
        let inside = new
            .strip_prefix(&self.text[..range.start])
            .and_then(|rest| rest.strip_suffix(&self.text[range.end..]));
        let inside = inside.unwrap_or_else(|| panic!("{edit:?}\n{:?}\n{new:?}", self.text)).to_owned();
        let is_known = self.text.contains('\n');
        assert!(!is_known || !new.replace(self.ending, "").contains(['\r', '\n']), "{new:?}");
        (inside, new)
    }
}

#[test]
fn any_edit_of_any_note_changes_only_the_bytes_meant() {
    let mut rng = Rng::with_seed(9);
    let values = [
        json!("a: b"),
        json!("007"),
        json!("true"),
        json!(["x", "[[y]]"]),
        json!(1.5),
        json!("两\n行 #x"),
        json!([]),
        json!({ "a": 1 }),
        json!(" pad "),
        json!("null"),
    ];
    for _ in 0..600 {
        let note = sample(&mut rng);
        let (text, index) = (&note.text, rng.usize(..note.bodies.len()));
        let (heading, body) = (format!("H{index}"), note.bodies[index].clone());

        for (edit, range) in
            [(append("NEW", Some(&heading)), body.clone()), (append("NEW", None), 0..text.len())]
        {
            let (inside, _) = note.within(range.clone(), &edit);
            let (old, (before, after)) = (&text[range], inside.split_once("NEW").unwrap());
            let kept = old.bytes().zip(before.bytes()).take_while(|(a, b)| a == b).count();
            assert!(old[kept..].trim().is_empty() && before[kept..].trim().is_empty(), "{text:?} {inside:?}");
            assert!(after.ends_with(&old[kept..]) && after.trim().is_empty(), "{text:?} {inside:?}");
        }

        let (inside, new) = note.within(body, &section(&heading, "NEW"));
        assert_eq!(inside.trim(), "NEW");
        assert_eq!(Note::parse(&new).headings.len(), note.bodies.len(), "{new:?}");

        let at = text.find(&heading).unwrap();
        assert_eq!(note.within(at..at + heading.len(), &replace(&heading, "新")).0, "新");

        let value = &values[rng.usize(..values.len())];
        let field = rng.usize(..=note.entries.len());
        let head = Note::parse(text).frontmatter;
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        let free = head.map_or(start..start, |head| head.yaml.end..head.yaml.end);
        let name = format!("k{field}");
        let (_, new) =
            note.within(note.entries.get(field).cloned().unwrap_or(free), &set(json!({ &name: value })));
        assert_eq!(Note::parse(&new).field(&name), Some(value));
        if let Some(entry) = note.entries.get(field) {
            assert_eq!(note.within(entry.clone(), &set(json!({ &name: null }))).0, "");
        }
    }
}

#[test]
fn an_append_to_any_text_at_all_only_inserts() {
    let pieces = [
        "---", "\n", "\r\n", "\r", "#", " ", "H", "\u{feff}", "\u{3000}", "===", "```", "- ", "a:", "字",
        "%%",
    ];
    let mut rng = Rng::with_seed(10);
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let new = append("NEW", rng.bool().then_some("H")).apply(Some(&text), "").unwrap();
        let same_start = text.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
        assert!(
            new.contains("NEW") && new.as_bytes().ends_with(&text.as_bytes()[same_start..]),
            "{text:?} {new:?}"
        );
        for edit in [section("H", "NEW"), set(json!({ "a": "NEW" }))] {
            assert!(edit.apply(Some(&text), "").ok().is_none_or(|new| new.contains("NEW")), "{text:?}");
        }
    }
}
