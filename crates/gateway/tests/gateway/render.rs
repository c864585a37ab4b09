//! Markdown as each platform gets it.

use pulldown_cmark::{Event, Options, Parser, Tag};
use talaria_gateway::adapter::{Limit, Markup};
use talaria_gateway::outbox::REPEAT_LABEL;
use talaria_gateway::render::{Piece, literal, split};
use talaria_protocol::text::fenced;
use talaria_testkit::mutations;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

const MARKUPS: [Markup; 5] =
    [Markup::Plain, Markup::Markdown, Markup::TelegramHtml, Markup::Mrkdwn, Markup::Html];

fn whole(markdown: &str, markup: Markup) -> String {
    let pieces = split(markdown, markup, Limit::Bytes(100_000), "");
    assert_eq!(pieces.len(), 1, "{pieces:?}");
    pieces[0].text.clone()
}

/// Checks that each piece fits, with the label too, and shows what its plain form says.
fn cut(markdown: &str, markup: Markup, limit: Limit) -> Vec<Piece> {
    let pieces = split(markdown, markup, limit, REPEAT_LABEL);
    for piece in &pieces {
        assert!(piece.with_line(REPEAT_LABEL, markup).fits(limit), "{piece:?}");
        assert!(!piece.plain.trim().is_empty());
        if let Some(shown) = shown(&piece.text, markup) {
            let bare = |text: &str| ink(text).replace('>', "");
            assert_eq!(bare(&shown), bare(&piece.plain), "{markup:?} of {markdown:?}: {:?}", piece.text);
        }
    }
    pieces
}

fn ink(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || "\u{200b}\u{ad}".contains(c), "")
}

/// What a reader sees, with each link's target after it. It fails on markup that is not valid.
fn shown(text: &str, markup: Markup) -> Option<String> {
    let unescape = |text: &str| {
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&nbsp;", " ").replace("&amp;", "&")
    };
    let (mut seen, mut links) = (String::new(), Vec::new());
    let end_link = |seen: &mut String, (began, url): (usize, String)| {
        assert!(
            ["http://", "https://", "mailto:"].iter().any(|scheme| url.to_lowercase().starts_with(scheme)),
            "{text}"
        );
        if seen[began..] != url {
            seen.push_str(&format!("({url})"));
        }
    };
    match markup {
        Markup::Plain | Markup::Mrkdwn => return None,
        Markup::Markdown => {
            for event in Parser::new_ext(text, Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES) {
                match event {
                    Event::Text(text) | Event::Code(text) => seen.push_str(&text),
                    Event::Start(Tag::Link { dest_url, .. }) => {
                        links.push((seen.len(), dest_url.to_string()))
                    }
                    Event::End(pulldown_cmark::TagEnd::Link) => end_link(&mut seen, links.pop().unwrap()),
                    Event::Html(_) | Event::InlineHtml(_) | Event::Rule | Event::Start(Tag::Image { .. }) => {
                        panic!("{text}")
                    }
                    _ => {}
                }
            }
        }
        Markup::TelegramHtml | Markup::Html => {
            let (mut open, mut rest) = (Vec::new(), text);
            while let Some((run, after)) = rest.split_once('<') {
                seen.push_str(&unescape(run));
                let (tag, after) = after.split_once('>').unwrap();
                match tag.split(' ').next().unwrap() {
                    "br" if markup == Markup::Html => {}
                    name @ ("a" | "b" | "i" | "s" | "del" | "p" | "code" | "pre" | "blockquote") => {
                        open.push(name)
                    }
                    name => assert_eq!(name.strip_prefix('/'), Some(open.pop().unwrap()), "{text}"),
                }
                links.extend(
                    tag.strip_prefix("a href=\"")
                        .map(|url| (seen.len(), unescape(url.trim_end_matches('"')))),
                );
                if tag == "/a" {
                    end_link(&mut seen, links.pop().unwrap());
                }
                rest = after;
            }
            assert!(open.is_empty(), "{text}");
            seen.push_str(&unescape(rest));
        }
    }
    Some(seen)
}

fn joined(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.plain.as_str()).collect()
}

#[test]
fn k21_telegram_counts_utf16_and_no_span_is_left_open() {
    let telegram = |markdown: &str| cut(markdown, Markup::TelegramHtml, Limit::Utf16(4096));
    for (text, parts) in [("😀".repeat(3000), 2), (".".repeat(4000), 1)] {
        assert_eq!((joined(&telegram(&text)), telegram(&text).len()), (text, parts));
    }
    let bold = telegram(&format!("{}**{}end**", "word ".repeat(780), "loud ".repeat(100)));
    assert!(bold[0].text.ends_with("loud</b>") && bold[1].text.starts_with("<b>loud"), "{bold:?}");
    let link =
        telegram(&format!("{}[{}end](https://example.test/p)", "word ".repeat(780), "go ".repeat(100)));
    assert!(
        link.len() == 2
            && link.iter().all(|piece| piece.text.contains("<a href=\"https://example.test/p\">go"))
    );
    let many = telegram(&"**a** b ".repeat(250));
    assert_eq!(
        many.iter().map(|piece| piece.text.matches("<b>").count()).collect::<Vec<_>>(),
        [100, 100, 50]
    );
}

#[test]
fn k22_each_part_of_a_block_of_code_has_its_own_fence() {
    let code: String = (0..150).map(|line| format!("    let value_{line:03} = 1234567 * 2;\n")).collect();
    let pieces = cut(&format!("```rust\n{code}```"), Markup::Markdown, Limit::Characters(2000));
    let inside =
        pieces.iter().map(|piece| piece.text.strip_prefix("```rust\n").unwrap().strip_suffix("```").unwrap());
    assert_eq!((inside.collect::<String>(), pieces.len()), (code, 3));
}

#[test]
fn k23_slack_gets_its_own_markup_and_a_table_that_lines_up() {
    let reply = "**late** [plan](https://example.test/p) a < b & c\n\n| 名稱 | n |\n|---|--:|\n| 咖啡豆 | 12 |\n| tea | 3 |";
    let text = whole(reply, Markup::Mrkdwn);
    let table = "名稱   |  n\n-------+---\n咖啡豆 | 12\ntea    |  3";
    assert_eq!(text, format!("*late* <https://example.test/p|plan> a &lt; b &amp; c\n\n```\n{table}\n```"));
    assert!(table.lines().all(|line| line.width() == 11));
}

#[test]
fn text_becomes_no_markup_mention_or_link_of_its_own() {
    let cases = [
        (Markup::Mrkdwn, "hi <!channel> <@U1> [x](!here)", "hi &lt;!channel&gt; &lt;@U1&gt; x (!here)"),
        (Markup::Mrkdwn, "[a](https://a.test/x|y>z)", "<https://a.test/x%7Cy%3Ez|a>"),
        (Markup::Mrkdwn, "\\*a\\* snake_case_name", "\u{ad}*\u{ad}a\u{ad}*\u{ad} snake_case_name"),
        (Markup::Mrkdwn, "这是**重点**啊", "这是\u{200b}*重点*\u{200b}啊"),
        (Markup::Markdown, "@everyone <@1> ||x||", "@\u{200b}everyone \\<@1> \\|\\|x\\|\\|"),
        (Markup::Markdown, "see https://a.test/a_b_c?x=1&y=2", "see https://a.test/a_b_c?x=1&y=2"),
        (Markup::Markdown, "````\n```\n````", "```\n``\u{200b}`\n```"),
        (Markup::TelegramHtml, "[me](tg://user?id=1) <b>x</b>", "me (tg://user?id=1) &lt;b&gt;x&lt;/b&gt;"),
        (Markup::TelegramHtml, "```a\"><b>\nx\n```", "<pre><code class=\"language-a\">x</code></pre>"),
        (
            Markup::Html,
            "[x](javascript:go) ![cat](https://a.test/\"c)",
            "<p>x (javascript:go) <a href=\"https://a.test/%22c\">cat</a></p>",
        ),
    ];
    for (markup, markdown, expected) in cases {
        assert_eq!(whole(markdown, markup), expected);
    }
}

#[test]
fn what_people_and_scripts_write_is_shown_as_they_meant_it() {
    let cases = [
        ("\u{feff}one\r\ntwo\r\n\r\n# Head", "one\ntwo\n\n<b>Head</b>"),
        ("**重点：**内容，**「引」**文", "<b>重点：</b>内容，<b>「引」</b>文"),
        ("[error]: full\n\nnext", "[error]: full\n\nnext"),
        ("2*3*4 in ~5~ days, ~~not~~ 9", "2*3*4 in ~5~ days, <s>not</s> 9"),
        ("3. a\n7. b\n   - c\n\nx\n\n1. a\n1. b", "3. a\n7. b\n  • c\n\nx\n\n1. a\n2. b"),
        ("- a\n  ```\n  b\n  ```\n- c", "• a\n\n<pre>b</pre>\n\n• c"),
        ("> a\n> b\n\nc", "<blockquote>a\nb</blockquote>\n\nc"),
        ("a | b\n-|-\n1 | 2 | 3", "<pre>a | b\n--+--\n1 | 2 | 3</pre>"),
        ("[](https://a.test)", "<a href=\"https://a.test\">https://a.test</a>"),
        ("#", "#"),
    ];
    for (markdown, expected) in cases {
        assert_eq!(whole(markdown, Markup::TelegramHtml), expected);
    }
    let raw = "rm -rf *.o `x` <b> [a](b) &amp;\n```\n# 1";
    assert_eq!([whole(&literal(raw), Markup::Plain), whole(&fenced("sh", raw), Markup::Plain)], [raw, raw]);
    assert_eq!(split(" \n\t", Markup::Html, Limit::Bytes(100), ""), []);
}

#[test]
fn graphemes_and_bare_urls_stay_whole() {
    let text = "👨‍👩‍👧‍👦e\u{301}🇹🇼語".repeat(60);
    for limit in [Limit::Utf16(101), Limit::Characters(102), Limit::Bytes(103)] {
        let pieces = cut(&text, Markup::Markdown, limit);
        assert!(pieces.iter().flat_map(|piece| piece.plain.graphemes(true)).eq(text.graphemes(true)));
    }
    let url = "https://example.test/a/long/path";
    let pieces = cut(&format!("{}{url}", "語".repeat(60)), Markup::Plain, Limit::Characters(100));
    assert_eq!(pieces[1].text, url);
    let heap = format!("a{}", "\u{301}".repeat(500));
    assert_eq!(joined(&cut(&heap, Markup::Plain, Limit::Bytes(100))), heap);
}

#[test]
fn any_text_is_cut_into_valid_pieces_and_keeps_every_word() {
    let marks = [
        "**",
        "*",
        "_",
        "`",
        "``",
        "\n```\n",
        "~~",
        "\n",
        "\n\n",
        " ",
        " ",
        "\n> ",
        "\n- ",
        "\n1. ",
        "\n# ",
        "[",
        "]",
        "](https://a.test/p) ",
        "<",
        ">",
        "&",
        "&amp;",
        "|",
        "\n|-|-|\n",
        "\\",
        "😀",
        "：",
        "\n    ",
        "\n---\n",
        "]: ",
        "!",
    ];
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let words = (0..random.u32(1..120)).map(|place| char::from_u32(0x4e00 + place).unwrap());
        let mut text = String::new();
        for word in words.clone() {
            text.push(word);
            (0..random.u8(..3)).for_each(|_| text.push_str(marks[random.usize(..marks.len())]));
        }
        let limit =
            [Limit::Utf16, Limit::Characters, Limit::Bytes][random.usize(..3)](random.usize(120..400));
        for markup in MARKUPS {
            let kept = joined(&cut(&text, markup, limit));
            let kept: String = kept.chars().filter(|c| ('\u{4e00}'..'\u{5000}').contains(c)).collect();
            assert_eq!(kept, words.clone().collect::<String>(), "seed {seed}: {text:?}");
        }
    }
}

#[test]
fn the_largest_and_deepest_letters_come_through() {
    let wide = format!("|{}|b|\n|-|-|\n{}", "a".repeat(50_000), "|1|2|\n".repeat(5000));
    for text in
        ["> ".repeat(50_000) + "x", "- ".repeat(20_000) + "x", "[".repeat(100_000), "語".repeat(80_000), wide]
    {
        let pieces = split(&text, Markup::Markdown, Limit::Characters(2000), "");
        assert!(!pieces.is_empty() && pieces.iter().all(|piece| piece.fits(Limit::Characters(2000))));
        assert!(joined(&pieces).len() < 12 * text.len());
    }
}

#[test]
fn a_piece_that_begins_in_a_nested_list_is_not_code() {
    let list = format!("- a\n  - b\n{}", "    - **bold** and a_b\n".repeat(30));
    let pieces = cut(&list, Markup::Markdown, Limit::Characters(160));
    assert!(pieces.len() > 1 && pieces.iter().all(|piece| !piece.text.starts_with(' ')), "{pieces:?}");
}

#[test]
fn fuzzed_markdown_is_cut_into_valid_pieces_that_rejoin() {
    let samples = [
        "# 标题 **重点：**内容\n\n1. *one* `a|b` ~~two~~ 2*3*4\n   - [ ] [链接](https://a.test/p_q \"t\") ![](i.png)\n\n> 引文  \n> <b>&amp;&#20013;\n",
        "| 名称 | n |\n|:-:|--:|\n| __茶__ <br> | 12 | 3\n\n```rust\nlet 水 = 1;\n```\n---\n[r]: <a b> '注'\n\n[r] <https://a.test> \\*\n===\n",
    ];
    let chinese = |pieces: &[Piece]| joined(pieces).replace(|c| !('\u{4e00}'..'\u{a000}').contains(&c), "");
    for text in mutations(&samples) {
        let markup = MARKUPS[text.len() % MARKUPS.len()];
        let limit = [Limit::Utf16, Limit::Characters, Limit::Bytes][text.len() % 3](160);
        let whole = split(&text, markup, Limit::Bytes(1_000_000), "");
        assert_eq!(chinese(&cut(&text, markup, limit)), chinese(&whole));
    }
}
