//! Finding and reading skills.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use talaria_knowledge::skills::{Catalogue, Skill, Source, State, frontmatter, lint};
use talaria_protocol::{Change, Knowledge};

use super::{Desk, has, text, validate, write};

#[test]
fn k30_quirks_load_whole_and_a_ruin_is_reported_by_its_path() {
    let desk = Desk::new();
    desk.add("trips", "Trip help: trains and ferries", "");
    desk.write(
        "notes/SKILL.md",
        format!("\u{feff}{}", text("notes", "Keep notes, 記筆記", "").replace('\n', "\r\n")),
    );
    desk.write("ruin/SKILL.md", "---\nname: [ruin\n}{ ::\n---\nText.\n");

    has(desk.prompt(), &["- trips: Trip help: trains and ferries\n", "- notes: Keep notes, 記筆記\n"]);
    let warnings = desk.skills.brief(desk.audience(), false).warnings;
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    has(&warnings[0], &[&desk.home.join("skills/ruin/SKILL.md").to_string_lossy(), "YAML"]);
    has(desk.prepare("skill_view", json!({ "name": "ruin" })).err().unwrap(), &["ruin/SKILL.md", "YAML"]);
}

#[test]
fn frontmatter_is_read_as_people_write_it() {
    let check = |yaml: &str, expected: &str| {
        let skill = Skill::parse(&format!("\n---  \n{yaml}\n---\nText."), "x").unwrap();
        assert_eq!((skill.name.as_str(), skill.description.as_str()), ("x", expected), "{yaml}");
    };
    check("description: >\n  One\n  two: three", "One two: three");
    check("description: One: two\n  three: four\nname: x", "One: two three: four");
    check("description: [Beta] does: things", "[Beta] does: things");
    check("description: \"Quoted\" start", "\"Quoted\" start");
    check("description: 'It's quoted'", "It's quoted");
    check("description: `code` first", "`code` first");
    check("description: @home", "@home");
    check("name：x\ndescription：整理發票：每月", "整理發票：每月");
    check("name: x\ndescription： 整理發票", "整理發票");
    check("description: a: b\nmetadata:\n\thermes:\n\t\ttags: [a]", "a: b");
    check("description: ok\nmetadata:\n  note: one: two", "ok");
    check("Name: x\nDescription: Bills", "Bills");
    check("version: 1", "Text.");

    let refused = |content: &str, cause: &str| has(Skill::parse(content, "x").unwrap_err(), &[cause]);
    refused("---\nname: x\nText", "never closed");
    refused("```markdown\n---\nname: x\n---\nText\n```", "code fence");
    refused("---\nname: ../x\n---\nText", "no slash");
    refused("---\n- a\n---\nText", "name: NAME");
    refused("", "no `description`");
    refused(&format!("---\na: {}\n---\nText", "[".repeat(20_000)), "YAML");
}

#[test]
fn no_text_makes_the_parser_panic() {
    let pieces = [
        "---",
        "\n",
        "\r\n",
        "name",
        "description",
        ":",
        "：",
        " ",
        "\t",
        "- ",
        "[",
        "]",
        "{",
        "\"",
        "'",
        "&a",
        "*a",
        "|",
        "票",
        "\u{feff}",
        "#",
    ];
    let mut random = fastrand::Rng::with_seed(30);
    let mut read = 0;
    for _ in 0..2_000 {
        let yaml: String = (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if let Ok((_, body)) = frontmatter::parse(&format!("---\n{yaml}\n---\nThe end")) {
            assert!(body.ends_with("The end"), "{yaml:?}");
            read += 1;
        }
    }
    assert!(read > 50, "{read}");
}

#[tokio::test]
async fn every_skill_of_hermes_loads() {
    let mut desk = Desk::new();
    let root = talaria_testkit::counterpart("hermes-skills-0.19.0");
    desk.configure(json!({ "external_dirs": [root] }));
    let catalogue = desk.skills.catalogue();
    assert_eq!(catalogue.problems, []);

    let walk = walkdir::WalkDir::new(&root).into_iter().flatten();
    let files: Vec<_> = walk.filter(|entry| entry.file_name() == "SKILL.md").collect();
    assert_eq!(files.len(), 177);
    for file in files {
        let skill = catalogue.skills().find(|skill| skill.folder.as_deref() == file.path().parent());
        let skill = skill.unwrap_or_else(|| panic!("{file:?} was not found"));
        assert!(skill.frontmatter.text("description").is_some() && !skill.frontmatter.mended, "{file:?}");
        match desk.call("skill_view", json!({ "name": skill.name })).await {
            Ok(output) => has(output.content["content"].as_str().unwrap(), &["description:"]),
            Err(cause) => has(cause, &["is only for"]),
        }
    }
}

#[test]
fn the_bundled_skills_meet_the_standard_and_cost_no_write() {
    let desk = Desk::new();
    has(desk.prompt(), &["- debugging: ", "- writing-skills: "]);
    assert!(!desk.home.exists());
    let schema = talaria_knowledge::skills::tools(&desk.skills, None)[0].spec().schema.clone();
    let share = desk.prompt().len() + schema.description.len() + schema.parameters.to_string().len();
    assert!(share < 1_200, "{share}");
    assert!(desk.skills.brief(desk.audience(), true).sections.is_empty());

    let files = Catalogue::of_folder(concat!(env!("CARGO_MANIFEST_DIR"), "/src/skills/bundled").as_ref());
    assert_eq!(files.skills().count(), desk.skills.catalogue().skills().count());
    files.skills().for_each(|skill| assert_eq!(lint::findings(skill), [""; 0], "{}", skill.name));
    validate(&files.skills().filter_map(|skill| skill.folder.clone()).collect::<Vec<_>>());

    write(&desk.home.join(".no-bundled-skills"), "");
    assert_eq!(desk.prompt(), "");
}

#[test]
fn the_home_wins_a_name_and_litter_and_circles_are_passed_over() {
    let mut desk = Desk::new();
    let external = desk.home.with_file_name("shared");
    for name in ["both", "theirs"] {
        write(&external.join(name).join("SKILL.md"), text(name, "External", ""));
    }
    desk.add("both", "Own", "");
    desk.add("debugging", "Mine", "");
    desk.write("money/tax/vat/SKILL.md", text("VAT Return", "Tax", ""));
    desk.write("twin/SKILL.md", text("both", "Again", ""));
    desk.write(".archive/old/SKILL.md", text("old", "Old", ""));
    desk.write("latin/SKILL.md", b"---\nname: latin\ndescription: caf\xe9\n---\n");
    symlink(desk.home.join("skills"), desk.home.join("skills/money/circle")).unwrap();
    desk.configure(json!({ "external_dirs": [external, desk.home.join("absent")] }));

    let catalogue = desk.skills.catalogue();
    let seen = |name| catalogue.find(name).map(|skill| (skill.description.as_str(), skill.source));
    assert_eq!(seen("both"), Some(("Own", Source::Home)));
    assert_eq!(seen("Debugging"), Some(("Mine", Source::Home)));
    assert_eq!(seen("theirs"), Some(("External", Source::External)));
    assert_eq!(seen("old"), None);
    for spelling in ["vat_return", "vat", "money/tax/vat"] {
        assert_eq!(catalogue.find(spelling).unwrap().category, "money/tax");
    }
    let problems = desk.skills.problems(&catalogue, 9);
    assert_eq!(problems.len(), 3, "{problems:?}");
    has(problems.concat(), &["twin/SKILL.md", "rename one", "latin/SKILL.md", "UTF-8", "absent"]);

    desk.add("both", "New", "");
    assert_eq!(desk.skills.catalogue().find("both").unwrap().description, "New");
}

#[tokio::test]
async fn a_view_fills_in_variables_and_says_what_is_missing() {
    let mut desk = Desk::new();
    let more = "required_environment_variables:\n  - name: MAPS_KEY\n  - {name: EXTRA, optional: true}\n\
                prerequisites: {commands: [no-such-program]}\n\
                metadata: {hermes: {config: [{key: maps.city, default: Oslo}, {key: maps.unit, default: km}, {key: maps.home}]}}\n";
    desk.write(
        "maps/SKILL.md",
        text("maps", "Maps", more) + "${HERMES_SKILL_DIR}/x ${HERMES_SESSION_ID} !`date` ${HOME}",
    );
    desk.write("maps/references/a.md", "甲");
    desk.configure(json!({ "config": { "maps": { "city": "台北" } }, "inline_shell": true }));

    let output = desk.call("skill_view", json!({ "name": "Maps", "file_path": "" })).await.unwrap();
    assert_eq!(output.changes, [Change::Loaded { skill: "maps".to_owned() }]);
    has(
        &output.content["content"],
        &[&format!("{}/skills/maps/x s1 !`date` ${{HOME}}", desk.home.display())],
    );
    assert_eq!(output.content["readiness_status"], "setup_needed");
    assert_eq!(output.content["linked_files"], json!(["references/a.md"]));
    let notes = output.content["notes"].to_string();
    has(
        &notes,
        &[
            "MAPS_KEY",
            "skill:maps",
            "no-such-program",
            "台北",
            "km",
            "skills.config.maps.home",
            "Run those first",
        ],
    );
    assert!(!notes.contains("EXTRA"));

    desk.configure(json!({ "template_vars": false }));
    let plain = desk.view("maps").await;
    has(&plain["content"], &["${HERMES_SKILL_DIR}/x"]);
    assert!(!plain.to_string().contains("Run those first"));
}

#[tokio::test]
async fn a_view_cannot_leave_the_skill() {
    let desk = Desk::new();
    desk.add("maps", "Maps", "");
    desk.write("maps/references/a.md", "甲");
    write(&desk.home.join(".env"), "KEY=hidden");
    symlink(desk.home.join(".env"), desk.home.join("skills/maps/references/link.md")).unwrap();
    symlink(&desk.home, desk.home.join("skills/maps/assets")).unwrap();
    let view = async |file: &str| desk.call("skill_view", json!({ "name": "maps", "file_path": file })).await;

    let file = view("./references\\a.md").await.unwrap();
    assert_eq!((&file.content["content"], file.changes.len()), (&json!("甲"), 0));
    for file in ["../../.env", &desk.home.join(".env").to_string_lossy(), "references/link.md", "assets/.env"]
    {
        has(view(file).await.unwrap_err(), &["folder"]);
    }
    has(view("references/b.md").await.unwrap_err(), &["references/a.md"]);

    std::fs::create_dir(desk.home.join("skills/keys")).unwrap();
    symlink(desk.home.join(".env"), desk.home.join("skills/keys/SKILL.md")).unwrap();
    assert!(!desk.prompt().contains("hidden"));
}

#[tokio::test]
async fn a_long_skill_comes_in_pages_within_the_limit() {
    let mut desk = Desk::new();
    let whole = text("long", "Long", "") + &"一行\"字\"\n".repeat(900);
    desk.write("long/SKILL.md", &whole);
    desk.cx.output_limit = 2_000;
    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let page =
            desk.call("skill_view", json!({ "name": "long", "offset": offset })).await.unwrap().content;
        assert!(page.to_string().len() <= 2_000);
        read += page["content"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert_eq!(read, whole);
}

#[test]
fn counts_from_many_writers_add_up_and_unknown_fields_stay() {
    let desk = Desk::new();
    let record = json!({ "use_count": 2, "state": "stale", "pinned": true, "colour": "red", "created_at": "2026-01-02T03:04:05.5+00:00" });
    desk.write(".usage.json", json!({ "maps": record, "odd": 7 }).to_string());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| desk.skills.usage().used("maps").unwrap()));
        }
    });
    let read = desk.skills.usage().of("maps").unwrap();
    assert_eq!((read.use_count, read.state, read.pinned), (42, State::Active, true));
    let file: Value = serde_json::from_str(&desk.read(".usage.json")).unwrap();
    assert_eq!(
        [&file["maps"]["colour"], &file["maps"]["created_at"], &file["odd"]],
        [&record["colour"], &record["created_at"], &json!(7)]
    );

    desk.write(".usage.json", "{ half");
    has(desk.skills.usage().used("maps").unwrap_err(), &[".usage.json", "mend it"]);
    assert_eq!(desk.read(".usage.json"), "{ half");
}

#[test]
fn lint_names_what_a_description_lacks() {
    let lacks = |description| lint::of_description(description).concat();
    has(lacks("Invoice helper"), &["trigger", "boundary", "inputs", "output"]);
    assert_eq!(lacks("當使用者要開發票時使用，不適用於報價。輸入工時表，輸出 PDF。"), "");
    assert_eq!(lint::of_description("Use when billing. Takes hours; produces a PDF.").len(), 1);
}
