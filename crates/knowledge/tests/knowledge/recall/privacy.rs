//! Who may find what, and what a match brings with it.

use serde_json::json;
use talaria_knowledge::recall::Seeker;
use talaria_protocol::{Entry, Journal, Role, Setup, ToolStatus, Trust};

use super::{NOW, Past, SECRET, column, finished, ms, owner, replied, said};

fn with_memory(name: &str) -> Entry {
    Entry::Setup(Setup { role: Role { memory: Some(name.into()), ..Role::default() }, ..Setup::default() })
}

#[tokio::test]
async fn each_sees_only_their_own_sessions() {
    let past = Past::new();
    past.add("owners", [said("plan one")]);
    past.add("familys", [with_memory("family"), said("plan two")]);
    past.add("teams", [with_memory("team"), said("plan three")]);
    past.add("present", [said("plan four")]);
    past.add("fork:review", [said("plan five")]);
    let (mut guest, mut family) = (owner(), owner());
    guest.audience.trust = Trust::Guest;
    family.audience.role.memory = Some("family".into());

    for (seeker, expected) in [
        (owner(), &["familys", "owners", "present", "teams"][..]),
        (Seeker { turn: Some(1), ..owner() }, &["familys", "owners", "teams"]),
        (guest, &["present"]),
        (family, &["familys"]),
    ] {
        for (request, list) in
            [(json!({ "query": "plan", "limit": 9 }), "results"), (json!({ "since": "today" }), "sessions")]
        {
            let answer = json!(past.ask_as(seeker.clone(), request).await.unwrap());
            let mut found = column(&answer[list], "session_id");
            found.sort();
            assert_eq!(found, expected);
            assert!(expected.len() > 1 || answer["job_runs"].is_null());
        }
        let read = past.ask_as(seeker, json!({ "session_id": "owners" })).await;
        assert_eq!(read.is_ok(), expected.contains(&"owners"));
    }
    let reviews = past.ask(json!({ "query": "plan", "source": "review" })).await;
    assert_eq!(column(&reviews["results"], "session_id"), ["fork:review"]);
}

#[tokio::test]
async fn what_may_be_outside_text_is_reported() {
    let past = Past::new();
    let mark = Entry::Marked { source: "https://example.test".into(), links: Vec::new() };
    let page = finished("web_extract", ToolStatus::Ok, json!("page"));
    past.add(
        "s",
        [replied("early"), mark, page, replied("summary"), said("mine"), Entry::Trusted, replied("vouched")],
    );
    past.add_as("g", Trust::Guest, ms(NOW), [said("stranger")]);

    for (query, window, is_outside) in [
        ("early", 0, false),
        ("page", 0, true),
        ("summary", 0, true),
        ("mine", 0, false),
        ("mine", 1, true),
        ("vouched", 0, false),
        ("stranger", 0, true),
    ] {
        let answer = past.ask_as(owner(), json!({ "query": query, "window": window })).await.unwrap();
        assert_eq!((answer.tally().as_str(), answer.outside.is_some()), ("1 result", is_outside), "{query}");
    }
    assert_eq!(past.ask_as(owner(), json!({})).await.unwrap().outside.unwrap(), "g");
}

#[tokio::test]
async fn no_cut_leaves_half_a_secret() {
    let past = Past::new();
    for place in 0..40 {
        past.add(
            &place.to_string(),
            [said(&format!("keys {}{}", "x".repeat(place), format!(" {SECRET}").repeat(200)))],
        );
    }
    past.store.rename("0", SECRET).unwrap();
    for request in [json!({ "query": "keys", "limit": 40 }), json!({ "limit": 40 })] {
        let shown = past.ask(request).await.to_string();
        assert!(shown.contains("«secret»") && !shown.contains("hun"), "{shown}");
    }
}
