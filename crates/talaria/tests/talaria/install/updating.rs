//! `talaria update`, against a release server on loopback.

use std::env::consts::{ARCH, OS};

use sha2::{Digest, Sha256};
use talaria_protocol::text;
use talaria_testkit::{Response, Server, eventually, fail};

use super::Install;
use crate::gateway::{Bot, Daemon};
use crate::world::{Ran, World, has};

const OWN: &str = env!("CARGO_PKG_VERSION");

/// A later version, which leaves a mark and has the one before it do the work.
fn program(version: &str) -> String {
    format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && exec echo talaria {version}\n\
         echo \"$*\" >> \"$TALARIA_HOME/new-ran\"\nexec \"$0.previous\" \"$@\"\n"
    )
}

fn archive(path: &str, program: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    let mut header = tar::Header::new_gnu();
    header.set_size(program.len() as u64);
    archive.append_data(&mut header, path, program.as_bytes()).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

fn good(version: &str) -> Vec<u8> {
    archive("talaria/bin/talaria", &program(version))
}

/// It lists `listed` as this version, among others, and sends `sent` by way of a redirect.
fn serve(version: &str, listed: &[u8], sent: Vec<u8>) -> Server {
    let (name, sum) = (format!("talaria-{version}-{ARCH}-{OS}.tar.gz"), text::hex(&Sha256::digest(listed)));
    let sums = format!(
        "\u{feff}{} *{name}\r\n00  talaria-0.0.1-{ARCH}-{OS}.tar.gz\r\n00  talaria-999.0.0-vax-vms.tar.gz\r\n",
        sum.to_uppercase()
    );
    Server::with(move |request| match request.path.as_str() {
        "/latest/SHA256SUMS" => Response::new(200, "text/plain", vec![sums.clone().into_bytes()]),
        "/storage" => Response::new(200, "application/gzip", vec![sent.clone()]),
        path if path == format!("/latest/{name}") => fail(302, "moved").header("location", "/storage"),
        _ => fail(404, "no such file"),
    })
}

fn release(version: &str) -> Server {
    serve(version, &good(version), good(version))
}

fn settings(server: &Server, more: &str) -> String {
    format!("updates: {{url: '{}/latest', {more}}}", server.origin)
}

#[test]
fn an_update_backs_up_swaps_the_program_and_restarts_the_daemon() {
    let server = release("10.0.0");
    let Bot { world, telegram } = Bot::new(&settings(&server, ""));
    let install = Install::new(world);
    install.write("share/man/man1/talaria.1", "the old page");
    let _daemon = Daemon::of(install.command("talaria", &["gateway", "run"]));
    let exchange = |text: &str| {
        telegram.say(crate::gateway::OWNER, text);
        telegram.wait_for(&format!("re: {text}"));
    };
    exchange("one");

    has(install.run(&["update", "--check"]).ok(), &["10.0.0 is out", OWN]);
    assert!(install.is_untouched());
    let ran = install.run(&["update", "--yes"]);
    has(ran.ok(), &["to 10.0.0", "gateway is starting again"]);
    assert_eq!(install.run(&["--version"]).ok(), "talaria 10.0.0\n");
    has(std::fs::read_to_string(install.prefix.join("share/man/man1/talaria.1")).unwrap(), &["SYNOPSIS"]);
    eventually("the new program serves", || install.world.read_home("new-ran").contains("gateway run"));
    exchange("two");

    let backup = ran.stdout.lines().find_map(|line| line.strip_prefix("Backed up to ")).unwrap();
    let other = World::unconfigured();
    other.run(&["restore", backup]).ok();
    has(other.run(&["sessions", "export"]).ok(), &["re: one"]);
}

#[test]
fn the_previous_program_can_take_an_update_back_and_a_second_rollback_redoes_it() {
    let (server, install) = (release("10.0.0"), Install::new(World::new([])));
    install.run(&["update", "--rollback"]).fails_with(&["talaria.previous"]);
    install.world.configure(&settings(&server, ""));
    install.run(&["update", "--no-backup"]).ok();
    assert!(!install.world.home.join("backups").exists());

    install.world.write_home("config.yaml", "broken: [");
    let ran = Ran::of(install.command("talaria.previous", &["update", "--rollback"]).spawn().unwrap());
    has(ran.ok(), &[&format!("back to {OWN}")]);
    has(install.run(&["--version"]).ok(), &[OWN]);
    has(install.run(&["update", "--rollback"]).ok(), &["10.0.0"]);
    assert_eq!(install.prefix.join("bin").read_dir().unwrap().count(), 2);
}

#[test]
fn a_release_that_is_wrong_in_any_way_changes_nothing() {
    let install = Install::new(World::new([]));
    let honest = |bytes: Vec<u8>| serve("10.0.0", &bytes.clone(), bytes);
    for (server, cause) in [
        (serve("10.0.0", &good("10.0.0"), good("10.0.1")), "checksum"),
        (serve("10.0.0", &good("10.0.0"), good("10.0.0")[..50].to_vec()), "checksum"),
        (honest(b"<html>Sign in</html>".to_vec()), "cannot unpack"),
        (honest(archive("talaria/README", "")), "no bin/talaria"),
        (honest(archive("bin/talaria", "#!/bin/sh\necho needs a newer libc >&2; exit 1")), "newer libc"),
        (honest(good("9.0.0")), "holds version 9.0.0"),
        (Server::with(|_| fail(200, "a page")), "lists no talaria-"),
        (Server::with(|_| fail(404, "gone")), "HTTP 404"),
    ] {
        install.world.configure(&settings(&server, ""));
        install.run(&["update"]).fails_with(&[cause]);
        assert!(install.is_untouched(), "{cause}");
    }
    for (config, cause) in
        [("", "config set updates.url"), ("updates: {url: 'ftp://127.0.0.1/x'}", "https://")]
    {
        install.world.configure(config);
        install.run(&["update"]).fails_with(&[cause]);
    }
    install.run(&["update", "--branch", "main"]).fails_with(&["not supported"]);

    let server = release("10.0.0");
    install.world.configure(&settings(&server, ""));
    install.world.write_home("talaria.db", "damaged ".repeat(100));
    install.run(&["update"]).fails_with(&["backup failed", "--no-backup"]);
    assert!(install.is_untouched());
}

#[test]
fn only_a_newer_release_is_taken_unless_forced() {
    let install = Install::new(World::new([]));
    for server in [release(OWN), release("0.1.0-rc.1")] {
        install.world.configure(&settings(&server, ""));
        has(install.run(&["update"]).ok(), &["up to date"]);
        assert!(install.is_untouched());
    }
    let server = release("0.0.9");
    install.world.configure(&settings(&server, ""));
    has(install.run(&["update", "--force"]).ok(), &["to 0.0.9"]);
}

#[test]
fn the_backup_before_an_update_follows_the_settings() {
    let server = release("10.0.0");
    for (setting, flags, has_skills) in [
        ("quick", &[][..], Some(false)),
        ("true", &[], Some(true)),
        ("false", &[], None),
        ("off", &["--backup"], Some(true)),
    ] {
        let install = Install::new(World::new([]));
        install.world.configure(&settings(&server, &format!("pre_update_backup: {setting}, backup_keep: 2")));
        let earlier = ["before-update-2001.zip", "before-update-2002.zip", "mine.zip"]
            .map(|name| format!("backups/{name}"));
        earlier.iter().for_each(|name| install.world.write_home(name, "x"));
        install.world.write_home("skills/a-skill", "");
        let ran = install.run(&[&["update"], flags].concat());

        let backup = ran.ok().lines().find_map(|line| line.strip_prefix("Backed up to "));
        let holds = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("skills/a-skill");
        assert_eq!(backup.map(holds), has_skills, "{setting}");
        assert_eq!(
            earlier.map(|name| install.world.home.join(name).exists()),
            [backup.is_none(), true, true]
        );
    }
}

#[test]
fn a_package_manager_keeps_what_it_installed() {
    let server = release("10.0.0");
    let record = "lib/python3.12/site-packages/talaria_agent-0.1.0.dist-info/INSTALLER";
    let by_cargo = "[v1]\n\"talaria 0.1.0 (git+file:///src/talaria#0a1b)\" = [\"talaria\"]\n";
    for (prefix, files, update, remove) in [
        (
            "x",
            &[(".crates.toml", by_cargo)][..],
            "install --locked --git file:///src/talaria talaria`",
            "cargo uninstall",
        ),
        ("x", &[(record, "pip\n")], "`pip install", "`pip uninstall"),
        ("x", &[(record, "uv")], "uv pip install", "uv pip uninstall"),
        ("x", &[(record, "uv"), ("uv-receipt.toml", "")], "uv tool install", "uv tool uninstall"),
        ("x", &[(record, "pip"), ("pipx_metadata.json", "")], "pipx install", "pipx uninstall"),
        ("Cellar/talaria/0.1.0", &[], "brew upgrade", "brew uninstall"),
        (
            "x",
            &[("share/talaria/managed-by", "an image\r\nbuild it again\r\ndrop it\r\n")],
            "it, build it again",
            "it, drop it",
        ),
    ] {
        let install = Install::below(World::new([]), prefix);
        install.world.configure(&settings(&server, ""));
        files.iter().for_each(|(name, text)| install.write(name, text));
        install.run(&["update", "--force"]).fails_with(&[update]);
        has(install.run(&["update", "--check"]).ok(), &["10.0.0", update]);
        has(install.run(&["uninstall", "--yes"]).ok(), &[remove]);
        assert!(install.is_untouched());
    }
    World::new([]).run(&["update"]).fails_with(&["a build from source"]);

    // Other programs of cargo and pip in the same prefix do not count.
    let install = Install::new(World::new([]));
    install.world.configure(&settings(&server, ""));
    install.write(".crates.toml", &by_cargo.replace("talaria", "talaria-tools"));
    install.write(&record.replace("talaria_agent", "other"), "pip");
    install.run(&["update"]).ok();
}
