//! `computer_use` on an Xvfb of the test's own, with real programs on it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use base64::Engine as _;
use image::RgbImage;
use serde_json::{Value, json};
use talaria_testkit::{Received, Response, Server, call, eventually, fail, say};

use crate::delivery::Running;
use crate::world::{World, has};

const ALLOWED: [&str; 4] = ["-z", "Do it", "--allow", "tool:computer_use"];

pub struct Xvfb {
    pub display: String,
    _server: Running,
}

impl Xvfb {
    pub fn start(size: &str) -> Self {
        let mut server = Command::new("Xvfb");
        server.args([
            "-displayfd",
            "1",
            "-nolisten",
            "tcp",
            "-noreset",
            "-screen",
            "0",
            &format!("{size}x24"),
        ]);
        let mut server =
            Running(server.stdout(Stdio::piped()).spawn().expect("scripts/counterparts installs Xvfb"));
        let number = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { display: format!(":{number}"), _server: server }
    }

    pub fn config(&self, more: &str) -> String {
        format!("computer_use: {{enabled: true, display: '{}', {more}}}\n", self.display)
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("PATH", std::env::var("PATH").unwrap());
        command.envs([("DISPLAY", self.display.as_str()), ("LANG", "C.UTF-8"), ("NO_AT_BRIDGE", "1")]);
        command.envs([("GSETTINGS_BACKEND", "memory"), ("DBUS_SESSION_BUS_ADDRESS", "disabled:")]);
        command
    }

    fn ask(&self, program: &str, args: &[&str]) -> String {
        String::from_utf8_lossy(&self.command(program, args).output().unwrap().stdout).into_owned()
    }

    /// Starts a program whose window has this title, and whose output goes to the workspace's file of that name.
    fn show(&self, world: &World, title: &str, program: &str, args: &[&str]) -> Running {
        let mut command = self.command(program, args);
        command.env("HOME", &world.workspace).stdout(File::create(world.workspace.join(title)).unwrap());
        let running = Running(command.spawn().unwrap());
        eventually("its window is shown", || self.ask("xwininfo", &["-name", title]).contains("IsViewable"));
        running
    }

    fn xev(&self, world: &World, title: &str, size: &str) -> Running {
        self.show(world, title, "xev", &["-name", title, "-geometry", &format!("{size}+0+0"), "-bw", "0"])
    }
}

fn unseen(mut arguments: Value) -> Response {
    arguments["capture_after"] = false.into();
    call("computer_use", arguments)
}

fn last_screenshot(request: &Received) -> Option<RgbImage> {
    let encoded = request.body.rsplit_once(";base64,")?.1.split('"').next()?;
    let bytes = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap();
    Some(image::load_from_memory(&bytes).unwrap().into_rgb8())
}

/// Places that are well inside an area of this colour, in reading order.
fn spots(screen: &RgbImage, colour: [u8; 3]) -> Vec<[u32; 2]> {
    let is_it = |x, y| screen.get_pixel_checked(x, y).is_some_and(|pixel| pixel.0 == colour);
    let corners = screen.enumerate_pixels().filter(|(x, y, pixel)| pixel.0 == colour && is_it(x + 4, y + 4));
    corners.map(|(x, y, _)| [x + 2, y + 2]).collect()
}

#[test]
fn the_agent_fills_in_and_saves_a_form_by_what_it_sees() {
    const NAME: &str = "陳美玲 Ada_O'Neil É!";
    // More different characters than a keyboard has unused keys.
    const ADDRESS: &str =
        "臺北市大安區羅斯福路四段一號，请于周五下午三点前送达前台并致电收件人确认签字 #42 😀";
    // The model knows the fields and buttons by their colours, and takes every coordinate from a screenshot.
    let plan = Mutex::new(Vec::new());
    let world = World::with(Server::with(move |request| {
        if request.method != "POST" {
            return fail(404, "no such route");
        }
        let mut plan = plan.lock().unwrap();
        if let Some(next) = plan.pop() {
            return next;
        }
        let Some(screen) = last_screenshot(request) else {
            return call("computer_use", json!({ "action": "capture" }));
        };
        let (fields, buttons) = (spots(&screen, [255, 255, 0]), spots(&screen, [0, 0, 255]));
        let (Some(first), Some(second), Some(save)) = (fields.first(), fields.last(), buttons.iter().max())
        else {
            return call("computer_use", json!({ "action": "wait" }));
        };
        *plan = vec![
            say("Saved."),
            call("computer_use", json!({ "action": "click", "coordinate": save })),
            unseen(json!({ "action": "type", "text": ADDRESS })),
            unseen(json!({ "action": "click", "coordinate": second })),
            unseen(json!({ "action": "type", "text": NAME })),
            unseen(json!({ "action": "key", "keys": "Ctrl+A" })),
            unseen(json!({ "action": "type", "text": "a slip" })),
        ];
        unseen(json!({ "action": "click", "coordinate": first }))
    }));
    let xvfb = Xvfb::start("1600x1000");
    world.configure(&xvfb.config("max_side: 960"));
    for toolkit in ["gtk-3.0", "gtk-4.0"] {
        world.write(
            &format!(".config/{toolkit}/gtk.css"),
            "entry {background: #ff0} button {background: #00f}",
        );
    }
    let mut form = xvfb.show(
        &world,
        "Shown",
        "zenity",
        &["--forms", "--title=Shown", "--add-entry=姓名", "--add-entry=地址"],
    );

    world.run(&ALLOWED).ok();
    let results = world.results();
    assert!(results.iter().all(|result| result["ok"] == true), "{results:#?}");
    eventually("the form is saved", || form.0.try_wait().unwrap().is_some());
    assert_eq!(world.read("Shown"), format!("{NAME}|{ADDRESS}\n"));
    assert_eq!(results[0], json!({ "ok": true, "width": 960, "height": 600 }));
    assert_eq!(last_screenshot(&world.model.last_request()).unwrap().dimensions(), (960, 600));
}

/// The presses and releases that `xev` has printed, each as its kind, place on the screen, state and key or button.
fn events(world: &World) -> Vec<String> {
    let pattern = r"(Button|Key)(Press|Release) event[^$]*?root:\((\d+,\d+)\),\s+state (\w+), (?:button (\d+)|keycode \d+ \(keysym \w+, (\w+))";
    let brief = |found: regex::Captures<'_>| {
        found.iter().skip(2).flatten().map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
    };
    regex::Regex::new(pattern).unwrap().captures_iter(&world.read("Shown")).map(brief).collect()
}

#[test]
fn every_gesture_lands_where_the_screenshot_says() {
    let deeds = [
        json!({ "action": "list_apps" }),
        json!({ "action": "focus_app", "app": "shown" }),
        json!({ "action": "right_click", "coordinate": [0, 0] }),
        json!({ "action": "double_click", "coordinate": [1279, 719], "modifiers": ["ctrl"] }),
        json!({ "action": "drag", "from_coordinate": [600, 400], "to_coordinate": [100.4, 50] }),
        json!({ "action": "scroll", "coordinate": [10, 20], "direction": "down", "amount": 2 }),
        json!({ "action": "key", "keys": "alt+Page_Down" }),
        json!({ "action": "key", "keys": "ctrl++" }),
    ];
    let world = World::new(deeds.map(unseen).into_iter().chain([say("Done.")]));
    let xvfb = Xvfb::start("3840x2160");
    world.configure(&xvfb.config(""));
    let _xev = xvfb.xev(&world, "Shown", "3840x2160");
    world.run(&ALLOWED).ok();
    let results = world.results();
    assert!(results.iter().all(|result| result["ok"] == true), "{results:#?}");
    assert_eq!(
        results[0]["apps"],
        json!([{ "app": "", "title": "Shown", "coordinate": [0, 0], "size": [1280, 720], "focused": true }])
    );
    let expected = "Press 1,1 0x0 3; Release 1,1 0x400 3; \
        Press 1,1 0x0 Control_L; Press 3838,2158 0x4 1; Release 3838,2158 0x104 1; \
        Press 3838,2158 0x4 1; Release 3838,2158 0x104 1; Release 3838,2158 0x4 Control_L; \
        Press 1801,1201 0x0 1; Release 301,151 0x100 1; \
        Press 31,61 0x0 5; Release 31,61 0x1000 5; Press 31,61 0x0 5; Release 31,61 0x1000 5; \
        Press 31,61 0x0 Alt_L; Press 31,61 0x8 Next; Release 31,61 0x8 Next; Release 31,61 0x8 Alt_L; \
        Press 31,61 0x0 Control_L; Press 31,61 0x4 Shift_L; Press 31,61 0x5 plus; \
        Release 31,61 0x5 plus; Release 31,61 0x5 Shift_L; Release 31,61 0x4 Control_L";
    eventually("xev has printed them", || events(&world).len() >= expected.split("; ").count());
    assert_eq!(events(&world).join("; "), expected);
}

#[test]
fn under_a_window_manager_text_reaches_the_named_program_however_late_it_reads() {
    let deeds = [
        json!({ "action": "focus_app", "app": "Other" }),
        json!({ "action": "focus_app", "app": "Shown" }),
        json!({ "action": "type", "text": "中ü" }),
        json!({ "action": "type", "text": "文中" }),
        json!({ "action": "list_apps" }),
    ];
    let world = World::new(deeds.map(unseen).into_iter().chain([say("Done.")]));
    let xvfb = Xvfb::start("320x200");
    world.configure(&xvfb.config(""));
    let mut manager = xvfb.command("openbox", &["--sm-disable", "--startup", "touch managed"]);
    manager.env("HOME", &world.workspace).current_dir(&world.workspace).stdout(Stdio::null());
    let _manager = Running(manager.spawn().expect("scripts/counterparts installs Openbox"));
    eventually("Openbox has started", || world.workspace.join("managed").exists());
    let (shown, _other) = (xvfb.xev(&world, "Shown", "99x99"), xvfb.xev(&world, "Other", "99x99"));
    let signal = |name: &str| {
        assert!(Command::new("kill").args([name, &shown.0.id().to_string()]).status().unwrap().success())
    };

    signal("-STOP");
    world.run(&ALLOWED).ok();
    signal("-CONT");
    let apps = &world.results()[4]["apps"];
    assert!(
        apps[0]["title"] == "Shown" && apps[0]["focused"] == true && apps[1]["focused"].is_null(),
        "{apps}"
    );
    eventually("xev has printed them", || events(&world).len() >= 8);
    let events = events(&world);
    let pressed = events.iter().filter_map(|event| event.strip_prefix("Press ")?.rsplit(' ').next());
    assert_eq!(Vec::from_iter(pressed), ["U4E2D", "udiaeresis", "U6587", "U4E2D"]);
}

#[test]
fn a_call_that_makes_no_sense_touches_nothing_and_says_why() {
    let cases = [
        (json!({ "action": "click" }), "needs `coordinate`"),
        (json!({ "action": "click", "coordinate": [-1, 5] }), "must be [x, y]"),
        (json!({ "action": "click", "coordinate": [320, 5], "modifiers": ["shift"] }), "which is 320×200"),
        (json!({ "action": "click", "coordinate": [5, 5], "app": "Mail" }), "focus_app first"),
        (json!({ "action": "focus_app", "app": "Mail" }), "list_apps shows them"),
        (json!({ "action": "key", "keys": "ctrl+banana" }), "no key `banana`"),
        (json!({ "action": "key", "keys": "" }), "no key"),
        (json!({ "action": "type", "text": "a\u{1b}" }), "cannot be typed"),
        (json!({ "action": "type", "text": "字".repeat(5001) }), "1 to 5000 characters"),
        (json!({ "action": "scroll", "direction": "up", "amount": 0 }), "from 1 to 50"),
        (json!({ "action": "wait", "seconds": 1e300 }), "from 0 to 30"),
    ];
    let last = unseen(json!({ "action": "middle_click", "coordinate": [5, 5] }));
    let world = World::new(cases.iter().map(|(deed, _)| unseen(deed.clone())).chain([last, say("Done.")]));
    let xvfb = Xvfb::start("320x200");
    world.configure(&xvfb.config(""));
    let _xev = xvfb.xev(&world, "Shown", "320x200");
    world.run(&ALLOWED).ok();
    let results = world.results();
    cases.iter().enumerate().for_each(|(at, (_, words))| has(&results[at]["error"], &[words]));
    eventually("xev has printed the last click", || events(&world).len() >= 2);
    assert_eq!(events(&world), ["Press 5,5 0x0 2", "Release 5,5 0x200 2"]);
}

#[test]
fn even_a_look_needs_a_yes_and_what_it_sees_is_outside_text() {
    let xvfb = Xvfb::start("320x200");
    let look = || call("computer_use", json!({ "action": "capture" }));
    let world = World::new([look(), say("Refused.")]);
    world.configure(&xvfb.config(""));
    world.run(&["-z", "Look", "--yolo"]).ok();
    has(&world.results()[0], &["outside the sandbox", "--allow", "tool:computer_use"]);
    assert!(last_screenshot(&world.model.last_request()).is_none());

    let elsewhere = crate::stand_in::StandIn::with(|_| fail(404, "nothing"));
    let fetch = call("web_extract", json!({ "urls": [elsewhere.origin] }));
    let world = World::new([look(), unseen(json!({ "action": "key", "keys": "a" })), fetch, say("Done.")]);
    world.configure(&(xvfb.config("") + "permissions: read-only\n"));
    world.run(&ALLOWED).ok();
    let results = world.results();
    assert_eq!(results[0]["width"], 320);
    has(&results[1], &["read-only"]);
    has(&results[2], &["after outside text from the screen"]);
}

#[test]
fn it_is_offered_only_when_switched_on_and_on_x11() {
    let (xvfb, on) = (Xvfb::start("1600x1200"), "computer_use: {enabled: true}");
    let display = ("DISPLAY", xvfb.display.as_str());
    for (config, variables, offered, words) in [
        ("", vec![display], false, "computer_use.enabled true"),
        (on, vec![], false, "DISPLAY is not set"),
        (on, vec![display, ("XDG_SESSION_TYPE", "wayland")], false, "Wayland session"),
        (on, vec![("DISPLAY", "nonsense")], true, "cannot open the display nonsense"),
        (on, vec![display], true, "1600×1200, shown to the model as 1238×929"),
    ] {
        let world = World::new([say("Hello.")]);
        world.configure(config);
        assert_eq!(
            world.run_with(&variables, &["tools", "--json"]).ok().contains("\"computer_use\""),
            offered
        );
        has(world.run_with(&variables, &["doctor"]).stdout, &[words]);
    }
    let world = World::of_config("computer_use: {max_side: 4000}");
    world.run(&["tools"]).fails_with(&["computer_use.max_side", "from 320 to 1568"]);
}
