//! What a session is told of skills, unasked and on request.

use serde_json::json;
use talaria_protocol::{Invoked, Knowledge, Lesson, Trust};

use super::{Desk, has, write};

fn names(lessons: &[Lesson]) -> Vec<&str> {
    lessons.iter().map(|lesson| lesson.skill.as_str()).collect()
}

fn slash(desk: &Desk, name: &str, argument: &str) -> Result<String, String> {
    desk.skills.command(desk.audience(), name, argument).unwrap().map(|invoked| match invoked {
        Invoked::Call(call) => panic!("a skill made the call {call:?}"),
        Invoked::Report(report) => report,
        Invoked::Lessons(lessons) => lessons.into_iter().map(|lesson| lesson.text).collect(),
    })
}

#[tokio::test]
async fn a_thousand_skills_stay_within_the_budget_and_are_found() {
    let desk = Desk::new();
    let deeds = [
        "convert",
        "audit",
        "summarise",
        "schedule",
        "translate",
        "back up",
        "plot",
        "clean",
        "merge",
        "sign",
    ];
    let things = [
        "photos",
        "ledgers",
        "emails",
        "contracts",
        "logs",
        "podcasts",
        "recipes",
        "slides",
        "tickets",
        "maps",
    ];
    for at in 0..998 {
        let (deed, thing) = (deeds[at % 10], things[at / 10 % 10]);
        desk.add(
            &format!("task-{at}"),
            &format!("Use when asked to {deed} {thing} for team{}. 處理日常工作。", at / 100),
            "",
        );
    }
    desk.add("zebra-ferry", "Book ferry crossings between islands", "");
    desk.add("zz-tax", "申報營業稅，核對統一發票", "");

    let prompt = desk.prompt();
    assert!(prompt.len() <= 4_001, "{}", prompt.len());
    has(&prompt, &["more are not listed", "skills_list"]);
    assert!(!prompt.contains("zebra-ferry") && !prompt.contains("zz-tax"));

    let recall = async |message| desk.skills.recall(desk.audience(), message).await.unwrap();
    has(recall("Could you look at ferries for Friday?").await.unwrap(), &["- zebra-ferry: "]);
    has(recall("幫我核對這個月的發票").await.unwrap(), &["- zz-tax: "]);
    let several = recall("please translate these contracts for team7").await.unwrap();
    assert!(several.lines().count() <= 4);
    has(several.lines().nth(1).unwrap(), &["task-734"]);
    for idle in ["hello, how are you?", "謝謝", ""] {
        assert_eq!(recall(idle).await, None);
    }

    let list = async |arguments| desk.call("skills_list", arguments).await.unwrap().content;
    for (query, expected) in [
        ("统一发票", "zz-tax"),
        ("税", "zz-tax"),
        ("稅", "zz-tax"),
        ("ISLAND ferry", "zebra-ferry"),
        ("plotting maps team3", "task-396"),
    ] {
        assert_eq!(list(json!({ "query": query })).await["skills"][0]["name"], expected, "{query}");
    }
    let all = list(json!({})).await;
    assert_eq!(all["count"], 1_008);
    assert!(all.to_string().len() < 16_000);

    desk.view("zz-tax").await;
    has(desk.prompt(), &["- zz-tax: "]);
}

#[tokio::test]
async fn conditions_hide_a_skill_and_the_config_withholds_it() {
    let mut desk = Desk::new();
    desk.add("with-files", "A", "metadata: {hermes: {requires_toolsets: [file]}}\n");
    desk.add("with-web", "A", "metadata: {hermes: {requires_tools: [web_extract]}}\n");
    desk.add("no-files", "A", "metadata: {hermes: {fallback_for_toolsets: file}}\n");
    desk.add("no-web", "A", "metadata: {hermes: {fallback_for_tools: [web_extract]}}\n");
    desk.add("windows", "A", "platforms: [Windows]\n");
    desk.add("off", "A", "");
    desk.add("not-in-chats", "A", "");
    desk.configure(json!({ "disabled": ["OFF"], "platform_disabled": { "telegram": ["not_in_chats"] } }));
    let listed =
        |desk: &Desk| desk.prompt().lines().filter_map(|line| line.strip_suffix(": A")).collect::<String>();

    assert_eq!(listed(&desk), "- no-web- not-in-chats- with-files");
    has(&desk.view("with-web").await["content"], &["Steps of with-web"]);
    has(slash(&desk, "off", "").unwrap_err(), &["skills.disabled"]);
    has(slash(&desk, "windows", "").unwrap_err(), &["only for Windows"]);
    assert!(!desk.skills.commands(desk.audience()).iter().any(|command| command.name == "off"));

    desk.asker(|asker| asker.audience.door = "telegram".to_owned());
    assert_eq!(listed(&desk), "- no-web- with-files");
    has(
        desk.prepare("skill_view", json!({ "name": "not-in-chats" })).err().unwrap(),
        &["platform_disabled.telegram"],
    );
    desk.asker(|asker| asker.audience.offered = [].into());
    assert_eq!(desk.prompt(), "");
}

#[test]
fn bundles_and_skills_load_by_slash_and_by_role() {
    let mut desk = Desk::new();
    desk.add("Trip_Plan", "Plan <trips>", "");
    desk.add("travel", "Loses to the bundle", "");
    desk.add("visas", "Visas", "");
    write(
        &desk.home.join("skill-bundles/travel.yaml"),
        "\u{feff}skills: [trip-plan, visas]\r\ninstruction: Be thrifty: always\r\n",
    );
    write(&desk.home.join("skill-bundles/half.yml"), "skills: [visas, gone]\n");
    write(&desk.home.join("skill-bundles/empty.yaml"), "name: empty\n");

    has(slash(&desk, "trip_plan", "to Oslo").unwrap(), &["Steps of Trip_Plan"]);
    has(slash(&desk, "travel", "").unwrap(), &["Be thrifty: always", "Steps of Trip_Plan", "Steps of visas"]);
    has(slash(&desk, "half", "").unwrap_err(), &["no skill `gone`"]);
    has(slash(&desk, "skills", "trips").unwrap(), &["/trip-plan: Plan \\<trips\\>"]);
    has(slash(&desk, "bundles", "").unwrap(), &["/travel: trip-plan, visas"]);
    has(slash(&desk, "reload-skills", "").unwrap(), &["11 skills", "empty.yaml"]);
    assert!(desk.skills.command(desk.audience(), "nothing", "").is_none());

    let check = |name: &str| desk.skills.check_names(&[name.to_owned()], "cli");
    assert_eq!(check("Travel"), Ok(()));
    has(check("vissas").unwrap_err(), &["did you mean `visas`"]);
    has(check("half").unwrap_err(), &["bundle `half`", "`gone`"]);

    desk.asker(|asker| asker.audience.role.skills = vec!["travel".to_owned(), "visas".to_owned()]);
    let prompt = desk.prompt();
    has(&prompt, &["Be thrifty", "Steps of Trip_Plan"]);
    assert_eq!((prompt.matches("Steps of visas").count(), prompt.contains("- visas")), (1, false));
    assert_eq!(desk.skills.brief(desk.audience(), true).sections.len(), 3);
}

#[test]
fn a_tool_requires_skills_by_the_config_and_by_their_own_word() {
    let mut desk = Desk::new();
    desk.add("style", "A", "");
    desk.add("vault", "A", "metadata:\n  required_by: write_file, patch\n");
    desk.configure(json!({ "required": { "write_file": ["Style", "vault"], "terminal": ["gone"] } }));
    let due = |desk: &Desk, tool: &str, loaded: &[&str]| {
        desk.skills.required_by(
            desk.audience(),
            tool,
            &loaded.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>(),
        )
    };

    assert_eq!(names(&due(&desk, "write_file", &[]).unwrap()), ["style", "vault"]);
    assert_eq!(names(&due(&desk, "write_file", &["style"]).unwrap()), ["vault"]);
    has(&due(&desk, "patch", &[]).unwrap()[0].text, &["Steps of vault"]);
    assert!(due(&desk, "write_file", &["style", "vault"]).unwrap().is_empty());
    assert!(due(&desk, "read_file", &[]).unwrap().is_empty());
    has(due(&desk, "terminal", &[]).unwrap_err(), &["skills.required", "`gone`"]);

    desk.asker(|asker| asker.audience.role.skills = vec!["VAULT".to_owned()]);
    assert!(due(&desk, "patch", &[]).unwrap().is_empty());
}

#[test]
fn a_guest_without_the_skills_tools_gets_none_by_a_command() {
    let mut desk = Desk::new();
    desk.add("payroll", "Salaries", "");
    desk.asker(|asker| asker.audience.trust = Trust::Guest);
    has(slash(&desk, "payroll", "").unwrap(), &["Steps of payroll"]);

    desk.asker(|asker| asker.audience.offered = [].into());
    assert!(desk.skills.commands(desk.audience()).is_empty());
    for name in ["payroll", "skills", "bundles"] {
        assert!(desk.skills.command(desk.audience(), name, "").is_none(), "{name}");
    }
}
