use talaria_protocol::{EndReason, Ending, EventKind, Image, Level, Op, ToolStatus, Usage};
use talaria_tui::{Flow, Options};
use vt100::Color;

use crate::term::*;

#[test]
fn a_whole_turn() {
    let mut term = Term::new(50, 20);
    term.keys("你好<Enter>");
    assert_eq!(term.ops(), [message("你好")]);
    term.send([input("你好"), EventKind::Busy, delta("Let me **lo"), delta("ok**.")]);
    term.assert_ends("› 你好\n\nLet me look.\n\n⠋ Working · 0s · Esc stops\n\n› Type to steer\n  m");

    term.send([
        reply("Let me **look**."),
        started("a", "ls"),
        finished("a", "ls", ToolStatus::Ok, "a\nb", None),
    ]);
    term.send([reply("Two files."), ended(EndReason::Answered, ""), EventKind::Idle]);
    term.send([EventKind::Titled { title: "Files".into() }]);
    let transcript =
        "Talaria · /w\n\n› 你好\n\nLet me look.\n\n✓ terminal ls\n  └ a\n    b\n\nTwo files.\n\n";
    assert_eq!(
        term.all(),
        format!("{transcript}› Ask anything, or / for commands\n  m · Files · 1.2k / 128k tokens")
    );
    assert!(!term.vt.screen().alternate_screen());

    let farewell = term.chat.farewell();
    term.write(&farewell);
    assert_eq!(term.all(), format!("{transcript}Resume with: talaria -r s1"));
}

#[test]
fn the_cost_adds_up_over_a_resumed_session_and_what_is_unknown_stays_so() {
    let turn = |cost_usd| {
        let ending = Ending::new(EndReason::Answered, "");
        let usage = Usage { input_tokens: 10, ..Usage::default() };
        [input("go"), EventKind::Ended { ending, answer: String::new(), usage, cost_usd }]
    };
    let mut term = Term::new(60, 20);
    term.send(turn(None));
    term.assert_ends("\n  m");

    let mut term = Term::new(60, 20);
    term.deliver([0.25; 5].map(Some).into_iter().flat_map(turn), true);
    term.send([EventKind::Idle, ended(EndReason::Failed, "no reply, so no cost")]);
    term.assert_ends("  m · $1.25");
    term.send(turn(None));
    term.assert_ends("  m · $1.25 + unknown");
}

#[test]
fn a_cut_off_answer_stays_and_a_cap_says_why() {
    let mut term = Term::busy(50, 20);
    term.send([delta("Once upon"), reply("Once upon"), ended(EndReason::CutOff, "cut off")]);
    term.assert_shows("Once upon\n\n■ cut off");
    term.send([input("more"), ended(EndReason::Budget, "over the cap")]);
    term.assert_shows("■ over the cap");
}

#[test]
fn images_go_with_the_first_message_and_hints_name_the_profile() {
    let images = vec![Image { media_type: "image/png".into(), base64: "AAAA".into() }];
    let options = Options { profile: Some("work".into()), images: images.clone(), ..Options::default() };
    let mut term = Term::with(options, 80, 20);
    term.assert_ends("m · 1 image attached");
    term.keys("look<Enter>again<Enter>");
    assert_eq!(term.ops(), [Op::Input { key: String::new(), text: "look".into(), images }, message("again")]);
    term.assert_ends("\n  m");

    term.deliver(["a", "b", "c", "d"].map(input), true);
    term.send([EventKind::Idle]);
    term.assert_shows("`talaria -p work sessions show s1`");
    let farewell = term.chat.farewell();
    term.write(&farewell);
    term.assert_ends("Resume with: talaria -p work -r s1");
}

#[test]
fn an_idle_chat_writes_nothing_and_has_nothing_to_resume() {
    let mut term = Term::new(50, 20);
    let before = term.written.len();
    term.wait(5);
    assert_eq!((term.written.len(), term.chat.animating()), (before, false));
    assert!(!term.chat.farewell().contains("talaria -r"));
}

#[test]
fn parallel_calls_show_their_time_and_latest_line() {
    let mut term = Term::busy(50, 20);
    term.send([started("a", "make")]);
    term.wait(62);
    let output = |line: &str| EventKind::ToolOutput { call: "a".into(), line: line.into() };
    term.send([started("b", "sleep 9"), output("first"), output("\x1b[32mlinking")]);
    term.wait(3);
    term.assert_shows("⠋ terminal make · 1m 05s\n  └ linking\n⠋ terminal sleep 9 · 3s\n⠋ Working · 1m 05s");

    term.send([finished("a", "make", ToolStatus::Failed, "exit 2", None)]);
    term.assert_shows("› go\n\n✗ terminal make · failed\n  └ exit 2\n\n⠋ terminal sleep 9 · 3s\n");
}

#[test]
fn diffs_are_coloured_and_bounded() {
    let mut term = Term::busy(50, 20);
    term.send([finished("a", "x", ToolStatus::Ok, "", Some("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n"))]);
    assert_eq!([term.cell("-old").fgcolor(), term.cell("+new").fgcolor()], [Color::Idx(1), Color::Idx(2)]);
    term.send([finished("b", "x", ToolStatus::Ok, "", Some(&"+line\n".repeat(1000)))]);
    term.assert_shows("    +line\n    … 880 more lines\n");
}

#[test]
fn without_colour_no_style_is_sent() {
    let mut term = Term::with(Options::default(), 50, 20);
    term.send([
        input("go"),
        reply("# A\n**b**"),
        finished("a", "x", ToolStatus::Ok, "", Some("+new")),
        approval("rm"),
    ]);
    let mut finals =
        term.written.split("\x1b[").skip(1).filter_map(|rest| rest.chars().find(char::is_ascii_alphabetic));
    assert!(finals.all(|last| last != 'm'));
}

#[test]
fn downloads_notices_and_endings() {
    let mut term = Term::busy(60, 20);
    let download = |done| EventKind::Download { name: "tiny".into(), done, total: 200_000_000 };
    term.send([download(50_000_000)]);
    term.assert_shows("Downloading tiny · 0s · Esc stops\n  ██████░░░░░░░░░░░░░░░░░░  25% · 50 MB of 200 MB");
    term.send([
        download(200_000_000),
        EventKind::Notice { level: Level::Warning, text: "It is weak.".into() },
    ]);
    term.send([delta("Half a"), ended(EndReason::Failed, "HTTP 500\nTry later."), EventKind::Idle]);
    term.assert_shows(
        "✓ Downloaded tiny (200 MB)\n\n! It is weak.\n\nHalf a\n\n✗ HTTP 500\n  Try later.\n\n› Ask",
    );
}

#[test]
fn ctrl_c_stops_then_clears_then_quits() {
    let mut term = Term::busy(50, 20);
    assert_eq!(term.keys("draft<C-c><Esc>"), Flow::Continue);
    assert_eq!(term.ops(), [Op::Interrupt, Op::Interrupt]);
    term.assert_shows("Stopping");
    term.send([ended(EndReason::Interrupted, "Stopped."), EventKind::Idle]);
    term.assert_shows("■ Stopped.\n\n› draft");

    assert_eq!(term.keys("<C-c><C-c>"), Flow::Continue);
    term.assert_ends("commands\n  Press Ctrl-C again to leave");
    assert_eq!(term.keys("<Left><C-c>"), Flow::Continue);
    assert_eq!(term.keys("<C-c>"), Flow::Quit);
    assert_eq!(term.keys("x<C-d>"), Flow::Continue);
    assert_eq!(term.keys("<BS><C-d>"), Flow::Quit);
    assert_eq!(term.ops(), []);
}

#[test]
fn steering_does_not_split_the_reply() {
    let mut term = Term::busy(50, 20);
    term.send([delta("one\n")]);
    term.keys("faster<Enter>");
    assert_eq!(term.ops(), [message("faster")]);
    term.assert_shows("↳ queued: faster");
    term.send([EventKind::Input { text: "faster".into(), steering: true, source: None }]);
    term.assert_shows("faster");
    term.send([delta("two\n"), reply("one\ntwo\n")]);
    term.assert_shows("one\ntwo\n\n↳ steering: faster\n\n⠋");
}

#[test]
fn a_restart_voids_what_was_streamed() {
    let mut term = Term::busy(60, 20);
    term.send([
        delta("unseen"),
        EventKind::Restart,
        delta("seen\n```\nhalf"),
        EventKind::Restart,
        reply("whole"),
    ]);
    term.assert_shows("› go\n\nseen\n\n! The reply above was dropped; the model is trying again.\n\nwhole\n");
}

#[test]
fn reasoning_is_shown_only_if_wanted() {
    for (show_reasoning, expected) in [(true, "› go\n\nhmm\n\nYes.\n"), (false, "› go\n\nYes.\n")] {
        let mut term = Term::with(Options { show_reasoning, ..Options::default() }, 50, 20);
        term.send([input("go"), EventKind::Busy, EventKind::ThinkingDelta { text: "hmm".into() }]);
        term.assert_shows("Thinking");
        term.send([delta("Yes."), reply("Yes.")]);
        term.assert_shows(expected);
    }
}

#[test]
fn a_resumed_session_shows_its_last_turns() {
    let mut term = Term::new(80, 20);
    term.send([EventKind::Session {
        id: "s2".into(),
        title: Some("Taxes".into()),
        workspace: "/w".into(),
        resumed: true,
    }]);
    for turn in 1..=10 {
        term.deliver(
            [input(&format!("q{turn}")), approval("rm x"), started("c", "rm x"), reply(&format!("a{turn}"))],
            true,
        );
    }
    term.deliver([EventKind::Rewound, input("again"), reply("better")], true);
    term.send([EventKind::Busy]);
    assert!(!term.all().contains("rm x"), "old questions and calls are not open");
    term.assert_shows(
        "Talaria · resumed Taxes · /w\n\n· 7 earlier turns not shown; `talaria sessions show s2` prints all\n\n\
         › q8\n\na8\n\n› q9\n\na9\n\n› again\n\nbetter\n",
    );
    assert!(term.chat.farewell().contains("talaria -r s2"));
}

#[test]
fn a_resize_lays_out_what_is_unfinished_again() {
    let mut term = Term::busy(30, 20);
    term.send([delta("alpha beta gamma delta epsilon zeta")]);
    term.assert_shows("alpha beta gamma delta\nepsilon zeta");
    term.resize(60, 20);
    term.assert_shows("› go\n\nalpha beta gamma delta epsilon zeta\n\n⠋");
}
