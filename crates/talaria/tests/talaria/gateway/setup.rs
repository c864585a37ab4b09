//! `talaria gateway setup`.

use serde_json::json;
use talaria_testkit::chat::Telegram;

use super::Bot;
use crate::tmux::Tmux;
use crate::world::{TALARIA, has};

#[test]
fn it_asks_again_for_a_wrong_token_and_stores_only_the_right_one() {
    let bot = Bot::new("");
    let platforms = json!({ "telegram": { "extra": bot.telegram.settings()["extra"] } });
    bot.world.configure(&format!("platforms: {platforms}\n"));
    bot.world.write_home(".env", "# mine\n");
    let tmux = Tmux::shell(&bot.world);
    tmux.send(&format!("'{TALARIA}' gateway setup; echo exit $?"));
    tmux.wait_for("type to filter");
    tmux.send("teleg");
    tmux.wait_for("nothing is shown");
    tmux.send("1234:wrong");
    tmux.wait_for("> Enter them again");
    has(tmux.screen(), &["@BotFather", "Telegram does not work"]);
    assert_eq!(bot.world.read_home(".env"), "# mine\n");
    tmux.keys(&["Enter"]);
    tmux.wait_for("Enter keeps it");
    tmux.send(&format!(" {} ", Telegram::TOKEN));
    tmux.wait_for("to pair later");
    tmux.send("42");
    tmux.wait_for("exit 0");

    assert!(tmux.shows("telegram works: @talaria_bot") && !tmux.shows("FAKE"), "{}", tmux.screen());
    let expected = format!("# mine\nTELEGRAM_BOT_TOKEN={}\nTELEGRAM_ALLOWED_USERS=42\n", Telegram::TOKEN);
    assert_eq!(bot.world.read_home(".env"), expected);
    let _daemon = bot.start();
    bot.exchange("/whoami", "Role: owner");
}

#[test]
fn outside_a_terminal_it_says_what_is_missing() {
    let world = Bot::new("").world;
    world.run(&["gateway", "setup"]).fails_with(&["name the platform"]);
    world.run(&["gateway", "setup", "pigeon"]).fails_with(&["no platform `pigeon`", "wecom_callback"]);
    world.run(&["gateway", "setup", "Signal"]).fails_with(&["no credentials", "SIGNAL_HTTP_URL"]);
    world.write_home(".env", "SIGNAL_ACCOUNT=+15551234567\n");
    world.run(&["gateway", "setup", "signal"]).fails_with(&["also needs SIGNAL_HTTP_URL"]);
}
