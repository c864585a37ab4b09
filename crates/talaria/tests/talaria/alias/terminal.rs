//! Hermes' commands for the terminal, and the forms of `/compress`.

use serde_json::json;
use talaria_protocol::Trust;
use talaria_testkit::{Server, call, eventually, say};

use crate::gateway::Bot;
use crate::images::png;
use crate::rig::Rig;
use crate::tmux::Tmux;
use crate::world::{TALARIA, World, has};

#[test]
fn an_image_is_attached_and_the_answer_is_copied_and_redrawn() {
    let world = World::new([say("A **red** flag.")]);
    world.configure("  supports_vision: true\n");
    world.write("my flag.png", png(8, 8));
    world.write("text.png", "words");
    let tmux = Tmux::chat(&world);
    tmux.run(&["set-option", "-s", "set-clipboard", "on"]);
    for (line, shown) in [
        ("/copy", "no answer to copy"),
        ("/image text.png", "not a PNG"),
        ("/image .", "is not a file"),
        ("/image my flag.png", "1 image attached"),
        ("/image 'my flag.png' what's this?", "2 images attached"),
    ] {
        tmux.send(line);
        tmux.wait_for(shown);
    }
    tmux.keys(&["Enter"]);
    tmux.wait_for("A red flag.\n\n› Ask anything");
    let sent = world.model.last_request().body;
    has(&sent, &["what's this?"]);
    assert_eq!(sent.matches("data:image/png;base64,").count(), 2);

    tmux.send("/copy");
    eventually("the clipboard has it", || !tmux.run(&["list-buffers"]).is_empty());
    assert_eq!(tmux.run(&["show-buffer"]), "A **red** flag.");

    tmux.run(&["send-keys", "-R"]);
    tmux.send("/redraw");
    eventually("the answer is back", || tmux.run(&["capture-pane", "-p"]).contains("A red flag."));
}

#[test]
fn a_message_is_written_in_the_editor() {
    let world = World::new([say("Received.")]);
    world.write(
        "edit",
        "echo Your words:; read -r words; [ \"$words\" != fail ] && echo \"$words\" >> \"$1\"\n",
    );
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("EDITOR='sh edit' '{TALARIA}'"));
    tmux.wait_for("for commands\n  scripted");
    let turns = [
        ("/prompt", "fail", "Not sent: the editor"),
        ("/compose", "", "Nothing was written"),
        ("/prompt /new is", " my topic", "Received."),
    ];
    for (earlier, (line, typed, shown)) in turns.into_iter().enumerate() {
        tmux.send(line);
        eventually("the editor asks", || tmux.screen().matches("Your words:").count() > earlier);
        if !typed.is_empty() {
            tmux.keys(&["-l", typed]);
        }
        tmux.keys(&["Enter"]);
        tmux.wait_for(shown);
    }
    assert_eq!(world.model.requests().len(), 1);
    has(world.model.last_request().texts("user")[0], &["/new is", "my topic"]);
    let files: Vec<_> = std::fs::read_dir(&world.home).unwrap().flatten().collect();
    assert!(!format!("{files:?}").contains("prompt-"), "{files:?}");
}

#[test]
fn compress_takes_a_focus_or_the_turns_to_keep() {
    let bot = Bot::new("");
    let _daemon = bot.start();
    let say = |word: &str| bot.exchange(word, &format!("re: {word}"));
    for word in ["walrus", "heron", "otter", "badger"] {
        say(word);
    }
    let requests = bot.world.model.requests().len();
    bot.exchange("/compress here 3 --preview", "replace 2 of 8 messages");
    bot.exchange("/compact --dry-run up to here", "replace 4 of 8 messages");
    bot.exchange("/compress --keep=9 --preview", "replace 0 of 8 messages");
    bot.exchange("/compress here 0", "with N from 1");
    bot.exchange("/compress --aggressive", "with N from 1");
    bot.exchange(&format!("/compress {}", "长".repeat(501)), "500 characters");
    assert_eq!(bot.world.model.requests().len(), requests);
}

#[tokio::test]
async fn the_summariser_is_given_the_owners_focus_and_only_the_older_turns() {
    let world = World::with(Server::with(|_| say("Noted.")));
    let mut client = Rig::new(&world).ready().await;
    for word in ["walrus", "heron", "otter", "badger"] {
        client.enter(word).await;
    }
    has(client.enter("/compress here 3").await, &["summarised"]);
    let sent = world.model.last_request().body;
    assert!(sent.contains("walrus") && !sent.contains("heron"), "{sent}");
    has(client.enter("/compress Wading birds").await, &["summarised"]);
    has(world.model.last_request().body, &["heron", "Wading birds"]);

    let mut rig = Rig::new(&world);
    rig.door.origin.trust = Trust::Guest;
    has(rig.ready().await.enter("/compress seals").await, &["only the owner"]);
}

#[test]
fn the_clipboards_picture_is_pasted() {
    let (world, xvfb) = (World::new([say("A flag.")]), crate::desktop::Xvfb::start("320x200"));
    world.configure("  supports_vision: true\n");
    world.write("flag.png", png(8, 8));
    let tmux = Tmux::shell(&world);
    tmux.send(&format!("DISPLAY={} '{TALARIA}'", xvfb.display));
    tmux.wait_for("for commands\n  scripted");
    let copy = |target, file| {
        let mut xclip =
            xvfb.command("xclip", &["-quiet", "-selection", "clipboard", "-target", target, file]);
        let xclip = xclip.current_dir(&world.workspace).stderr(std::process::Stdio::null()).spawn();
        let xclip = crate::delivery::Running(xclip.expect("scripts/counterparts installs xclip"));
        let offered =
            || xvfb.command("xclip", &["-selection", "clipboard", "-target", "TARGETS", "-out"]).output();
        eventually("it is on the clipboard", || {
            String::from_utf8_lossy(&offered().unwrap().stdout).contains(target)
        });
        xclip
    };
    tmux.send("/paste");
    tmux.wait_for("holds no picture");
    let _owner = copy("image/png", "flag.png");
    tmux.send("/paste");
    tmux.wait_for("1 image attached");
    tmux.send("What is it?");
    tmux.wait_for("A flag.");
    has(world.model.last_request().body, &["data:image/png;base64,"]);
}

#[test]
fn a_reload_takes_in_the_config_and_keeps_the_session() {
    let world = World::new([say("One."), say("Two.")]);
    let tmux = Tmux::chat(&world);
    tmux.send("walrus");
    tmux.wait_for("One.\n\n› Ask anything");
    world.write_home("config.yaml", "model: [");
    tmux.send("/reload");
    tmux.wait_for("config.yaml");
    world.configure("  api_key: ${OWN_KEY}\n");
    world.write_home(".env", "OWN_KEY=a-key-added-later");
    tmux.send("/reload");
    tmux.wait_for("resumed");
    tmux.wait_for("for commands\n  scripted");
    tmux.send("again");
    tmux.wait_for("Two.");
    let request = world.model.last_request();
    has(&request.headers["authorization"], &["a-key-added-later"]);
    has(request.body, &["walrus"]);
}

#[test]
fn a_reload_waits_for_background_commands() {
    let world =
        World::new([call("terminal", json!({ "command": "sleep 600", "background": true })), say("Begun.")]);
    let tmux = Tmux::chat(&world);
    tmux.send("serve");
    tmux.wait_for("Begun.\n\n› Ask anything");
    tmux.send("/reload");
    tmux.wait_for("runs in the background");
}

#[test]
fn a_message_during_a_turn_waits_or_stops_it_as_chosen() {
    let world = World::with(Server::with(crate::gateway::obey));
    world.configure("display: {busy_input_mode: queue, tool_progress: off, streaming: false}");
    let tmux = Tmux::chat(&world);
    tmux.send("run until test -e go; do sleep 0.1; done");
    eventually("it has begun", || !world.model.requests().is_empty());
    tmux.send("later");
    tmux.wait_for("Queued for the end");
    world.write("go", "");
    tmux.wait_for("re: later\n\n› Ask anything");
    assert!(tmux.shows("exit_code") && !tmux.shows("✓"), "{}", tmux.screen());

    for (line, shown) in
        [("/busy interrupt", "a message stops it"), ("/verbose all", "shown always"), ("run true", "✓")]
    {
        tmux.send(line);
        tmux.wait_for(shown);
    }
    eventually("it has ended", || {
        tmux.screen().matches("exit_code").count() == 2 && tmux.shows("› Ask anything")
    });
    tmux.send("run touch begun; sleep 600");
    eventually("it has begun", || world.workspace.join("begun").exists());
    tmux.send("instead");
    tmux.wait_for("re: instead");
    tmux.wait_for("interrupted");
}

#[test]
fn a_command_that_asks_has_the_terminal_and_the_chat_then_goes_on() {
    let world = World::new([say("One."), say("Two.")]);
    world.write("my skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews\n---\nSteep it.\n");
    let tmux = Tmux::chat(&world);
    tmux.send("walrus");
    tmux.wait_for("One.\n\n› Ask anything");
    tmux.send("/skills install './my skills/tea'");
    tmux.wait_for("Install tea? [y/N]");
    tmux.send("y");
    tmux.wait_for("resumed");
    tmux.wait_for("for commands\n  scripted");
    tmux.send("/tea now");
    tmux.wait_for("Two.");
    has(world.model.last_request().body, &["walrus", "Steep it."]);
    tmux.send("/browser connect");
    eventually("it is set", || world.read_home("config.yaml").contains("127.0.0.1:9222"));
}
