//! The platforms that call in, each as a stand-in.

use std::time::UNIX_EPOCH;

use serde_json::json;
use talaria_testkit::chat::{
    Business, Carrier, ChatApp, GoogleChat, Line, OfficialAccount, RsaKey, Teams, Tenant, Twilio, WhatsApp,
};
use talaria_testkit::{Server, eventually, say};

use super::{StoodIn, keeps_the_contract};
use crate::gateway::{Daemon, obey};
use crate::world::World;

#[test]
fn whatsapp_cloud() {
    keeps_the_contract(&StoodIn::<Business>::new(
        "whatsapp_cloud",
        WhatsApp::SEND,
        "15551230042",
        "15551230666",
    ));
}

#[test]
fn line() {
    keeps_the_contract(&StoodIn::<OfficialAccount>::new("line", Line::SEND, "U42", "U666"));
}

#[test]
fn sms() {
    keeps_the_contract(&StoodIn::<Carrier>::new("sms", Twilio::SEND, "+15551230042", "+15551230666"));
}

#[test]
fn teams() {
    keeps_the_contract(&StoodIn::<Tenant>::new("teams", Teams::SEND, "ann", "eve"));
}

#[test]
fn google_chat() {
    // Under load, making it can take longer than the bot waits for the certificates.
    RsaKey::get(0);
    keeps_the_contract(&StoodIn::<ChatApp<false>>::new(
        "google_chat",
        GoogleChat::SEND,
        "ann@a.test",
        "eve@a.test",
    ));
}

#[test]
fn google_chat_from_pub_sub() {
    keeps_the_contract(&StoodIn::<ChatApp<true>>::new(
        "google_chat",
        GoogleChat::SEND,
        "ann@a.test",
        "eve@a.test",
    ));
}

#[test]
fn the_owner_is_told_of_a_message_that_whatsapp_took_and_then_dropped() {
    let (chat, world) = (WhatsApp::fast(), World::with(Server::with(|_| say("Hello."))));
    let mut settings = chat.settings();
    // WhatsApp names people without the plus that they are written with.
    settings["allow_from"] = ["+15551230042"].into();
    settings["home_channel"]["chat_id"] = "+1 555 123 0042".into();
    world.configure(&format!("platforms: {{whatsapp_cloud: {settings}}}\n"));
    let _daemon = Daemon::of(world.command(&["gateway", "run"]));
    chat.say("15551230042", "hi");
    chat.wait_for("Hello.");

    world.run(&["send", "--to", "whatsapp_cloud:15551230007", "Dinner is at eight."]).ok();
    let alert = chat.wait_for("was not delivered").text;
    assert!(alert.contains("15551230007") && alert.contains("24 hours"), "{alert}");
    eventually("it is in the log too", || world.read_home("logs/gateway.log").contains("code 131047"));
}

#[test]
fn a_message_that_whatsapp_delivers_late_does_not_close_the_window_early() {
    let (chat, world, ann) = (WhatsApp::fast(), World::with(Server::with(obey)), "15551230042");
    let mut settings = chat.settings();
    settings["allow_from"] = [ann].into();
    world.configure(&format!("platforms: {{whatsapp_cloud: {settings}}}\n"));
    let _daemon = Daemon::of(world.command(&["gateway", "run"]));
    chat.say(ann, "today");
    chat.wait_for("re: today");

    let a_day_ago = || UNIX_EPOCH.elapsed().unwrap().as_secs() - 24 * 3600;
    let written = a_day_ago() + 1;
    chat.post_json(
        ann,
        json!({ "type": "text", "text": { "body": "late" }, "timestamp": written.to_string() }),
    );
    chat.wait_for("re: late");
    eventually("the late one is a day old", || written < a_day_ago());
    world.run(&["send", "--to", &format!("whatsapp_cloud:{ann}"), "Dinner is at eight."]).ok();
    chat.wait_for("Dinner is at eight.");
}
