use talaria_tui::{plain_text, render_markdown, sanitize};

use crate::term::*;

#[track_caller]
fn check(width: usize, source: &str, expected: &str) {
    let rendered = render_markdown(source, width, false);
    assert_eq!(rendered.trim_end(), expected, "\n{rendered}");
}

#[test]
fn plain_text_loses_the_marks_and_nothing_else() {
    for (source, expected) in [
        ("# Title\n\nIt is **done**, *really*: run `ls *.rs`.", "Title\n\nIt is done, really: run ls *.rs."),
        ("Title\n=====\nText", "Title\nText"),
        ("***both*** and **注意：**内容", "both and 注意：内容"),
        ("See [the **docs**](http://a.example/x_y_z).", "See the docs (http://a.example/x_y_z)."),
        ("Do:\n```make\nall:\n\tcc **a**.c\n```\nDone.", "Do:\nall:\n\tcc **a**.c\nDone."),
        ("```\nopen\n", "open\n"),
    ] {
        assert_eq!(plain_text(source), expected);
    }
    for untouched in [
        "2*3*4 in __init__.py, src/*/a/*.rs, C:\\*.txt and snake_case_name",
        "- one\n  1. two\n\n> three\n\n| a | b |\n|---|---|\n| 1 | 2 |\n",
        "a\tb  \n\n\n    indented\n<b>x</b> &amp; ~5 or ~~6~~\n\n[1]: http://a.example",
    ] {
        assert_eq!(plain_text(untouched), untouched);
    }
}

#[test]
fn plain_text_keeps_every_letter_of_any_text() {
    let pieces = [
        "a", "雨", " ", "\n", "\r\n", "\t", "*", "**", "_", "__", "`", "# ", "> ", "- ", "[", "]", "](", ")",
        "\\", "|", "：",
    ];
    let letters = |text: &str| text.matches(['a', '雨']).collect::<String>();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..5000 {
        let source: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        // A fence's language goes with it, and an address that repeats its link's text is shown once.
        if !source.contains("```") && !source.contains("](") {
            assert_eq!(letters(&plain_text(&source)), letters(&source), "{source:?}");
        }
        assert!(plain_text(&source).len() <= source.len(), "{source:?}");
    }
}

#[test]
fn blocks() {
    check(40, "\n\nIntro\n## Plan\n\n\n\nSome *text*, `code`.\n", "Intro\n\n## Plan\n\nSome text, `code`.");
    check(
        16,
        "- one two three four\n  - inner\n- [x] done",
        "• one two three\n  four\n  • inner\n• [x] done",
    );
    check(40, "9. a\n  - b\n10. c\n\n    more\n\nout", "9. a\n   • b\n10. c\n\n    more\n\nout");
    check(12, "> quoted words wrap\n>\n> - x\n\nafter", "│ quoted\n│ words wrap\n│\n│ • x\n\nafter");
    check(10, "a\n\n---\nb", "a\n\n──────────\nb");
}

#[test]
fn code_is_kept_as_written() {
    check(40, "```py\nif a:\n\n\t# *b* | c\n```\nend", "py\n  if a:\n\n      # *b* | c\nend");
    check(40, "````\n```\nx\n```\n````", "  ```\n  x\n  ```");
    check(40, "1. Run:\n   ```\n   ls\n   ```\n2. Done", "1. Run:\n     ls\n2. Done");
    check(40, "a\n\n    x = *y*\n    z = *w*\nb", "a\n\n  x = *y*\n  z = *w*\nb");
    check(10, "```\n0123456789ab", "  01234567\n  89ab");
}

#[test]
fn links_show_where_they_lead() {
    check(60, "[docs](http://a.test/x), <http://b.test>", "docs (http://a.test/x), http://b.test");
    check(60, "see [1]\n\n[1]: http://a.test", "see [1]\n\n[1]: http://a.test");
    check(60, "- [todo]: fix", "• [todo]: fix");
    check(60, "Vec<String> and <div>", "Vec<String> and <div>");
}

#[test]
fn tables_align_and_fit() {
    let table = "| Name | Size |\n|---|--:|\n| 报告.pdf | 5 |\n| a rather long name | 1200 |\n";
    check(
        40,
        table,
        "Name               │ Size\n───────────────────┼─────\n报告.pdf           │    5\na rather long name │ 1200",
    );
    check(
        17,
        table,
        "Name       │ Size\n───────────┼─────\n报告.pdf   │    5\n───────────┼─────\na rather   │ 1200\nlong name  │",
    );
    check(14, table, "Name: 报告.pdf\nSize: 5\n\nName: a rather\nlong name\nSize: 1200");
    check(40, "| a | b |\n|-|-|\n| x | ls | wc |\n| y |", "a │ b\n──┼────────\nx │ ls | wc\ny │");
    check(40, "ls | wc\nis a pipe | too", "ls | wc\nis a pipe | too");
}

#[test]
fn a_huge_table_loses_no_row() {
    let rows: String = (0..4000).map(|row| format!("| row {row} | x |\n")).collect();
    let rendered = render_markdown(&format!("| a | b |\n|-|-|\n{rows}"), 40, false);
    assert_eq!(rendered.matches("row ").count(), 4000);
}

#[test]
fn chinese_wraps_anywhere_but_before_punctuation() {
    check(10, "今天天气很好，我们走", "今天天气很\n好，我们走");
    check(10, "今天天气好，我们走", "今天天气\n好，我们走");
    check(40, "**注意：**内容是**“重点”**的", "注意：内容是“重点”的");
    check(14, "run it --dry-run a/b/c", "run it\n--dry-run\na/b/c");
}

#[test]
fn a_very_long_paragraph_has_no_seams() {
    let rendered = render_markdown(&"word ".repeat(5000), 24, false);
    assert_eq!(rendered, "word word word word word\n".repeat(1000));
}

#[test]
fn styles_reach_the_terminal() {
    let mut term = Term::busy(60, 20);
    term.send([reply("# Title\nplain **strong** *slanted* `code` [link](u)")]);
    assert!(term.cell("Title").bold() && term.cell("strong").bold() && !term.cell("plain").bold());
    assert!(term.cell("slanted").italic() && term.cell("link").underline());
    assert_eq!(term.cell("code").fgcolor(), vt100::Color::Idx(6));
}

#[test]
fn sanitize_keeps_only_text() {
    assert_eq!(sanitize("a\x1b[31mb\x1b]0;title\x07c\r\n\t本\u{9b}\u{202e}\x08"), "abc\n\t本");
    assert_eq!(sanitize("\x1b]never ends\nnext"), "\nnext");
    check(40, "&#27;[2J&#7;x", "[2Jx");
}
