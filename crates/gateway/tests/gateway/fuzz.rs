//! What platforms send, damaged.

use serde_json::json;
use talaria_gateway::file_name;
use talaria_gateway::platforms::parsers::{IrcLine, mail_quotes, mail_trust, rewrite_mrkdwn, webhook};
use talaria_testkit::mutations;

#[test]
fn fuzzed_irc_lines_keep_their_last_parameter_whole() {
    let samples = [
        "@account=ann;msgid=a\\\\b;bot :Ann!a@b PRIVMSG #home :talaria: 你好 :)\r\n",
        ":irc.test 005 talaria NICKLEN=30 CASEMAPPING=ascii :are supported",
        "PING :12345",
    ];
    for text in mutations(&samples) {
        let line = IrcLine::parse(text.as_bytes());
        assert!(!line.command.contains(' ') && !line.source.contains([' ', '!', '@']));
        assert!(text.contains(line.last()) && line.tag("account").is_none_or(|name| !name.contains(';')));
        let said = IrcLine::parse(format!(":ann!a@b PRIVMSG #home :{text}\r\n").as_bytes());
        assert_eq!((&*said.source, said.parameter(0)), ("ann", "#home"));
        assert_eq!((said.parameter(1), said.tag("account")), (text.trim_end_matches(['\r', '\n']), None));
    }
}

#[test]
fn fuzzed_mail_never_has_a_quoted_line_as_its_own() {
    let samples = [
        "Yes, at 4.\r\n\r\nOn Mon, 1 Mar 2027 at 09:00, Ann\r\n<ann@ann.test> wrote:\r\n> Tea?\r\n\r\n-- \r\nBob",
        "好的。\n\n发自我的iPhone\n\n------ 原始邮件 ------\n发件人：ann@ann.test\n在 2027年3月1日 写道：\n> 喝茶？",
        "<div>See <a href=\"https://a.test/?a=1&amp;b\">this</a>&#x4e2d;&#25991;&nbsp;<br/><!-- c --></div>\
         <head><style>p{}</style></head><div class=\"gmail_quote\"><blockquote>Tea?</blockquote></div>",
    ];
    for text in mutations(&samples) {
        let parted = mail_quotes::part_text(&text);
        assert!(parted.own.lines().chain(parted.quoted.lines()).all(|line| text.contains(line)));
        for own in [parted.own, mail_quotes::part_html(&text).own] {
            assert!(own.lines().all(|line| !line.trim().starts_with('>')), "{own:?}");
        }
    }
}

#[test]
fn fuzzed_authentication_results_vouch_for_no_other_domain() {
    let samples = [
        "mx.test; dkim=pass (2048-bit key) header.d=ann.test header.i=@ann.test;\r\n\tspf=pass \
         (mx.test: \\(ok\\)) smtp.mailfrom=\"a;b\"@ann.test; dmarc=pass header.from=ann.test",
        "mx.test; spf=none smtp.mailfrom=bob.example; dmarc=fail header.from=bob.example",
    ];
    assert_eq!(mail_trust::vouches(Some(samples[0]), Some("mx.test"), "ann@ann.test"), Ok(()));
    for text in mutations(&samples) {
        assert!(mail_trust::vouches(Some(&text), Some("mx.test"), "owner@home.invalid").is_err());
    }
}

#[test]
fn fuzzed_mrkdwn_reads_back_once_escaped() {
    let rewrite = |text: &str| rewrite_mrkdwn(text, str::to_owned, |url, label| format!("{url}{label}"));
    for text in mutations(&["*hi* <https://a.test/?a=1&amp;b|the plan> &lt;3 <@U1> <!here> 你好 &amp;gt;"])
    {
        assert!(rewrite(&text).len() <= 2 * text.len());
        assert_eq!(rewrite(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")), text);
    }
}

#[test]
fn fuzzed_webhook_bodies_are_never_filled_in_a_second_time() {
    let samples = [
        r#"{"action": "opened", "issue": {"title": "{action} 你好", "labels": [1, 2.5]}}"#,
        "payload=%7B%22a%22%3A1%7D&text=two+words&list[0]=%E4%B8%AD",
        "{event_type}: {issue.title} {issue.labels.0} {missing} {__raw__}",
    ];
    for text in mutations(&samples) {
        let payload = json!({ "text": text, "issue": webhook::payload(text.as_bytes()) });
        let event = webhook::Event { kind: "issues", payload: &payload };
        assert_eq!(event.fill("<{text}>"), format!("<{text}>"));
        assert!(event.fill(&text).starts_with(text.split('{').next().unwrap()));
    }
}

#[test]
fn fuzzed_file_names_stay_in_their_folder() {
    for text in mutations(&["../../报告 (1).final.pdf", "C:\\Users\\ann\\.-rf"]) {
        let name = file_name(&text);
        assert!((1..=100).contains(&name.len()) && !name.starts_with(['.', '-']), "{name}");
        assert!(!name.contains(['/', '\\', '\0']) && file_name(&name) == name, "{name}");
    }
}
