//! Seeded properties. A failure names its seed.

use fastrand::Rng;
use talaria_protocol::{EndReason, EventKind, Level, ToolStatus};
use talaria_testkit::mutations;
use talaria_tui::{plain_text, render_markdown, sanitize};
use unicode_width::UnicodeWidthStr;

use crate::term::*;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n", "\n", "\n\n", "\r\n", " ", " ", "    ", "\t", "word", "several plain words ", "averyveryverylongword",
    "中文没有空格", "，", "本", "😀", "e\u{301}", "# ", "- ", "12. ", "> ", "\n- ", "\n  - ", "[x] ", "*", "**", "~~", "`", "\n```\n",
    "```diff", "---", "|", "\n| a | 表格 |\n|:-:|--:|\n", "| cell text | 2 |\n", "[link](http://a.test)", "<b>", "\\",
];
#[rustfmt::skip]
const HOSTILE: &[&str] = &[
    "\x1b", "\x1b[2J", "\x1b[?1049h", "\x1b]52;c;eA==\x07", "\x1b]0;", "\x1bP", "\x1bc", "\u{9b}2J", "\u{9d}", "\x07",
    "\x08", "\r", "\x0e", "\x7f", "\0", "&#27;[2J", "&#x9b;", "\u{202e}", "\u{2028}",
];

fn text(rng: &mut Rng, pieces: usize) -> String {
    let piece = |_| {
        let from = if rng.usize(..12) == 0 { HOSTILE } else { PIECES };
        from[rng.usize(..from.len())]
    };
    (0..pieces).map(piece).collect()
}

fn stream(term: &mut Term, text: &str, rng: &mut Rng, longest: usize) {
    let mut rest = text;
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rest.ceil_char_boundary(rng.usize(1..=longest)));
        term.send([delta(piece)]);
        rest = after;
    }
    term.send([reply(text)]);
}

#[test]
fn any_split_of_the_deltas_gives_the_same_screen() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (mut source, mut longest) = (text(&mut rng, 60), 20);
        if seed % 15 == 0 {
            source += &text(&mut rng, 1500).replace('\n', "");
            longest = 1500;
        }
        let (columns, rows) = (rng.u16(12..90), rng.u16(3..30));
        let (mut whole, mut split) = (Term::busy(columns, rows), Term::busy(columns, rows));
        whole.send([reply(&source)]);
        stream(&mut split, &source, &mut rng, longest);
        assert_eq!(split.all(), whole.all(), "seed {seed}");
    }
}

#[test]
fn no_line_exceeds_the_width() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let (source, width) = (text(&mut rng, 60), rng.usize(8..60));
        for line in render_markdown(&source, width, false).lines() {
            assert!(line.width() <= width && !line.contains(char::is_control), "seed {seed}: {line:?}");
        }
    }
}

#[test]
fn no_text_is_lost() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let source: String = (0..60).filter_map(|_| rng.choice(PIECES).copied()).collect();
        let rendered = render_markdown(&source, rng.usize(8..60), false);
        for letter in ['w', '文', '😀'] {
            // A table that is shown as records repeats its header.
            assert!(
                rendered.matches(letter).count() >= source.matches(letter).count(),
                "seed {seed}: {source:?}\n{rendered}"
            );
        }
    }
}

#[test]
fn sanitized_text_has_no_controls_and_all_its_lines() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let source: String =
            (0..20).flat_map(|_| [rng.choice(HOSTILE), rng.choice(PIECES)]).flatten().copied().collect();
        let safe = sanitize(&source);
        assert!(safe.chars().all(|c| !c.is_control() || c == '\n' || c == '\t'), "seed {seed}");
        assert_eq!(safe.matches('\n').count(), source.matches('\n').count(), "seed {seed}");
    }
}

#[test]
fn any_events_and_keys_send_only_our_own_sequences_and_never_overrun_a_row() {
    #[rustfmt::skip]
    let keys = [
        "a", "你", "/", " ", "1", "\\", "<Enter>", "<C-j>", "<Up>", "<Down>", "<Left>", "<Right>", "<Tab>", "<BS>", "<Del>", "<Esc>",
        "<C-a>", "<C-k>", "<C-u>", "<C-w>", "<C-y>", "<C-t>", "<C-r>", "<C-c>", "<A-b>", "<A-d>",
    ];
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut term = Term::busy(rng.u16(12..70), rng.u16(1..25));
        for _ in 0..60 {
            let (a, b) = (text(&mut rng, 8), text(&mut rng, 8));
            match rng.usize(..30) {
                0 => term.send([input(&a), EventKind::Busy]),
                1 => term.send([EventKind::Input { text: a, steering: true, source: Some(b) }]),
                2 => term.send([delta(&a)]),
                3 => term.send([started("a", &a), EventKind::ToolOutput { call: "a".into(), line: b }]),
                4 => term.send([finished("a", &a, ToolStatus::Failed, &b, Some(&a))]),
                5 => term.send([approval(&a)]),
                6 => term.send([clarify(&a, &[&a, &b])]),
                7 => term.send([
                    EventKind::Notice { level: Level::Error, text: a },
                    EventKind::Report { markdown: b },
                ]),
                8 => term.send([EventKind::Download { name: a, done: rng.u64(..3), total: rng.u64(..3) }]),
                9 => term.send([ended(EndReason::Failed, &a), EventKind::Titled { title: b }]),
                10 => term.paste(&a),
                _ => _ = term.keys(rng.choice(keys).unwrap()),
            }
            let screen = term.vt.screen();
            assert!((0..screen.size().0.into()).all(|row| !screen.row_wrapped(row)), "seed {seed}");
        }
        for sequence in term.written.split('\x1b').skip(1) {
            let end = sequence.find(|c: char| c.is_ascii_alphabetic()).unwrap();
            let (code, text) = sequence.split_at(end + 1);
            let modes = ["[?2026h", "[?2026l", "[?25h", "[?25l", "[?7h", "[?7l", "[J", "[K"];
            assert!(
                modes.contains(&code) || (code.starts_with('[') && code.ends_with(['m', 'A', 'C'])),
                "seed {seed}: {code:?}"
            );
            assert!(
                !text.replace("\r\n", "").trim_matches('\r').contains(char::is_control),
                "seed {seed}: {text:?}"
            );
        }
    }
}

#[test]
fn fifty_thousand_cjk_characters_arrive_whole() {
    let source = "天地玄黄宇".repeat(10_000);
    let mut term = Term::busy(81, 24);
    stream(&mut term, &source, &mut Rng::with_seed(1), 1000);
    term.assert_shows(&format!("› go\n\n{}\n⠋", format!("{}\n", "天地玄黄宇".repeat(8)).repeat(1250)));

    term.paste(&source);
    term.keys("<Up><Left><Enter>");
    assert!(term.ops() == [message(&source)]);
}

#[test]
fn a_finished_line_is_written_once() {
    let mut term = Term::busy(60, 10);
    term.send([delta("- list\n  ```\n")]);
    term.send((0..300).map(|line| delta(&format!("  code {line}\n"))));
    assert_eq!(term.written.matches("code ").count(), 300);
    assert_eq!(term.all().matches("code ").count(), 300);
}

const MARKDOWN: [&str; 2] = [
    "# 标题 **重点：**内容\n\n1. *one* `a|b` ~~two~~ 2*3*4\n   - [ ] [链接](https://a.test/p_q \"t\") ![](i.png)\n\n> 引文  \n> <b>&amp;&#20013;\n",
    "| 名称 | n |\n|:-:|--:|\n| __茶__ <br> | 12 | 3\n\n```rust\nlet 水 = 1;\n```\n---\n[r]: <a b> '注'\n\n[r] <https://a.test> \\*\n===\n",
];

#[test]
fn fuzzed_markdown_fits_the_width_and_has_no_controls() {
    for text in mutations(&MARKDOWN) {
        let width = 12 + text.len() % 60;
        for line in render_markdown(&text, width, false).lines() {
            assert!(line.width() <= width && !line.contains(char::is_control), "{line:?}");
        }
        assert_eq!(sanitize(&sanitize(&text)), sanitize(&text));
        // A link's title and a code block's language are not spoken.
        let is_prose = |line: &str| !["```", "~~~"].iter().any(|fence| line.contains(fence));
        let has_tea = text.lines().any(|line| line.contains('茶') && is_prose(line));
        assert!(plain_text(&text).contains('茶') || !has_tea || text.contains("]("));
    }
}

#[test]
fn fuzzed_markdown_gives_the_same_screen_however_it_is_streamed() {
    for text in mutations(&MARKDOWN).fewer() {
        // The emulator draws a joined emoji as its parts, and cannot switch wrapping off as a terminal does.
        let text = text.replace('\u{200d}', "");
        let (mut whole, mut split) = (Term::busy(60, 20), Term::busy(60, 20));
        whole.send([reply(&text)]);
        stream(&mut split, &text, &mut Rng::with_seed(0), 20 + text.len() / 20);
        assert_eq!(split.all(), whole.all());
    }
}
