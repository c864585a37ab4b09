use talaria_protocol::{Answer, EventKind, Op, ToolStatus};

use crate::term::*;

fn answer(answer: Answer) -> Op {
    Op::Answer { call: "c".into(), answer }
}

fn text(text: &str) -> Op {
    answer(Answer::Text { text: text.into() })
}

/// Types `before`, lets the question appear, and types `after`.
#[track_caller]
fn check(before: &str, question: EventKind, after: &str, expected: &[Op]) -> Term {
    let mut term = Term::busy(70, 24);
    term.keys(before);
    term.send([question]);
    term.keys(after);
    assert_eq!(term.ops(), expected);
    term
}

#[test]
fn an_approval_shows_the_action_and_the_reason() {
    let mut term = check("", approval("cd /tmp\nrm -r *old*"), "y", &[]);
    term.assert_ends(
        "? Allow terminal?\n  │ cd /tmp\n  │ rm -r *old*\n  This call deletes files.\n  \
         A yes for longer allows exactly this, here.\n\n❯ 1. Yes, once (y)\n  \
         2. Yes, for the rest of the session (s)\n  3. Yes, always (a)\n  4. No, deny it (n)\n\n› y\n  \
         Enter confirms · Esc stops the turn",
    );
    assert!(!term.chat.animating());
    term.keys("<Enter>");
    term.send([EventKind::Answered { call: "c".into(), answer: Answer::Once }]);
    term.assert_ends("here.\n  → Allowed once\n\n⠋ Working · 0s · Esc stops\n\n› Type to steer\n  m");
}

#[test]
fn nothing_of_an_action_is_hidden() {
    let lines: String = (0..300).map(|line| format!("echo {line};\n")).collect();
    let mut term = check("", approval(&format!("rm a\r\x1b[2Kls\u{202e}\u{200b}\n{lines}")), "", &[]);
    term.assert_shows("  │ rm a<U+000D><U+001B>[2Kls<U+202E><U+200B>\n");
    assert_eq!(term.all().matches("  │ echo ").count(), 300);
    assert!(term.screen().contains("The action takes 302 rows"));
}

#[test]
fn an_approval_takes_a_choice_and_enter() {
    check("", approval("rm"), "y<Enter>", &[answer(Answer::Once)]);
    check("", approval("rm"), "Yes<Enter><Enter>", &[answer(Answer::Once)]);
    check("", approval("rm"), "2<Enter>", &[answer(Answer::Session)]);
    check("", approval("rm"), "a<Enter>", &[answer(Answer::Always)]);
    check("", approval("rm"), "n<Enter>", &[answer(Answer::Deny)]);
    check("", approval("rm"), "<Down><Down><Enter>", &[answer(Answer::Session)]);
    check("", approval("rm"), "<Up><Enter>", &[answer(Answer::Deny)]);
    check("", approval("rm"), "y<Esc><Enter>", &[Op::Interrupt]);
}

#[test]
fn typing_never_answers_by_accident() {
    check("", approval("rm"), "<Enter><Enter>", &[]);
    check("", approval("rm"), "yes but keep a copy<Enter>", &[message("yes but keep a copy")]);
    check("tr", approval("rm"), "y<Enter>", &[message("try")]);
    check("y", approval("rm"), "<Enter>", &[message("y")]);
    check("a<C-j>b", approval("rm"), "<Down><Enter>", &[message("a\nb")]);
    check("also th", clarify("Which?", &["a"]), "is<Enter>1<Enter>", &[message("also this"), text("a")]);
}

#[test]
fn a_draft_outlives_the_answer() {
    let term = check("half a tho", approval("rm"), "<Tab><Enter>ught", &[answer(Answer::Once)]);
    assert_eq!(term.caret().0, "› half a thought");
}

#[test]
fn the_choices_always_stand_under_their_question() {
    let mut term = check("", approval("rm a"), "", &[]);
    term.send([finished("other", "ls", ToolStatus::Ok, "", None)]);
    term.assert_shows(
        "✓ terminal ls\n\n? Allow terminal?\n  │ rm a\n  This call deletes files.\n  \
 A yes for longer allows exactly this, here.\n\n  1. Yes",
    );
    term.keys("<C-l>");
    assert!(term.screen().starts_with("? Allow terminal?\n  │ rm a\n"));
}

#[test]
fn a_question_that_was_settled_elsewhere_closes() {
    let mut term = check("", approval("rm"), "<Down>", &[]);
    term.send([finished("c", "rm", ToolStatus::TimedOut, "", None)]);
    term.keys("<Enter>");
    assert_eq!(term.ops(), []);
    assert!(!term.screen().contains("Yes, once"));
}

#[test]
fn clarify_takes_a_choice_or_any_text() {
    let ask = || clarify("Which colour?", &["red", "blue"]);
    check("", ask(), "", &[]).assert_shows("? Which colour?\n\n  1. red\n  2. blue\n");
    check("", ask(), "2<Enter>", &[text("blue")]);
    check("", ask(), "<Down><Enter>", &[text("red")]);
    check("", ask(), "<Enter>3 greens<Enter>", &[text("3 greens")]);
    check("", ask(), "/new<Enter>", &[Op::Command { line: "/new".into() }]);
    check("", clarify("How many?", &["5", "1"]), "1<Enter>", &[text("1")]);
    check("", clarify("Where?", &[]), "<Down><Tab>/no-such-folder<Enter>", &[text("/no-such-folder")]);
}
