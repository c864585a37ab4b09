//! The Chat page.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;
use talaria_protocol::{EndReason, Ending, Entry, Journal, Origin, Record, Reply, SessionInfo, Trust};
use talaria_store::{Disk, Store};
use talaria_testkit::{Server, fail, unfinished};

use super::play;
use crate::gateway::{asked, obey};
use crate::world::World;

/// The model does as [`obey`] says, and refuses `fail`. The first time that it is told `stall TEXT` it writes the
/// text and no more.
fn world() -> World {
    let stalled = Mutex::new(HashSet::new());
    World::with(Server::with(move |request| match asked(request) {
        asked if asked == "fail" => fail(400, "the model will not"),
        asked if asked.starts_with("stall ") && stalled.lock().unwrap().insert(asked.clone()) => {
            unfinished(&[json!({ "content": format!("{} ", &asked[6..]) })]).then_stall()
        }
        _ => obey(request),
    }))
}

#[test]
fn chatting() {
    let world = world();
    play(&world, "chat");
    let requests = world.model.requests();
    let with_files = requests.iter().find(|request| asked(request) == "what are these?").unwrap();
    let sent = json!(with_files.messages()).to_string();
    crate::world::has(sent, &["data:image/png;base64,", "[Attached: ", "清单.txt"]);
}

#[test]
fn resuming() {
    play(&world(), "resuming");
}

#[test]
fn ten_thousand_sessions_and_a_long_one() {
    let world = world();
    let store = Store::open(&world.home, Disk::of(&world.home)).unwrap();
    for number in 0..10_000 {
        let turns = if number == 9_999 { 1_000 } else { 1 };
        let (id, at_ms) = (format!("s{number}"), 1_700_000_000_000 + number * 60_000);
        let entries = (0..turns).flat_map(|turn| {
            let text = format!("errand {number} part {turn} 第{number}号差事 word{number}x");
            [
                Entry::Input { key: format!("{turn}"), text, stamp: String::new(), images: Vec::new() },
                Entry::Reply(Reply { text: format!("**Done** with part {turn}."), ..Reply::default() }),
                Entry::Ended(Ending::new(EndReason::Answered, "")),
            ]
        });
        let origin = Origin { trust: Trust::Owner, door: "cli".to_owned(), source: None };
        let records: Vec<_> = entries
            .zip(1..)
            .map(|(entry, seq)| Record { seq, at_ms, origin: origin.clone(), entry })
            .collect();
        let session = SessionInfo {
            id,
            title: None,
            preview: format!("errand {number}"),
            source: "cli".to_owned(),
            workspace: world.workspace.clone(),
            started_at_ms: at_ms,
            updated_at_ms: at_ms,
        };
        store.append(&session, &records).unwrap();
    }
    play(&world, "many");
}
