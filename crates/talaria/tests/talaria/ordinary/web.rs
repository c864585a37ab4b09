//! Searching, reading and using sites.

use serde_json::json;
use talaria_testkit::{call, say};

use super::{all_went_well, pages, sh, write};
use crate::stand_in::StandIn;
use crate::world::World;

#[test]
fn search_the_web_twice_and_read_what_was_found() {
    let site = pages();
    let found = format!("{}/found", site.origin);
    let answer = json!({ "results": [{ "title": "茶", "url": found }] });
    let engine = StandIn::with(move |_| crate::stand_in::ok(answer.clone()));
    let search = |query| call("web_search", json!({ "query": query }));
    let read = call("web_extract", json!({ "urls": [found] }));
    let world = World::new([search("茶"), search("site:tea.test 乌龙茶"), read, say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    world.write_home(".env", format!("SEARXNG_URL={}\n", engine.origin));
    all_went_well(&world, "查一下乌龙茶", "页面 /found");
}

#[test]
fn fill_in_a_form_on_the_site_that_was_named() {
    let site =
        StandIn::with(|request| crate::browser::html(format!("{}<form><input name=q></form>", request.path)));
    let world = World::new([
        call("tool_search", json!({ "query": "browser" })),
        call("browser_navigate", json!({ "url": site.origin })),
        call("browser_type", json!({ "ref": "e1", "text": "tea" })),
        call("browser_press", json!({ "key": "Enter" })),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, &format!("Look for something to drink on {}", site.origin), "/?q=tea");
}

#[test]
fn read_pages_follow_a_link_and_save_a_summary() {
    let site = pages();
    let read = |path: &str| call("web_extract", json!({ "urls": [format!("{}{path}", site.origin)] }));
    let world = World::new([read("/start"), read("/next"), write("摘要.md", "两页"), say("Done.")]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, &format!("总结{}/start的内容", site.origin), "摘要.md");
    assert_eq!(site.paths(), ["/start", "/next"]);
}

#[test]
fn download_a_file_and_work_on_it() {
    let site = pages();
    let world = World::new([
        sh(&format!("curl -sSo page.html {}/data", site.origin)),
        sh("grep -o '页面 [/a-z]*' page.html | tee found"),
        say("Done."),
    ]);
    world.configure("security: {allow_private_urls: true}\n");
    all_went_well(&world, "Get the data", "页面 /data");
}
