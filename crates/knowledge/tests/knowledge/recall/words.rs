//! What a query finds, in which order, and what is shown of it.

use serde_json::json;
use talaria_knowledge::recall::Seeker;
use talaria_protocol::{Entry, ToolStatus, Trust, terms};
use talaria_testkit::mutations;

use super::{NOW, Past, called, column, finished, ms, owner, replied, said};

#[tokio::test]
async fn k26_chinese_words_of_any_length_are_found_in_mixed_text() {
    let past = Past::of(&["明天修复nginx配置问题", "后天配合置换", "nothing of the kind"]);
    for query in [
        "配置",
        "配置问题",
        "nginx",
        "修复 nginx",
        "修复nginx配置",
        "题",
        "明",
        "复",
        "\"复nginx配\"",
        "问题，明天？",
    ] {
        assert_eq!(past.find(query).await, ["0"], "{query}");
    }
    assert_eq!(past.find("配").await.len(), 2);
    assert!(past.find("置配").await.is_empty());
}

#[tokio::test]
async fn forms_of_a_word_find_each_other() {
    let pairs = [
        ("配置问题", "配置問題"),
        ("头发", "頭髮"),
        ("这里", "這裡"),
        ("那里", "那裏"),
        ("看着", "看著"),
        ("台湾", "臺灣"),
        ("回复", "回覆"),
        ("nginx2", "ＮＧＩＮＸ２"),
        ("ガイド", "ｶﾞｲﾄﾞ"),
        ("cafe", "Cafe\u{301}"),
        ("resume", "RÉSUMÉ"),
        ("deployed", "deploying"),
        ("οδός", "ΟΔΟΣ"),
    ];
    let past = Past::of(&pairs.iter().flat_map(|(one, other)| [*one, *other]).collect::<Vec<_>>());
    for (place, (one, other)) in pairs.into_iter().enumerate() {
        for query in [one, other] {
            assert_eq!(past.find(query).await.len(), 2, "{query}, pair {place}");
        }
    }
    assert_eq!(terms::of("修復Ｎginx，貓"), ["修复", "nginx", "猫"]);
}

#[tokio::test]
async fn operators_phrases_and_symbols() {
    let past = Past::of(&[
        "red apple pie",
        "apple, red and green",
        "a deployment of a.b-c 🎉",
        "서울에서 กรุงเทพมหานคร",
        "do OR die",
    ]);
    for (query, expected) in [
        ("red apple", &["0", "1"][..]),
        ("\"red apple\"", &["0"]),
        ("“red apple”", &["0"]),
        ("\"red apple", &["0", "1"]),
        ("apple NOT green", &["0"]),
        ("pie OR green", &["0", "1"]),
        ("apple AND pie", &["0"]),
        ("OR", &["4"]),
        ("deploy*", &["2"]),
        ("--a.b-c", &["2"]),
        ("🎉", &["2"]),
        ("서울", &["3"]),
        ("กรุงเทพ", &["3"]),
        ("prose:pie*(", &[]),
    ] {
        let mut found = past.find(query).await;
        found.sort();
        assert_eq!(found, expected, "{query}");
    }
}

#[tokio::test]
async fn a_whole_question_finds_what_has_most_of_it_and_says_so() {
    let past = Past::of(&[
        "今天的天气很好",
        "明天修复nginx配置问题",
        "the cat",
        "the backup failed on Sunday",
        "other",
    ]);
    for (query, best) in [("上次说的配置问题是什么", "1"), ("why did the backup fail?", "3")] {
        let answer = past.ask(json!({ "query": query })).await;
        assert_eq!(answer["results"][0]["session_id"], best);
        assert!(answer["notes"][0].as_str().unwrap().contains("have some"));
    }
}

#[tokio::test]
async fn any_text_is_a_query_and_any_part_of_a_chinese_text_finds_it() {
    let pieces = [
        "\"", "“", "”", "'", "*", "(", ")", "^", ":", "-", "+", "{", "\\", "\0", "%", " ", " ", " OR ",
        " NOT ", " AND ", "NEAR(", "a", "y", "配", "置", "🎉", "\u{301}", "İ", "ﷺ", "\u{feff}", "\r\n", "，",
    ];
    let chinese: Vec<char> = "我們明天一起修復伺服器的設定問題".chars().collect();
    let (past, mut random) =
        (Past::of(&[&String::from_iter(&chinese), &pieces.concat()]), fastrand::Rng::with_seed(26));
    for _ in 0..400 {
        let text: String = (0..random.usize(1..12)).filter_map(|_| random.choice(pieces)).collect();
        let dated = past.ask_as(owner(), json!({ "since": text })).await;
        assert!(dated.is_ok() || dated.is_err_and(|error| error.contains("write it like")));
        past.ask(json!({ "query": text })).await;
        let start = random.usize(..chinese.len());
        let part = String::from_iter(&chinese[start..random.usize(start + 1..=chinese.len())]);
        assert!(past.find(&part).await.contains(&"0".to_owned()), "{part}");
    }
    for long in ["a OR b NOT c ", "配置", "x.y ", "🎉", "a，配"] {
        past.ask(json!({ "query": long.repeat(50_000) })).await;
    }
}

#[tokio::test]
async fn arguments_and_the_start_of_results_are_found_but_not_earlier_searches() {
    let past = Past::new();
    let output = format!("first\nline {} beyond", "filler ".repeat(2000));
    let command = json!({ "command": "cd /srv\nrsync 照片" });
    past.add(
        "work",
        [
            said("Go"),
            called("terminal", command),
            finished("terminal", ToolStatus::Ok, json!({ "output": output })),
        ],
    );
    let bridged = json!({ "name": "session_search", "arguments": { "query": "rsync" } });
    past.add(
        "search",
        [
            said("Look"),
            called("tool_call", bridged),
            finished("session_search", ToolStatus::Ok, json!("rsync")),
        ],
    );

    for query in ["rsync", "照片", "terminal", "line"] {
        assert_eq!(past.find(query).await, ["work"], "{query}");
    }
    assert!(past.find("beyond").await.is_empty() && past.find("command").await.is_empty());
    for (roles, count) in [("Assistant，tool", 1), ("user", 0)] {
        let answer = past.ask(json!({ "query": "rsync", "role_filter": roles })).await;
        assert_eq!(column(&answer["results"], "session_id").len(), count);
    }
    assert!(past.ask_as(owner(), json!({ "role_filter": "robot" })).await.unwrap_err().contains("use user"));
}

#[tokio::test]
async fn matches_are_ranked_or_sorted_and_shown_among_their_neighbours() {
    let past = Past::of(&["one", "two", "three", "four"]);
    let long = format!("{} the heron landed {}", "before ".repeat(500), "after ".repeat(500));
    past.add_as(
        "old",
        Trust::Owner,
        ms(NOW) - 2,
        [said("a"), replied("b"), said("c"), replied(&long), said("d")],
    );
    past.add_as("best", Trust::Owner, ms(NOW) - 1, [said("heron, heron"), replied("A heron it is")]);
    past.add("new", [said("we saw a heron by the lake that day, among many other birds")]);

    let answer = past.ask(json!({ "query": "herons" })).await;
    assert_eq!(column(&answer["results"], "session_id"), ["best", "new", "old"]);
    let messages = &answer["results"][2]["messages"];
    assert_eq!(column(messages, "id"), ["2", "3", "4", "5"]);
    let shown = messages[2]["content"].as_str().unwrap();
    assert!(shown.contains("the heron landed") && shown.starts_with('…') && shown.len() < 700, "{shown}");
    for (sort, first) in [("newest", "new"), ("oldest", "old")] {
        assert_eq!(
            past.ask(json!({ "query": "heron", "sort": sort })).await["results"][0]["session_id"],
            first
        );
    }
    let whole = past.ask(json!({ "session_id": "old", "around_message_id": 4, "window": 0 })).await;
    assert_eq!(column(&whole["messages"], "content"), [long]);
    assert_eq!(whole["notes"].as_array().unwrap().len(), 2);
    assert_eq!(
        column(&past.ask(json!({ "session_id": "old", "window": 1 })).await["messages"], "id"),
        ["1", "2", "3"]
    );
}

#[tokio::test]
async fn an_answer_fits_a_small_model() {
    let past = Past::new();
    for session in 0..30 {
        past.add(
            &session.to_string(),
            (0..9).map(|turn| said(&format!("{session} {turn} {}", "長\n".repeat(900)))),
        );
    }
    for request in [json!({ "query": "长", "limit": 30 }), json!({}), json!({ "session_id": "3" })] {
        let answer = json!(past.ask_as(Seeker { max_bytes: 1500, ..owner() }, request).await.unwrap());
        assert!((500..=1500).contains(&answer.to_string().len()) && answer["notes"].is_array(), "{answer}");
    }
    assert!(past.ask_as(owner(), json!({ "limit": 201 })).await.unwrap_err().contains("at most 200"));
}

#[tokio::test]
async fn turns_that_were_taken_back_are_not_found_until_they_are_redone() {
    let past = Past::new();
    past.add("s", [said("alpha"), said("beta"), said("gamma"), Entry::Undone { turn: 3, turns: 1 }]);
    past.add("s", [Entry::Undone { turn: 2, turns: 1 }]);
    let standing = async || column(&past.ask(json!({ "session_id": "s" })).await["messages"], "content");
    assert_eq!(standing().await, ["alpha"]);
    assert!(past.find("beta").await.is_empty());

    past.add("s", [Entry::Redone { turns: 1 }, said("delta"), Entry::Rewound { turn: 7 }, said("epsilon")]);
    assert_eq!(standing().await, ["alpha", "beta", "epsilon"]);
    assert_eq!(past.find("beta").await, ["s"]);
}

#[tokio::test]
async fn a_removed_memory_is_found() {
    let past = Past::new();
    for (query, is_found) in [("蓝色", true), ("painting gazebos", true), ("aze", false)] {
        assert_eq!(
            past.ask(json!({ "query": query })).await["removed_memories"].is_array(),
            is_found,
            "{query}"
        );
    }
}

#[tokio::test]
async fn fuzzed_queries_are_all_searched_for() {
    let past = Past::of(&["修復伺服器的設定 in deploy.yaml 🎉"]);
    for text in mutations(&["“修复 服务器” OR deploy* NOT \"a b\"", "設定AND café.yaml 🎉 NEAR(a, 2)"])
    {
        past.ask(json!({ "query": text })).await;
    }
}
