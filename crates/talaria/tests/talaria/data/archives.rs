//! Archives that `talaria backup` did not write.

use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;

use super::{back_up, database, files, sessions, world};
use crate::world::World;

/// A content that begins with `->` makes a link.
fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut zip, options) = (zip::ZipWriter::new(Cursor::new(Vec::new())), SimpleFileOptions::default());
    for (name, content) in entries {
        match content.strip_prefix(b"->") {
            Some(target) => zip.add_symlink(name, String::from_utf8_lossy(target), options).unwrap(),
            None => zip.start_file(name, options).map(|()| zip.write_all(content).unwrap()).unwrap(),
        }
    }
    zip.finish().unwrap().into_inner()
}

fn backup_of(format: u32, profile: &str, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let manifest = json!({
        "format": format, "version": "0.1.0", "made_at": "2026-01-01T00:00:00Z", "extent": "full", "profiles": [profile],
    });
    zip(&[&[("talaria-backup.json", manifest.to_string().as_bytes()), ("SOUL.md", b"theirs")], entries]
        .concat())
}

#[test]
fn what_reaches_outside_or_cannot_be_used_changes_nothing() {
    let (world, newer) = (world(), world());
    world.ask("mine");
    newer.ask("from the future");
    database(&newer.home).execute_batch("PRAGMA user_version = 99").unwrap();
    let absolute = world.workspace.join("planted").display().to_string();
    let to_workspace = format!("->{}", world.workspace.display());
    let with = |entries: &[(&str, &[u8])]| backup_of(1, "default", entries);

    for (archive, cause) in [
        (with(&[("../work/planted", b"x")]), "leads out"),
        (with(&[("skills/../../work/planted", b"x")]), "leads out"),
        (with(&[(&absolute, b"x")]), "leads out"),
        (with(&[("skills", to_workspace.as_bytes()), ("skills/planted", b"x")]), "leads out"),
        (with(&[("skills/up", b"->../../work")]), "leads out"),
        (with(&[("here", b"->."), ("up", b"->here/..")]), "leads out"),
        (with(&[("here", b"->."), ("here/up", b"->../work")]), "cannot unpack `here`"),
        (backup_of(1, "../../work", &[]), "cannot name a profile"),
        (backup_of(2, "default", &[]), "newer Talaria"),
        (std::fs::read(back_up(&newer, &[])).unwrap(), "newer Talaria"),
        (with(&[("talaria.db", &[7; 5000])]), "not a database"),
        (zip(&[("photo.jpg", b"x")]), "talaria backup"),
        (zip(&[("state.db", b"x")]), "talaria import"),
        (zip(&[("talaria-backup.json", b"[")]), "damaged"),
        (with(&[])[..200].to_vec(), "not a whole zip"),
        (Vec::new(), "not a whole zip"),
    ] {
        world.write("it.zip", archive);
        let before = files(world.home.parent().unwrap());
        world.run(&["restore", "-y", "it.zip"]).fails_with(&[cause]);
        assert!(files(world.home.parent().unwrap()) == before, "{cause}");
    }
    world.run(&["restore", "-y", "absent.zip"]).fails_with(&["no file absent.zip"]);
    assert_eq!(sessions(&world, "default"), ["mine"]);
}

#[test]
fn an_archive_cannot_replace_earlier_backups_or_write_through_a_link_of_the_home() {
    let world = world();
    world.write_home("backups/earlier.zip", "mine");
    world.write_home("skills/README", "");
    std::os::unix::fs::symlink(&world.workspace, world.home.join("skills/linked")).unwrap();
    let entries: [(&str, &[u8]); 3] = [
        ("backups/earlier.zip", b"theirs"),
        ("skills/linked/planted", b"theirs"),
        ("profiles/other/.env", b"x"),
    ];
    world.write("it.zip", backup_of(1, "default", &entries));
    world.run(&["restore", "-y", "it.zip"]).ok();

    assert_eq!(
        [world.read_home("backups/earlier.zip"), world.read_home("skills/linked/planted")],
        ["mine", "theirs"]
    );
    assert!(!world.workspace.join("planted").exists() && !world.home.join("profiles").exists());
}

#[test]
fn a_backup_with_a_changed_byte_is_restored_rightly_or_not_at_all() {
    let (source, mut random) = (world(), fastrand::Rng::with_seed(15));
    let soul: String = (0..600).map(|_| random.alphanumeric()).collect();
    source.write_home("SOUL.md", &soul);
    let whole = std::fs::read(back_up(&source, &[])).unwrap();
    let mut refusals = 0;
    for _ in 0..30 {
        let (world, mut bytes) = (World::unconfigured(), whole.clone());
        bytes[random.usize(..whole.len())] ^= random.u8(1..);
        world.write("it.zip", bytes);
        std::fs::create_dir(&world.home).unwrap();
        let ran = world.run(&["restore", "it.zip"]);
        let restored = files(&world.home);
        if ran.code == Some(0) {
            assert!(restored.values().any(|content| content == soul.as_bytes()), "{ran:?}");
        } else {
            assert!(ran.code == Some(1) && restored.is_empty(), "{ran:?}");
            refusals += 1;
        }
    }
    assert!(refusals > 10);
}
