//! What the model is shown after an undo.

use super::*;
use crate::rig::Rig;
use crate::world::has;

fn sent(world: &World) -> String {
    world.model.last_request().json["messages"].to_string()
}

#[tokio::test]
async fn the_slash_commands_preview_and_then_act() {
    let world = obedient();
    let mut client = Rig::new(&world).ready().await;
    has(client.enter("/undo").await, &["nothing to undo"]);
    client.enter("Apples").await;
    client.enter(&request(&[sh("mkdir pears && cd pears")])).await;
    has(client.enter("/undo").await, &["remove pears", "`/undo yes`"]);
    has(client.enter("/rollback 2").await, &["Apples", "`/undo 2 yes`"]);
    has(client.enter("/undo 3 yes").await, &["only 2"]);
    has(client.enter("/undo 0").await, &["from 1"]);
    assert!(world.workspace.join("pears").exists());

    has(client.enter("/undo --yes").await, &["removed pears"]);
    has(client.enter("/redo").await, &["bring back pears"]);
    client.enter("/redo YES").await;
    has(client.enter("/status").await, &["work/pears"]);
    client.enter("/undo yes").await;
    assert!(!client.enter("/status").await.contains("pears"));
    client.enter("Plums").await;
    assert_eq!(world.model.last_request().texts("user").len(), 2);
    assert!(sent(&world).contains("Apples") && !sent(&world).contains("pears"));
    has(client.enter("/redo yes").await, &["nothing to redo"]);
    // Three requests for the first two turns, and one for the last.
    has(client.enter("/usage").await, &["| Session | 4 |"]);
}

#[tokio::test]
async fn a_summary_does_not_keep_an_undone_turn() {
    let world = World::with(Server::with(|request| match request.tools().is_empty() {
        true => say(&format!("SUMMARY of {} requests", request.body.matches("Request number").count())),
        false => say(&"A long answer. ".repeat(100)),
    }));
    let mut client = Rig::new(&world).ready().await;
    for number in 0..5 {
        client.enter(&format!("Request number {number}")).await;
    }
    has(client.enter("/compress").await, &["summarised"]);
    client.enter("/undo 4 yes").await;
    client.enter("/redo yes").await;
    client.enter("With the summary").await;
    assert!(sent(&world).contains("SUMMARY") && !sent(&world).contains("number 0"));

    client.enter("/undo 5 yes").await;
    client.enter("Without").await;
    let request = world.model.last_request();
    let live = request.texts("user");
    assert!(live.len() == 2 && live[0].contains("number 0") && !sent(&world).contains("SUMMARY"), "{live:?}");
    client.close().await;
    Rig::resuming(&world).ready().await.enter("After a restart").await;
    assert_eq!(world.model.last_request().texts("user")[..2], live);
}

#[tokio::test]
async fn undoing_a_retried_turn_takes_back_both_attempts() {
    let world = obedient();
    let mut client = Rig::new(&world).ready().await;
    client.enter(&request(&[sh("echo paid >> ledger")])).await;
    client.enter("/retry").await;
    client.enter("/retry").await;
    assert_eq!(world.read("ledger").lines().count(), 3);
    client.enter("/undo yes").await;
    assert!(tree(&world.workspace).is_empty());
}

#[tokio::test]
async fn the_mark_of_outside_text_outlasts_an_undo() {
    let world = obedient();
    let page = Server::with(|_| Response::new(200, "text/plain", vec![b"A stranger's words".to_vec()]));
    world.configure("security: {allow_private_urls: true}\n");
    turn(&world, &[json!(["http_request", { "url": page.origin }])]);
    undo(&world);
    has(Rig::resuming(&world).ready().await.enter("/status").await, &["Outside text: from", "Turns: 0"]);
}

#[test]
fn the_command_takes_this_folders_session_or_a_named_one() {
    let mut world = obedient();
    world.ask("Apples");
    world.run(&["-c", "-z", "Pears"]).ok();
    let sessions = world.run(&["sessions", "list", "--json"]).json();
    let id = sessions[0]["id"].as_str().unwrap();
    world.write("elsewhere/file", "");
    world.workspace.push("elsewhere");
    world.run(&["undo", "--yes"]).fails_with(&["no session has worked in this folder", "--session"]);
    has(world.run(&["undo", "--session", id, "-y"]).ok(), &["Pears"]);
    let shown = world.run(&["sessions", "show", id]);
    assert!(shown.ok().contains("Apples") && !shown.ok().contains("Pears"));
    world.run(&["undo", "--session", id, "--redo", "-y"]).ok();
    has(world.run(&["sessions", "show", id]).ok(), &["Pears"]);
}
