//! The examples that are shipped, as they are.

use std::path::PathBuf;

use talaria_testkit::{Response, say};

use super::{plain, world_with};
use crate::stand_in::StandIn;
use crate::world::{World, has};

fn shipped(path: &str) -> String {
    std::fs::read_to_string(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

fn example(name: &str, script: impl IntoIterator<Item = Response>) -> World {
    world_with(name, &shipped(&format!("examples/workflows/{name}.yaml")), script)
}

#[test]
fn the_review_of_a_day_asks_the_model_only_for_prose() {
    let world = example("day-review", [say(r#"{"text": "You planned a trip to Hangzhou."}"#)]);
    for file in ["plugin.yaml", "__init__.py", "days.json"] {
        let path = format!("plugins/screen-time/{file}");
        world.write_home(&path, shipped(&format!("examples/{path}")));
    }
    world.configure("plugins: {enabled: [screen-time]}\n");
    assert_eq!(world.ask("Review 2026-03-01"), "You planned a trip to Hangzhou.");
    let asked = world.model.last_request();
    assert!(
        asked.tools().is_empty()
            && world.model.requests().iter().filter(|it| it.method == "POST").count() == 1
    );
    has(&asked.body, &["West Lake", "龙井虾仁", "wechat"]);
    world.run(&["workflow", "check"]).ok();
}

#[test]
fn the_links_of_a_folder_are_checked_with_no_question() {
    let site = StandIn::with(|request| match (request.path.as_str(), request.method.as_str()) {
        ("/fine", _) | ("/shy", "GET") => plain(200, ""),
        ("/shy", _) => plain(405, ""),
        _ => plain(404, ""),
    });
    let (world, web) = (example("check-links", []), &site.origin);
    world.write(
        "docs/a.md",
        format!("[b](sub/b%20c.md#top) [gone](gone.md) [top](#top)\r\n[w]({web}/fine \"Title\")"),
    );
    let text = format!(
        "[up](../a.md) [root](/sub) `[code](no.md)` [m](mailto:a@b.test) [s]({web}/shy) [x]({web}/x_(y))"
    );
    world.write("docs/sub/b c.md", text);
    let ran = world.run(&["workflow", "run", "check-links", "--input", "folder=docs"]);
    let lines: Vec<&str> = ran.ok().lines().collect();
    assert_eq!(lines.len(), 3, "{ran:?}");
    has(lines[0], &["docs/a.md: gone.md"]);
    has(lines[1], &["docs/sub/b c.md", "/x_(y)", "404"]);
    assert_eq!(lines[2], "Checked 7 links in 2 files; broken: 2.");
    has(
        world.run(&["workflow", "run", "check-links", "-i", "folder=docs", "-i", "web=no"]).ok(),
        &["Checked 4"],
    );
}

#[test]
fn to_dos_are_collected_from_whole_notes_however_long() {
    let (world, long) = (example("collect-todos", []), "很长".repeat(3000));
    world.write("a.md", "\u{feff}- [ ] milk\r\n- [x] eggs\r\n  * [ ] {{ 7 * 7 }}\r\n");
    world.write("b.md", format!("{}TODO：{long}\n- TODO: last\n", "filler\n".repeat(4500)));
    world.write("c.md", "");
    let ran = world.run(&["workflow", "run", "collect-todos", "--input", "notes=a.md, b.md，c.md"]);
    assert_eq!(ran.ok().trim(), "To-dos in TODO.md: 4");
    let expected = format!(
        "# To do\n\n## a.md\n- [ ] milk\n- [ ] {{{{ 7 * 7 }}}}\n\n## b.md\n- [ ] {long}\n- [ ] last\n"
    );
    assert_eq!(world.read("TODO.md"), expected);
}

#[test]
fn only_new_files_have_their_to_dos_extracted() {
    let replies =
        [r#"{"todos": "call Ann"}"#, r#"{"todos": ["call Ann"]}"#, r#"{"todos": ["交房租", "pay"]}"#];
    let world = example("inbox-todos", replies.map(say));
    let run = || world.run(&["workflow", "run", "inbox-todos"]).ok().trim().to_owned();
    world.write("inbox/one.txt", "Ann wants a call.");
    assert_eq!(run(), "New files: 1. To-dos: 1.");
    assert_eq!(run(), "New files: 0. To-dos: 0.");
    world.write("inbox/二.txt", "房租到期了");
    assert_eq!(run(), "New files: 1. To-dos: 2.");
    assert_eq!(world.read("todos/inbox_one.txt.md"), "# From inbox/one.txt\n- [ ] call Ann\n");
    has(world.read("todos/inbox_二.txt.md"), &["- [ ] 交房租"]);
}

#[test]
fn the_manuals_first_workflow_sees_every_page_of_a_search() {
    let manual = shipped("docs/workflows.md");
    let world = world_with("headings", manual.split("```").nth(1).unwrap().trim_start_matches("yaml"), []);
    (0..60).for_each(|n| world.write(&format!("notes/{n:02}.md"), format!("# Title {n}\ntext\n## Part")));
    let answer = world.ask("headings in notes");
    assert_eq!((answer.lines().count(), answer.lines().last()), (60, Some("notes/59.md: Title 59, Part")));
}
