//! Precedents and the contract as files: what people write, and what the tools make of it.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talaria_knowledge::contract::Contract;
use talaria_knowledge::precedents::{Precedent, Precedents, Setup};
use talaria_protocol::{Asker, Audience, Effect, Knowledge, Tool, ToolCx, Trust, Warrant};

pub fn write(home: &Path, name: &str, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
    std::fs::write(home.join(name), content).unwrap();
}

pub fn context(home: &Path, change: impl FnOnce(&mut Asker)) -> ToolCx {
    let mut cx = ToolCx::new("s".to_owned(), home.to_owned(), home.to_owned(), 10_000);
    change(Arc::make_mut(&mut cx.asker));
    cx
}

pub async fn call(tool: &dyn Tool, cx: &ToolCx, arguments: Value) -> Result<Value, String> {
    let action = tool.prepare(arguments, cx).map_err(|error| error.message)?;
    action.run(cx).await.map(|output| output.content).map_err(|error| error.message)
}

#[tokio::test]
async fn handwritten_ones_come_up_when_relevant_and_only_for_the_owner() {
    let home = tempfile::tempdir().unwrap();
    write(
        home.path(),
        "precedents/房租.MD",
        "\u{feff}# 房租\r\n\r\n**情况：** 房东要求涨房租\r\n- 决定：先比价\r\n再还价\r\n",
    );
    write(
        home.path(),
        "precedents/flights.md",
        "---\ntags: [a]\n---\n### SITUATION\nA cheap flight has a short layover\n\nDecision: Fly direct",
    );
    write(home.path(), "precedents/broken.md", "## Situation\nNo more");
    write(home.path(), "precedents/README.md", "About this folder");
    let precedents = Precedents::new(Setup::new(home.path().to_owned()));
    let owner = Audience { offered: ["precedent".to_owned()].into(), ..Audience::owner(String::new()) };
    let recall =
        async |audience: &Audience, message: &str| precedents.recall(audience, message).await.unwrap();

    assert!(recall(&owner, "房东说下个月房租要涨").await.unwrap().ends_with("Decision: 先比价 再还价"));
    assert!(recall(&owner, "These FLIGHTS have layovers").await.unwrap().contains("Fly direct"));
    for unrelated in ["What has a short tail?", "今天天气怎么样", "", "?!"] {
        assert_eq!(recall(&owner, unrelated).await, None);
    }
    let briefing = precedents.brief(&owner, false);
    assert!(briefing.sections[0].text.len() < 250 && precedents.brief(&owner, true).sections.is_empty());
    assert!(
        matches!(&briefing.warnings[..], [only] if only.contains("broken.md") && only.contains("## Decision"))
    );

    let guest = Audience { trust: Trust::Guest, ..owner };
    assert_eq!(recall(&guest, "房东要求涨房租").await, None);
    let (precedents, cx) = (Arc::new(precedents), context(home.path(), |asker| asker.audience = guest));
    assert!(call(&*precedents.tool(), &cx, json!({ "action": "search", "query": "房租" })).await.is_err());
}

#[tokio::test]
async fn the_tool_replaces_a_like_one_and_counts_a_turn_once() {
    let home = tempfile::tempdir().unwrap();
    let precedents = Arc::new(Precedents::new(Setup::new(home.path().to_owned())));
    let (tool, cx) = (precedents.tool(), context(home.path(), |_| ()));
    let save = |situation: &str, decision: &str| json!({ "action": "save", "situation": situation, "decision": decision, "reason": "r" });
    for (situation, decision, name) in [
        ("../Late fee", "one", "late-fee"),
        ("../LATE fee", "two", "late-fee"),
        ("Late fee!", "three", "late-fee-2"),
    ] {
        assert_eq!(call(&*tool, &cx, save(situation, decision)).await.unwrap()["name"], name);
    }
    assert_eq!(precedents.shelf.find("late-fee").unwrap().0.decision, "two");
    assert!(call(&*tool, &cx, save("a", &"长".repeat(601))).await.unwrap_err().contains("600"));
    assert!(call(&*tool, &cx, save("a", "pay\u{e0041}")).await.unwrap_err().contains("could not see"));

    for (turn, times) in [(1, 1), (1, 1), (12, 2), (1, 2)] {
        let cx = context(home.path(), |asker| asker.filed.1 = turn);
        assert_eq!(
            call(&*tool, &cx, json!({ "action": "applied", "name": "late-fee" })).await.unwrap()["times_applied"],
            times
        );
    }
    write(home.path(), "precedents/.applied/late-fee", "earlier 1\n".repeat(100));
    call(&*tool, &cx, json!({ "action": "applied", "name": "late-fee" })).await.unwrap();
    assert_eq!(precedents.shelf.applications("late-fee").len(), 100);

    call(&*tool, &cx, json!({ "action": "remove", "name": "late-fee-2", "reason": "a twin" })).await.unwrap();
    let found = call(&*tool, &cx, json!({ "action": "search", "query": "fees" })).await.unwrap();
    assert_eq!(found["precedents"].as_array().unwrap().len(), 1);
}

#[test]
fn any_text_reads_back_as_it_was_saved() {
    let pieces = ["## ", "Reason", "decision: ", "理由：", "**", "#", "-", "\\", "x", "情况", "é"];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let mut part = || {
            (0..random.usize(1..5))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<String>()
                .trim()
                .to_owned()
        };
        let saved = Precedent { name: "a".to_owned(), situation: part(), decision: part(), reason: part() };
        let read = Precedent::parse("a", &saved.markdown()).unwrap();
        // A backslash may have been put before a part.
        let bare = |one: &Precedent| {
            [&one.situation, &one.decision, &one.reason].map(|part| part.trim_start_matches('\\').to_owned())
        };
        assert_eq!(bare(&read), bare(&saved));
    }
}

#[test]
fn the_closing_routine_is_found_under_its_heading() {
    let cases = [
        (
            "- a\n## When a conversation ends\n- Log it\n### How\nBriefly\n## Tone\nDry",
            Some("- Log it\n### How\nBriefly"),
        ),
        ("\u{feff}# AT THE END OF EACH SESSION\r\nLog it\r\n", Some("Log it")),
        ("##对话结束时：\n写日记\n##其他\n无", Some("写日记")),
        ("## 收尾\n寫日記", Some("寫日記")),
        ("## Closing routine\n<!-- none\nyet -->\n", None),
        ("## Weekend conversations\nBe brief", None),
        ("```\n# after the chat\n```\nBe brief", None),
        ("When a conversation ends, smile", None),
    ];
    for (text, expected) in cases {
        let home = tempfile::tempdir().unwrap();
        write(home.path(), "CONTRACT.md", text);
        assert_eq!(Contract::new(home.path().to_owned()).closing_routine().as_deref(), expected, "{text}");
    }
}

#[tokio::test]
async fn an_accepted_change_touches_one_line() {
    let add =
        |closing: bool| json!({ "action": "add", "rule": "- New\nrule", "closing": closing, "reason": "r" });
    let change = |action: &str, part: &str| json!({ "action": action, "old_text": part, "rule": "New", "reason": "r" });
    let cases = [
        ("", add(false), Ok("- New rule\n")),
        ("- a", add(true), Ok("- a\n\n## When a conversation ends\n- New rule\n")),
        ("- a\r\n\r\n## 收尾\r\n- b\r\n", add(false), Ok("- a\r\n- New rule\r\n\r\n## 收尾\r\n- b\r\n")),
        ("## 收尾\n- b\n\n## c\n", add(true), Ok("## 收尾\n- b\n- New rule\n\n## c\n")),
        ("", json!({ "action": "add", "rule": "a\u{202e}b", "reason": "r" }), Err("could not see")),
        ("* New rule", add(false), Err("already")),
        ("1. Be brief\n2. Be kind\n", change("replace", "kind"), Ok("1. Be brief\n2. New\n")),
        ("- Be brief\n- Be kind\n", change("remove", "brief"), Ok("- Be kind\n")),
        ("- Be brief\n- Be kind\n", change("remove", "Be"), Err("several")),
        ("- Be brief\n", change("remove", " "), Err("old_text")),
    ];
    for (before, arguments, expected) in cases {
        let home = tempfile::tempdir().unwrap();
        write(home.path(), "CONTRACT.md", before);
        let (tool, unasked) = (Contract::new(home.path().to_owned()).tool(), context(home.path(), |_| ()));
        if let Ok(action) = tool.prepare(arguments.clone(), &unasked) {
            assert!(matches!(action.effects()[..], [Effect::Remember { warrant: Warrant::Proposal(_), .. }]));
            assert!(action.run(&unasked).await.is_err());
        }
        let outcome = call(&*tool, &context(home.path(), |asker| asker.accepted = true), arguments).await;
        assert_eq!(
            std::fs::read_to_string(home.path().join("CONTRACT.md")).unwrap(),
            expected.unwrap_or(before)
        );
        assert!(expected.err().is_none_or(|cause| outcome.unwrap_err().contains(cause)));
    }
}

#[tokio::test]
async fn a_rule_is_taken_back_past_later_edits() {
    let home = tempfile::tempdir().unwrap();
    write(home.path(), "CONTRACT.md", "- one\n- two\n");
    let contract = Contract::new(home.path().to_owned());
    let changes = [
        json!({ "action": "add", "rule": "three", "reason": "r" }),
        json!({ "action": "replace", "old_text": "two", "rule": "2", "reason": "r" }),
    ];
    for (turn, arguments) in (1..).zip(changes) {
        let cx = context(home.path(), |asker| (asker.accepted, asker.filed.1) = (true, turn));
        call(&*contract.tool(), &cx, arguments).await.unwrap();
    }
    let rules = || contract.contract().unwrap().unwrap();
    write(home.path(), "CONTRACT.md", rules() + "- mine\n");
    contract.log().revert(1).unwrap();
    assert!(contract.log().revert(1).unwrap_err().contains("no longer"));
    assert_eq!(contract.revert("s", 2..3, None).unwrap(), ["take back: change a rule to: 2"]);
    assert_eq!(rules(), "- one\n- 2\n- mine\n");

    // An undo is made again after a crash.
    for lines in [1, 0] {
        assert_eq!(contract.revert("s", 2..3, Some(9)).unwrap().len(), lines);
        assert_eq!(rules(), "- one\n- two\n- mine\n");
    }
    contract.revert("s", 9..10, Some(11)).unwrap();
    assert_eq!(rules(), "- one\n- 2\n- mine\n");
}
