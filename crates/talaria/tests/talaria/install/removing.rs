//! `talaria uninstall`.

use super::Install;
use crate::gateway::{Bot, Daemon, OWNER};
use crate::world::{Ran, World, has};

#[test]
fn uninstall_stops_the_daemon_removes_only_its_own_files_and_keeps_the_data() {
    let Bot { world, telegram } = Bot::new("");
    let install = Install::new(world);
    let manual = install.prefix.join("share/man/man1");
    install.run(&["man", manual.to_str().unwrap()]).ok();
    install.write("share/man/man1/talaria-of-someone-else.1", "");
    install.write("bin/talaria.previous", "");
    let daemon = Daemon::of(install.command("talaria", &["gateway", "run"]));
    telegram.say(OWNER, "hi");
    telegram.wait_for("re: hi");

    has(install.run(&["uninstall", "--dry-run"]).ok(), &["bin/talaria\n", "man pages"]);
    install.run(&["uninstall"]).fails_with(&["--yes"]);
    install.run(&["uninstall", "--gui", "-y"]).fails_with(&["not supported"]);
    install.run(&["-p", "default", "uninstall", "--full", "-y"]).fails_with(&["profile delete"]);
    has(install.run(&["uninstall", "-y"]).ok(), &["Your data stays"]);

    assert_eq!(daemon.exit_code(), Some(0));
    assert_eq!([install.prefix.join("bin"), manual].map(|folder| folder.read_dir().unwrap().count()), [0, 1]);
    has(install.world.run(&["sessions", "export"]).ok(), &["re: hi"]);
}

#[test]
fn a_full_uninstall_deletes_a_home_but_no_folder_that_may_hold_more() {
    let install = Install::new(World::new([]));
    install.run(&["sessions", "list"]).ok();
    install.world.write("thesis.tex", "");
    let (home, workspace) = (&install.world.home, &install.world.workspace);
    for (variable, folder) in [("HOME", home), ("TALARIA_HOME", workspace), ("TALARIA_HOME", home)] {
        let mut command = install.command("talaria", &["uninstall", "--full", "-y"]);
        Ran::of(command.env(variable, folder).spawn().unwrap()).fails_with(&["may hold more"]);
    }
    assert!(install.is_untouched());

    let named = home.with_file_name("talaria-data");
    std::fs::rename(home, &named).unwrap();
    let mut command = install.command("talaria", &["uninstall", "--full", "-y"]);
    Ran::of(command.env("TALARIA_HOME", &named).spawn().unwrap()).ok();
    assert!(!named.exists() && !install.program.exists() && workspace.join("thesis.tex").exists());
}
