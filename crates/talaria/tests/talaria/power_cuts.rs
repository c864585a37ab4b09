//! The journal failing under the loop: the process dies after a write, or the power goes before a flush.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use talaria_protocol::{
    Answer, Claim, Entry, EventKind, Journal, JournalError, Op, Record, SessionFilter, SessionInfo,
};
use talaria_testkit::{call, say};

use crate::crashes::{check_payments, payments};
use crate::rig::Rig;
use crate::world::{World, has};

/// A journal that dies at the first entry that `fatal` picks, and refuses everything from then on.
struct Doomed {
    real: Arc<dyn Journal>,
    fatal: Box<dyn Fn(&Record) -> bool + Send + Sync>,
    /// Whether what was not flushed is lost. Otherwise all is kept, the fatal entry too.
    power_cut: bool,
    /// `None` once it is dead.
    unflushed: Mutex<Option<Vec<Append>>>,
}

type Append = (SessionInfo, Vec<Record>);

fn doom(mut rig: Rig, power_cut: bool, fatal: impl Fn(&Record) -> bool + Send + Sync + 'static) -> Rig {
    rig.agent.journal = Arc::new(Doomed {
        real: rig.agent.journal,
        fatal: Box::new(fatal),
        power_cut,
        unflushed: Mutex::new(Some(Vec::new())),
    });
    rig
}

impl Doomed {
    fn flush(&self) -> Result<(), JournalError> {
        let mut unflushed = self.unflushed.lock().unwrap();
        unflushed
            .as_mut()
            .ok_or(JournalError("dead".into()))?
            .drain(..)
            .try_for_each(|(session, records)| self.real.append(&session, &records))
    }
}

#[async_trait]
impl Journal for Doomed {
    fn append(&self, session: &SessionInfo, records: &[Record]) -> Result<(), JournalError> {
        self.unflushed
            .lock()
            .unwrap()
            .as_mut()
            .ok_or(JournalError("dead".into()))?
            .push((session.clone(), records.to_vec()));
        if !self.power_cut {
            self.flush()?;
        }
        if records.iter().any(&self.fatal) {
            *self.unflushed.lock().unwrap() = None;
            return Err(JournalError("dead".into()));
        }
        Ok(())
    }

    async fn sync(&self) -> Result<(), JournalError> {
        self.flush()
    }

    fn claim(&self, session: &str) -> Result<Claim, JournalError> {
        self.real.claim(session)
    }

    fn is_held(&self, session: &str) -> bool {
        self.real.is_held(session)
    }

    fn replay(&self, session: &str, visit: &mut dyn FnMut(Record)) -> Result<(), JournalError> {
        self.real.replay(session, visit)
    }

    fn list(&self, filter: &SessionFilter) -> Result<Vec<SessionInfo>, JournalError> {
        self.real.list(filter)
    }

    fn find(&self, name: &str) -> Result<SessionInfo, JournalError> {
        self.real.find(name)
    }

    fn rename(&self, session: &str, title: &str) -> Result<(), JournalError> {
        self.real.rename(session, title)
    }
}

#[tokio::test]
async fn a_power_cut_or_a_death_at_any_entry_loses_nothing_and_repeats_nothing() {
    for (power_cut, point) in
        [false, true].into_iter().flat_map(|power_cut| (1..=16).map(move |point| (power_cut, point)))
    {
        let world = World::with(payments());
        world.write("bills", "rent and gas due");
        let request = Op::Input { key: "message-1".into(), text: "Pay the bills".into(), images: Vec::new() };
        let mut doomed = doom(Rig::new(&world), power_cut, move |record| record.seq == point).ready().await;
        doomed.send(request.clone());
        has(doomed.until_idle().await, &["dead"]);
        let acknowledged = doomed.seen.iter().any(|event| matches!(event.kind, EventKind::Input { .. }));
        doomed.close().await;

        let mut client = Rig::resuming(&world).ready().await;
        if !acknowledged {
            // A sender that heard nothing sends again, under the same key.
            client.send(request);
            client.until_idle().await;
        }
        let answers = client
            .seen
            .iter()
            .filter(|event| matches!(&event.kind, EventKind::Ended { answer, .. } if answer == "All paid."));
        assert_eq!(answers.count(), 1, "entry {point}, power cut: {power_cut}");
        // A power cut may take back a result that the model had seen, so only the last request counts then.
        check_payments(&world, !power_cut);
    }
}

#[tokio::test]
async fn a_question_and_its_answer_survive_a_restart() {
    let world = World::new([call("terminal", json!({ "command": "rm -rf old" })), say("Gone.")]);
    world.write("old/file", "");
    let asked =
        |kind: &EventKind| if let EventKind::Asked { call, .. } = kind { Some(call.clone()) } else { None };

    let mut first =
        doom(Rig::new(&world), false, |record| matches!(record.entry, Entry::Asked { .. })).ready().await;
    first.enter("Clean up").await;
    first.close().await;

    let mut second =
        doom(Rig::resuming(&world), false, |record| matches!(record.entry, Entry::Answered { .. })).connect();
    let call = second.until(asked).await;
    second.send(Op::Answer { call, answer: Answer::Once });
    second.until_idle().await;
    second.close().await;
    assert!(world.workspace.join("old").exists());

    has(Rig::resuming(&world).connect().until_idle().await, &["Gone."]);
    assert!(!world.workspace.join("old").exists());
}

#[tokio::test]
async fn a_read_that_keeps_killing_the_agent_is_given_up() {
    let world = World::new([call("read_file", json!({ "path": "poison" })), say("I could not read it.")]);
    let started = |record: &Record| matches!(record.entry, Entry::ToolStarted { .. });
    let mut client = doom(Rig::new(&world), false, started).ready().await;
    let mut shown = client.enter("Read it").await;
    for _ in 0..3 {
        has(&shown, &["dead"]);
        client.close().await;
        client = doom(Rig::resuming(&world), false, started).connect();
        shown = client.until_idle().await;
    }
    has(shown, &["I could not read it."]);
    has(&world.results()[0], &["outcome unknown"]);
}
