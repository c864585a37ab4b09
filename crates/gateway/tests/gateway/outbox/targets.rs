//! What a target means.

use talaria_gateway::outbox::Place;
use talaria_protocol::split_media;

use super::*;

#[tokio::test]
async fn every_form_resolves_and_a_mistyped_one_says_what_is_near() {
    let mut desk = Desk::new(CHAT);
    desk.routes.places.push(Place { address: at("slack:7"), name: Some("Ops".into()), archive: None });
    let outbox = desk.outbox();
    for (chat, name) in
        [("slack:8", "ops"), ("telegram:-5:3", "家庭"), ("slack:20", "twin"), ("slack:21", "twin")]
    {
        outbox.learn_name(&at(chat), name).unwrap();
    }
    let resolve = |target: &str, origin: Option<&str>| {
        let found = outbox.resolve(target, origin.map(at).as_ref())?;
        let named = found.iter().map(|to| format!("{}{}", to.address, if to.is_home { "*" } else { "" }));
        Ok::<_, String>(named.collect::<Vec<_>>().join(" "))
    };
    let cases = [
        ("local", None, ""),
        ("origin", Some("telegram:9:2"), "telegram:9:2"),
        ("origin", None, "slack:1*"),
        ("telegram", Some("telegram:9"), "telegram:9"),
        (" Telegram ", Some("slack:9"), "telegram:1*"),
        ("telegram:-100:4,", None, "telegram:-100:4"),
        ("all, slack，slack:#OPS", None, "slack:1* telegram:1* slack:7"),
        ("telegram：家庭", None, "telegram:-5"),
    ];
    for (target, origin, expected) in cases {
        assert_eq!(resolve(target, origin).as_deref(), Ok(expected));
    }
    let mistakes = [
        ("telegarm", "did you mean `telegram`?"),
        ("slack,orign", "did you mean `origin`?"),
        ("discord:1", "discord is not configured"),
        ("slack:#opps", "Did you mean `slack:#ops`?"),
        ("slack:#twin", "write `slack:20` or `slack:21`"),
        ("telegram:abc", "a chat is a number"),
        (" , ", "empty"),
    ];
    for (target, cause) in mistakes {
        let error = resolve(target, None).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_media_line_names_a_file_unless_it_is_code() {
    let (text, paths) =
        split_media("Here.\r\n MEDIA: \"/a b.png\"\n`MEDIA:/c`\nMEDIA:/c\n```\nMEDIA:/d\n```");
    assert_eq!(
        (text.as_str(), paths),
        ("Here.\n```\nMEDIA:/d\n```", vec!["/a b.png".to_owned(), "/c".to_owned()])
    );
}
