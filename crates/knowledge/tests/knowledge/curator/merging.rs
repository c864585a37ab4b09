//! What a merge must not do, whatever the model says.

use super::*;

#[tokio::test]
async fn an_unsound_answer_changes_nothing_and_is_not_bought_again() {
    let cases = [
        ("Sure, merged!".to_owned(), "not the JSON"),
        (merge("Mail them."), "far shorter"),
        (merge(&MERGED.replace("`scripts/pdf.sh`", "the converter")), "leaves out `scripts/pdf.sh`"),
        (merge(&MERGED.replace("references/rates.md", "the rate card")), "leaves out `references/rates.md`"),
        (merge(&format!("{MERGED} Copy https://example.test/x")), "adds `https://example.test/x`"),
        (merge(&format!("{MERGED}\n```\nmake clean\n```")), "adds `make clean`"),
        (json!({ "merge": true, "body": MERGED }).to_string(), "description"),
    ];
    for (answer, flaw) in cases {
        let library = Library::new();
        library.add_twins();
        library.answer(move || Ok(answer.clone()));
        let before = library.files();
        has(library.run(1, BY_HAND).await.failure.unwrap(), &[flaw]);
        assert_eq!(library.run(2, BY_HAND).await.failure, None);
        assert_eq!((library.files(), library.requests()), (before, 1));
    }
}

#[tokio::test]
async fn a_no_stands_until_one_of_them_changes() {
    let library = Library::new();
    library.add_twins();
    library.answer(|| Ok(r#"{"merge": false, "reason": "One prints."}"#.to_owned()));
    has(library.run(1, BY_HAND).await.summary(), &["stay apart: One prints."]);
    library.run(2, BY_HAND).await;
    assert_eq!(library.requests(), 1);
    library.by_agent("mail-invoices", (MAIL.0, SEND.1));
    library.run(3, BY_HAND).await;
    assert_eq!(library.requests(), 2);
}

#[tokio::test]
async fn clashing_files_and_conditions_are_not_put_to_the_model() {
    let library = Library::new();
    library.add_twins();
    library.by_agent("mail-invoices", (&format!("{}\nplatforms: [macos]", MAIL.0), MAIL.1));
    has(library.run(1, BY_HAND).await.summary(), &["different conditions"]);
    library.write("skills/mail-invoices/scripts/send.sh", "echo other");
    library.by_agent("mail-invoices", MAIL);
    has(library.run(1, BY_HAND).await.summary(), &["scripts/send.sh differs"]);
    assert_eq!(library.requests(), 0);
}

#[tokio::test]
async fn chinese_twins_are_noticed() {
    let library = Library::new();
    library.by_agent(
        "weekly",
        ("整理本周工作并撰写周报", "先汇总本周的提交记录和会议纪要，再按项目分类撰写周报。"),
    );
    library.by_agent(
        "report",
        ("根据本周工作撰写周报", "汇总本周提交记录与会议纪要，按项目分类，然后撰写周报。"),
    );
    library.by_agent("trains", ("预订出差的火车票", "先查询车次，再按时间挑选。"));
    let report = library.run(1, Pass { dry_run: true, ..BY_HAND }).await;
    assert_eq!(report.lines, ["Would ask a model whether to merge weekly into report."]);
}

#[tokio::test]
async fn a_pin_while_the_model_thinks_is_honoured() {
    let library = Library::new();
    library.add_twins();
    let (skills, before) = (library.skills.clone(), library.files());
    library.answer(move || {
        skills.usage().update("mail-invoices", |record, _| record.pinned = true).unwrap();
        Ok(merge(MERGED))
    });
    has(library.run(1, BY_HAND).await.summary(), &["changed meanwhile"]);
    assert_eq!(library.files(), before);
}

#[tokio::test]
async fn a_model_that_keeps_failing_is_asked_three_times() {
    let library = Library::new();
    library.add_twins();
    library.answer(|| Err(ModelError::unusable("the credit is gone")));
    let mut alerts = Vec::new();
    for day in 0..80 {
        alerts.extend(library.run(day, WHEN_DUE).await.alert);
    }
    assert_eq!((library.requests(), alerts.len()), (3, 1));
    has(&alerts[0], &["the credit is gone"]);
}

#[tokio::test]
async fn a_rollback_keeps_later_edits() {
    let library = Library::new();
    library.add_twins();
    library.run(1, BY_HAND).await;
    library.by_owner("money/send-invoices", (SEND.0, "My own words."));
    has(library.curator.rollback(None).unwrap().join(" "), &["Restored mail-invoices", "changed since"]);
    has(
        std::fs::read_to_string(library.path("skills/money/send-invoices/SKILL.md")).unwrap(),
        &["My own words."],
    );
}
