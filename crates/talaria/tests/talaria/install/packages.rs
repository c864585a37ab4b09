//! What is shipped: man pages, and crates that hold all that they are built from.

use std::path::Path;
use std::process::Command;

use crate::world::{World, has};

#[test]
fn each_command_that_is_not_hidden_has_a_man_page() {
    let world = World::unconfigured();
    world.run(&["man", "man1"]).ok();
    has(world.read("man1/talaria.1"), &[".TH talaria 1", env!("CARGO_PKG_VERSION"), r"talaria\-backup(1)"]);
    has(world.read("man1/talaria-cron-create.1"), &["talaria cron create", r"\-\-deliver", "give consent"]);
    assert_eq!([world.read("man1/talaria-stdio.1"), world.read("man1/talaria-help.1")], ["", ""]);
    world.run(&["man", "man1/talaria.1"]).fails_with(&["cannot write in"]);
}

#[test]
fn each_file_that_a_crate_embeds_is_in_its_package() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    // Of `concat!`, the first part is a folder.
    let embeds =
        regex::Regex::new(r#"(include_(?:str|bytes)!\(\s*(?:concat!\()?|#\[folder = )"([^"]+)""#).unwrap();
    let mut checked = 0;
    for folder in
        crates.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|it| !it.ends_with("testkit"))
    {
        let folder = folder.canonicalize().unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        let listed = cargo
            .args(["package", "--list", "--allow-dirty", "--offline"])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(listed.status.success(), "{}", String::from_utf8_lossy(&listed.stderr));
        let packaged: Vec<_> =
            String::from_utf8(listed.stdout).unwrap().lines().map(|name| folder.join(name)).collect();
        assert!(packaged.contains(&folder.join("LICENSE")), "{} has no licence", folder.display());

        for source in packaged.iter().filter(|path| {
            path.starts_with(folder.join("src")) && path.extension().is_some_and(|it| it == "rs")
        }) {
            for found in embeds.captures_iter(&std::fs::read_to_string(source).unwrap()) {
                let base = if found[1].starts_with('#') { &folder } else { source.parent().unwrap() };
                let files = walkdir::WalkDir::new(base.join(&found[2]).canonicalize().unwrap()).into_iter();
                let files =
                    files.filter_entry(|entry| entry.file_name() != "__pycache__").map(Result::unwrap);
                for file in files.filter(|entry| entry.file_type().is_file()) {
                    assert!(
                        packaged.iter().any(|path| path == file.path()),
                        "{} is not packaged",
                        file.path().display()
                    );
                    checked += 1;
                }
            }
        }
    }
    assert!(checked > 100);
}
