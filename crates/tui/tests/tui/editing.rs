use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use talaria_protocol::{EventKind, MAX_INPUT_BYTES, Op};
use talaria_tui::{Flow, Options};

use crate::term::*;

#[track_caller]
fn check(keys: &str, sent: &str) {
    let mut term = Term::new(40, 20);
    term.keys(keys);
    term.keys("<Enter>");
    assert_eq!(term.ops(), [message(sent)]);
}

fn with_history(file: &Path) -> Term {
    Term::with(Options { history_file: Some(file.into()), ..Options::default() }, 200, 10)
}

#[test]
fn readline_keys() {
    check("bc<C-a>a<C-e>d<C-b><C-b><C-f>-", "abc-d");
    check("one two/three<C-w>four", "one four");
    check("one two/three<A-BS>four", "one two/four");
    check("one two three<A-b><A-b><A-d>2<A-f>!", "one 2 three!");
    check("one two<C-Left><C-k><C-a><C-y> ", "two one");
    check("one two<A-b><C-u><C-d>", "wo");
    check("teh<C-t>", "the");
    check("cleared<C-c><C-y>", "cleared");
}

#[test]
fn several_lines() {
    check("a<A-Enter>b<S-Enter>c<C-j>d\\<Enter>e", "a\nb\nc\nd\ne");
    check("abcd<C-j>你好<Left><Up>-<Down><Down>", "ab-cd\n你好");
}

#[test]
fn the_cursor_moves_by_graphemes() {
    check("a👨‍👩‍👧e\u{301}<BS><Left>b<Del>🇯🇵<Left>c", "abc🇯🇵");
}

#[test]
fn the_real_cursor_is_at_the_caret() {
    let mut term = Term::new(14, 20);
    term.keys("a你好😀");
    assert_eq!(term.caret(), ("› a你好😀".into(), 9));
    term.keys("世界和平<Left>");
    assert_eq!(term.caret(), ("  和平".into(), 4));
    term.keys("<C-a>");
    assert_eq!(term.caret(), ("› a你好😀世界".into(), 2));
    assert!(!term.vt.screen().hide_cursor());
}

#[test]
fn a_paste_is_never_sent_by_itself() {
    let mut term = Term::new(40, 12);
    term.paste(&"line\r\n\tnext\r".repeat(5000));
    assert_eq!(term.ops(), []);
    term.assert_ends("\n  10000 lines · 55.0 kB");
    term.keys("end<Enter>");
    assert_eq!(term.ops(), [message(&("line\n\tnext\n".repeat(5000) + "end"))]);
}

#[test]
fn too_long_a_message_is_refused_and_kept() {
    let mut term = Term::new(120, 12);
    let text = "x".repeat(MAX_INPUT_BYTES);
    term.paste(&text);
    term.keys("y<Enter>");
    assert_eq!(term.ops(), []);
    term.assert_shows("Not sent: this message has 4000001 bytes and the limit is 4000000.");
    term.keys("<BS><Enter>");
    assert!(term.ops() == [message(&text)]);
}

#[test]
fn the_menu_completes_commands() {
    let mut term = Term::new(40, 20);
    term.keys("/t");
    term.assert_ends("› /t\n❯ /title [NAME]  Name it\n  /tools         List tools");
    term.keys("<Tab>Taxes<Enter>/t<Down><Enter>/t<Esc><Enter>");
    assert_eq!(term.ops(), ["/title Taxes", "/tools", "/t"].map(|line| Op::Command { line: line.into() }));
}

#[test]
fn a_path_is_not_a_command() {
    for line in ["/etc/hosts is odd", "/etc is big", "/notes.txt", "/ is full", " /new"] {
        check(line, line);
    }
}

#[test]
fn the_terminal_has_commands_of_its_own() {
    let mut term = Term::new(90, 40);
    term.keys("/help<Enter>");
    term.send([EventKind::Report { markdown: "The agent's help".into() }]);
    term.assert_shows(
        "› /help\n\nThe agent's help\n\nIn the terminal, /clear clears the screen, and /quit or /exit",
    );
    term.assert_shows("Alt-Enter");
    term.keys("/clear<Enter>");
    assert_eq!(term.screen(), "› Ask anything, or / for commands\n  m");
    assert_eq!([term.keys("/quit<Enter>"), term.keys("/exit<Enter>")], [Flow::Quit, Flow::Quit]);
    assert_eq!(term.ops(), [Op::Command { line: "/help".into() }]);
}

#[test]
fn a_skill_keeps_its_name_and_redraw_puts_the_rows_back() {
    let mut term = Term::new(60, 20);
    let skill = talaria_protocol::CommandHelp {
        name: "image".into(),
        arguments: String::new(),
        about: "Draw".into(),
    };
    term.send([EventKind::Hello { version: talaria_protocol::WIRE_VERSION, commands: vec![skill] }]);
    term.keys("/image a cat<Enter>");
    assert_eq!(term.ops(), [Op::Command { line: "/image a cat".into() }]);

    let before = term.screen();
    term.write("\x1b7\x1b[Hgarbage\x1b8");
    assert_ne!(term.screen(), before);
    term.keys("/redraw<Enter>");
    assert_eq!(term.screen(), before);
}

#[test]
fn history_is_private_and_outlives_the_chat() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("history");
    with_history(&file).keys("first<C-j>one<Enter>/new<Enter>third<Enter>third<Enter>");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut term = with_history(&file);
    term.keys("draft<Up><Up><Down><Down><Enter><Up><Up><Up><Up><Enter>hir<C-r><Enter>");
    assert_eq!(term.ops(), ["draft", "first\none", "third"].map(message));
}

#[test]
fn history_is_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("history");
    std::fs::write(&file, "\"torn\n".to_owned() + &"\"old\"\n".repeat(1000)).unwrap();
    let mut term = with_history(&file);
    term.keys("new<Enter>");
    term.paste(&"x".repeat(20_000));
    term.keys("<Enter>");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "\"old\"\n".repeat(499) + "\"new\"\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn unusable_history_is_reported_once() {
    let folder = tempfile::tempdir().unwrap();
    let mut term = with_history(folder.path());
    term.keys("a<Enter>b<Enter><Up><Up><Enter>");
    term.assert_shows("Input history will not be saved");
    assert_eq!(term.ops(), ["a", "b", "a"].map(message));
}
