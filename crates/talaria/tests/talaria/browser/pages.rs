//! What each tool does with a page.

use serde_json::json;
use talaria_testkit::{Response, call};

use super::*;
use crate::world::has;

const FORM: &str = r#"<h1>申请表</h1><p>Fill <b>this</b> in.</p><p hidden>Unseen</p>
<form action=/sent>
<label>Name <input name=name value=old></label> <label>Note <input name=note value=old></label>
<label>Secret <input name=secret type=password></label> <label>Day <input name=day type=date></label>
<label>City <select name=city><option>Oslo<option value=tpe>台北</select></label>
<label><input name=agree type=checkbox style="opacity:0;width:0;height:0">Agree</label>
<button disabled>Later</button><button>Send</button></form>
<div contenteditable aria-label=Story oninput="console.log('story', this.textContent)">Once</div>
<div style=cursor:pointer onclick="this.textContent = 'Pressed \ud800'; nothing()">Plain div</div>
<span id=host></span><script>
host.attachShadow({mode: 'closed'}).innerHTML = '<button onclick="this.textContent = `Found`">Shadowed</button>'
</script><table><tr><th>Item<th>Price<tr><td>Tea<td>3</table><img src=/cat.png alt="A cat"><a href=/far>Far</a>"#;

#[test]
fn a_form_is_read_filled_in_and_sent() {
    let site = site(|request| if request.path == "/" { FORM } else { "Thanks" }.to_owned());
    let browsing = Browsing::new("", PRIVATE);
    let moves = vec![
        open(&site.origin),
        fill("\"Name\"", "王 \"小\" 明</script>"),
        fill("\"Note\"", ""),
        fill("\"Secret\"", "hunter2"),
        fill("\"Day\"", "2031-02-03"),
        fill("\"City\"", "台北"),
        click("\"Agree\""),
        fill("\"Story\"", "Twice"),
        click("Plain div"),
        click("Shadowed"),
        tool("console", json!({ "clear": true })),
        tool("get_images", json!({})),
        tool("snapshot", json!({ "full": true })),
        click("\"Name\""),
        tool("press", json!({ "key": "End" })),
        tool("press", json!({ "key": "Shift+x" })),
        fill("\"Day\"", "tomorrow"),
        fill("\"Send\"", "words"),
        tool("press", json!({ "key": "Hyper+Q" })),
        click("\"Send\""),
        click("\"Send\""),
        tool("back", json!({})),
    ];
    let results = browsing.run(&format!("Fill in {}", site.origin), &[], moves);
    none_failed(&results[..16]);
    let first = &results[0];
    shows(
        first,
        &["- heading \"申请表\"\n- text: Fill this in.\n- textbox \"Name\" [ref=e1] value=\"old\"\n"],
    );
    shows(first, &["options: Oslo | 台北", "[disabled]", "- text: Tea | 3\n", "- image \"A cat\""]);
    assert!(!first.to_string().contains("Unseen") && !json!(results[..16]).to_string().contains("hunter2"));
    has(&results[1]["changed"], &["Name", "明</script>"]);
    shows(&results[9], &["Pressed", "button \"Found\"", "[checked]"]);
    has(&results[10]["console_messages"], &["story Twice"]);
    has(&results[10]["js_errors"], &["nothing is not defined"]);
    assert_eq!(results[11]["images"][0]["src"], format!("{}/cat.png", site.origin));
    shows(&results[12], &[&format!("] {}/far\n", site.origin)]);
    for (result, words) in results[16..].iter().zip(["2030-12-31", "takes no text", "not a key"]) {
        has(&result["error"], &[words]);
    }
    let sent = url::Url::parse(results[19]["url"].as_str().unwrap()).unwrap();
    let values: Vec<_> = sent.query_pairs().map(|(_, value)| value).collect();
    assert_eq!(values, ["王 \"小\" 明</script>X", "", "hunter2", "2031-02-03", "tpe", "on"]);
    has(&results[20]["error"], &["not on this page"]);
    shows(&results[21], &["申请表"]);
}

#[test]
fn a_reference_follows_its_control_through_redrawing_and_never_passes_to_another() {
    let page = r#"<button onclick="rows.shift(); draw()">Drop first</button>
        <button onclick="veil.hidden = false">Cover</button><ul id=list></ul>
        <div id=veil hidden style="position:fixed;inset:0" onclick="fetch('/veil')">Cookies?</div><script>
        const rows = ['Ann', 'Bob', 'Cat'];
        const draw = () => list.innerHTML = rows.map((row) => `<li>${row} <button onclick="fetch('/${row}')">Delete</button>`).join('');
        draw()</script>"#;
    let site = site(move |_| page.to_owned());
    let by_number = |reference: &str| tool("click", json!({ "ref": reference }));
    let moves = vec![
        open(&site.origin),
        click("Drop"),
        by_number("@e4"),
        by_number("e3"),
        click("Cover"),
        by_number("e5"),
    ];
    let results = Browsing::new("", PRIVATE).run(&format!("Tidy {}", site.origin), &[], moves);
    shows(&results[1], &["Bob\n- button \"Delete\" [ref=e4]"]);
    has(&results[3]["error"], &["no longer on the page"]);
    has(&results[5]["error"], &["covered", "Cookies?"]);
    assert_eq!(site.paths(), ["/", "/Bob"]);
}

#[test]
fn a_reference_outlives_a_counter_in_its_row_but_not_the_reuse_of_its_node() {
    let page = r#"<button onclick="spent.textContent++">Wait</button>
        <button onclick="[a.textContent, b.textContent] = [b.textContent, a.textContent]">Sort</button>
        <button onclick="order.textContent++">Next</button><ul>
        <li>Backup, for <b id=spent>9</b> s <button onclick="fetch('/cancelled')">Cancel</button>
        <li><b id=a>Ann</b> <input aria-label=Amount oninput="fetch('/first')">
        <li><b id=b>Bob</b> <input aria-label=Amount oninput="fetch('/second')">
        <li>Order <b id=order>17</b> <button onclick="fetch('/shipped')">Ship</button>
        <li>Order 30 <button>Ship</button></ul>"#;
    let site = site(move |_| page.to_owned());
    let by_number = |reference: &str| tool("click", json!({ "ref": reference }));
    let anns = tool("type", json!({ "ref": "e5", "text": "1" }));
    let moves = vec![
        open(&site.origin),
        click("Wait"),
        by_number("e4"),
        click("Sort"),
        anns,
        click("Next"),
        by_number("e7"),
    ];
    let results = Browsing::new("", PRIVATE).run(&format!("Tend {}", site.origin), &[], moves);
    has(&results[6]["error"], &["no longer on the page"]);
    assert_eq!(site.paths(), ["/", "/cancelled", "/second"]);
}

#[test]
fn a_banner_does_not_hide_a_long_page_and_a_long_value_can_be_read() {
    let page = format!(
        "<textarea aria-label=Draft>{}The end</textarea><button onclick=ask.showModal()>Ask</button>{}\
         <dialog id=ask><button>Sure</button></dialog><div role=dialog style=position:fixed;bottom:0>Cookies?</div>",
        "Words. ".repeat(60),
        format!("<p>{}</p>", "Text. ".repeat(20)).repeat(150)
    );
    let site = site(move |_| page.clone());
    let moves = vec![open(&site.origin), tool("snapshot", json!({ "full": true })), click("Ask")];
    let results = Browsing::new("", PRIVATE).run(&format!("Read {}", site.origin), &[], moves);
    shows(&results[0], &["textbox \"Draft\""]);
    assert!(!results[0].to_string().contains("The end"));
    shows(&results[1], &["The end"]);
    shows(&results[2], &["button \"Sure\""]);
}

#[test]
fn another_tabs_dialog_is_answered_before_a_page_is_opened() {
    let site = site(|_| "<button onclick=alert(1)>Alert</button>".to_owned());
    let beside = tool("navigate", json!({ "url": site.origin, "new_tab": true }));
    let moves = vec![open(&site.origin), click("Alert"), beside, open(&site.origin)];
    let results = Browsing::new("", PRIVATE).run(&format!("Use {}", site.origin), &[], moves);
    has(&results[2]["error"], &["browser_dialog"]);
    shows(&results[3], &["Alert"]);
}

#[test]
fn frames_dialogs_and_tabs() {
    let far = site(|_| {
        r#"<p style=height:40px></p><input aria-label=Card><button onclick="fetch('/paid?' + document.querySelector('input').value)">Pay</button>"#.to_owned()
    });
    // Another site, so that the frame has a process of its own.
    let far_site = far.origin.replace("127.0.0.1", "localhost");
    let embedded = format!("<iframe src={far_site} style='margin:30px;border:9px solid'></iframe>");
    let near = site(move |request| {
        match request.path.as_str() {
        "/" => r#"<button onclick="this.textContent = 'Hello ' + prompt('Who?', 'nobody')">Ask</button>
            <button onclick="confirm('Sure?') && fetch('/sure')">Risk</button><a href=/second target=_blank>Second</a>
            <p style=height:1500px></p><iframe src=/middle width=500 height=300 style=margin-left:200px></iframe>"#
            .to_owned(),
        "/middle" => format!("<button onclick=\"this.textContent = 'Inner done'\">Inner</button>{embedded}"),
        _ => "<h1>Another tab</h1>".to_owned(),
    }
    });
    let moves = vec![
        open(&near.origin),
        fill("Card", "4242"),
        click("Pay"),
        click("Inner"),
        click("Ask"),
        click("Risk"),
        tool("dialog", json!({ "action": "accept", "prompt_text": "小明" })),
        click("Risk"),
        tool("dialog", json!({ "action": "dismiss" })),
        click("Second"),
        tool("tabs", json!({})),
        tool("tabs", json!({ "action": "close" })),
        tool("navigate", json!({ "url": format!("{}/third", near.origin), "new_tab": true })),
        tool("tabs", json!({ "action": "switch", "tab": 1 })),
    ];
    let grant = format!("host:{}", far_site.trim_start_matches("http://"));
    let flags =
        ["--allow", &grant, "--allow", &format!("host:{}", near.origin.trim_start_matches("http://"))];
    let results = Browsing::new("", PRIVATE).run(&format!("Pay at {}", near.origin), &flags, moves);
    none_failed(&[&results[..5], &results[6..]].concat());
    shows(&results[0], &[&format!("  - frame {far_site}\n    - textbox \"Card\"")]);
    assert_eq!(far.paths(), ["/", "/paid?4242"]);
    shows(&results[3], &["Inner done"]);
    has(&results[4]["pending_dialogs"], &["prompt", "Who?", "nobody"]);
    has(&results[5]["error"], &["browser_dialog"]);
    shows(&results[6], &["Hello 小明"]);
    assert!(!near.paths().contains(&"/sure".to_owned()));
    shows(&results[9], &["Another tab"]);
    assert_eq!(results[10]["tabs"][1]["url"], format!("{}/second", near.origin));
    [11, 13].iter().for_each(|at| shows(&results[*at], &["Hello 小明"]));
    assert_eq!(results[12]["tab"], 3);
}

#[test]
fn files_go_up_and_come_down_within_the_bounds() {
    let site = StandIn::with(|request| match request.path.as_str() {
        "/file" => Response::new(200, "text/csv", vec![b"a,b".to_vec()])
            .header("content-disposition", "attachment; filename*=UTF-8''..%2F%E6%8A%A5%E8%A1%A8.csv"),
        _ => html(
            r#"<form method=post enctype=multipart/form-data><input type=file name=a aria-label=Plain multiple>
            <input type=file name=b id=b hidden><button type=button onclick=b.click()>Attach</button><button>Send</button>
            </form><a href=/file>Report</a><a download=made.txt href="data:text/plain,made here">Made</a>"#,
        ),
    });
    let browsing = Browsing::new("", PRIVATE);
    ["一.txt", "two.txt", "three.txt"]
        .iter()
        .for_each(|name| browsing.world.write(name, format!("in {name}")));
    browsing.world.write_home(".env", "KEY=sealed-away");
    let upload = |words, paths: Value| on(words, "upload", json!({ "paths": paths }));
    let moves = vec![
        open(&site.origin),
        upload("Plain", json!(["一.txt", "two.txt"])),
        upload("Attach", json!(["three.txt"])),
        click("Send"),
        click("Report"),
        tool("download", json!({})),
        open(format!("{}/file", site.origin)),
        tool("download", json!({})),
        click("Made"),
        tool("download", json!({ "path": "~/.bashrc" })),
        tool("download", json!({ "path": "out/mine.txt" })),
        upload("Plain", json!([browsing.world.home.join(".env")])),
        upload("Plain", json!(["missing.txt"])),
        upload("Plain", json!(["/proc/uptime"])),
    ];
    let grant = format!("host:{}", site.origin.trim_start_matches("http://"));
    let results = browsing.run(&format!("Use {}", site.origin), &["--allow", &grant], moves);
    none_failed(&results[..9]);
    let sent = site.seen().into_iter().find(|request| request.method == "POST").unwrap().body;
    has(sent, &["filename=\"一.txt\"", "in 一.txt", "in two.txt", "in three.txt"]);
    let saved = [5, 7].map(|at| std::path::PathBuf::from(results[at]["path"].as_str().unwrap()));
    assert!(saved[1].to_str().unwrap().ends_with("报表 (2).csv"));
    for path in saved {
        assert_eq!(path.parent().unwrap(), browsing.world.workspace.join("downloads"));
        assert_eq!(std::fs::read(path).unwrap(), b"a,b");
    }
    assert_eq!(browsing.world.read("out/mine.txt"), "made here");
    for (at, words) in [(9, "approval"), (11, "own secrets"), (12, "cannot upload"), (13, "kept private")] {
        has(&results[at]["error"], &[words]);
    }
}

#[test]
fn a_long_page_is_read_in_parts_scrolled_scripted_and_photographed() {
    // Seeded, and full of what costs extra in JSON.
    let mut chance = fastrand::Rng::with_seed(11);
    let mut noise =
        || (0..40).map(|_| chance.choice(['"', '\\', '汉', '😀', 'a', ' ']).unwrap()).collect::<String>();
    let page: String = (0..150)
        .map(|n| format!("<p style=height:50px>Line {n}. {}<button>B{n}</button>", noise()))
        .collect();
    let site = site(move |_| page.clone());
    let read_on = || -> Move {
        Box::new(|results| {
            call("browser_snapshot", json!({ "offset": results.last().unwrap()["next_offset"] }))
        })
    };
    let moves = vec![
        open(&site.origin),
        read_on(),
        tool("scroll", json!({ "direction": "down" })),
        tool(
            "console",
            json!({ "expression": "Promise.resolve({buttons: document.querySelectorAll('button').length})" }),
        ),
        tool("console", json!({ "expression": "'\"'.repeat(1e5)" })),
        tool("cdp", json!({ "method": "Page.getLayoutMetrics" })),
        tool("vision", json!({ "question": "What is there?", "annotate": true })),
        tool("console", json!({ "expression": "missing()" })),
        tool("snapshot", json!({ "offset": 9999 })),
    ];
    let browsing = Browsing::new("", &format!("{PRIVATE}tool_output: {{max_bytes: 4000}}\n"));
    let results = browsing.run(&format!("Read {}", site.origin), &["--allow", "tool:browser_c*"], moves);
    none_failed(&results[..7]);
    assert!(results.iter().all(|result| result.to_string().len() <= 4000));
    let both =
        format!("{}{}", results[0]["snapshot"].as_str().unwrap(), results[1]["snapshot"].as_str().unwrap());
    assert!((0..30).all(|n| both.matches(&format!("\"B{n}\"")).count() == 1), "{both}");
    assert!(results[2]["offset"].as_u64() > Some(10), "{}", results[2]);
    assert_eq!((&results[3]["result"], &results[4]["truncated"]), (&json!({ "buttons": 150 }), &json!(true)));
    assert_eq!(results[5]["result"]["cssLayoutViewport"]["pageY"], 640);
    has(browsing.world.model.last_request().body, &["data:image/png;base64,iVBOR"]);
    has(&results[7]["error"], &["missing is not defined"]);
    has(&results[8]["error"], &["past the end"]);
}
