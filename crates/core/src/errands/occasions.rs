//! Tells, with no model, when a review or the closing routine is due.

use talaria_protocol::{JournalError, Learning, Level, Trust, text};

use super::{Chore, Errand, procedures};
use crate::Toolbox;
use crate::session::Session;

/// A longer message is mostly pasted, and its words are not the owner's.
const MAX_SAID_BYTES: usize = 2000;

/// How people state a preference, correct the agent or tell of themselves. A false alarm costs one request.
const CUES: &[&str] = &[
    " always ",
    " never ",
    " prefer",
    " remember ",
    " from now on ",
    " in future ",
    " in the future ",
    " going forward ",
    " next time ",
    " by default ",
    " every time ",
    " i like ",
    " i love ",
    " i hate ",
    " i dislike ",
    " don t like ",
    " d rather ",
    " would rather ",
    " i usually ",
    " call me ",
    " my name is ",
    " i live in ",
    " i work at ",
    " i work as ",
    " allergic ",
    " that s wrong ",
    " that is wrong ",
    " not like that ",
    " i told you ",
    " stop using ",
    " don t ever ",
    " keep in mind ",
    " i am a ",
    " i m a ",
    "记住",
    "記住",
    "记得",
    "記得",
    "以后",
    "以後",
    "今后",
    "今後",
    "往后",
    "往後",
    "下次",
    "每次",
    "总是",
    "總是",
    "永远",
    "永遠",
    "一律",
    "喜欢",
    "喜歡",
    "偏好",
    "习惯",
    "習慣",
    "讨厌",
    "討厭",
    "叫我",
    "我叫",
    "我住",
    "过敏",
    "過敏",
    "不对",
    "不對",
    "错了",
    "錯了",
    "别再",
    "別再",
    "不要再",
    "默认",
    "預設",
];

pub(crate) fn after_turn(session: &Session, tools: &Toolbox) -> Result<(), JournalError> {
    let (settings, audience) = (&session.agent.review, session.audience(tools));
    if !settings.enabled || !learns(session) {
        return Ok(());
    }
    let (is_taught, steps) = {
        let fold = session.fold();
        // A small model cannot be trusted with what later sessions are told.
        if fold.deeds.has_written || fold.setup.as_ref().is_none_or(|setup| setup.prefix.small) {
            return Ok(());
        }
        let turn = fold.request_seq();
        let messages = fold.starts.iter().filter(|start| start.by_person).count();
        let is_taught =
            fold.history.request(turn).any(has_cue) || messages.checked_rem(settings.every_turns) == Some(0);
        let follows_a_skill = fold.lessons.iter().any(|(seq, _)| *seq >= turn);
        (is_taught, fold.deeds.steps.iter().filter(|_| !follows_a_skill).cloned().collect())
    };
    let seen =
        if audience.offers("skill_manage") { procedures::count(&*session.agent.facts, steps)? } else { 0 };
    let enough = settings.recurrence.get();
    // A procedure that was not thought worth a skill is brought up ever more seldom.
    let is_ripe = seen.is_multiple_of(enough) && (seen / enough).is_power_of_two();
    if !(is_ripe || is_taught && (audience.offers("memory") || audience.offers("skill_manage"))) {
        return Ok(());
    }
    let skill =
        (seen >= enough).then(|| format!("The steps of the last turn have now been taken {seen} times."));
    Errand::make_due(session, Chore::Review { skill, asked: false }, session.door.learning)
}

/// `/learn`.
pub(crate) fn when_asked(session: &Session, what: &str) -> Result<(), JournalError> {
    let is_ready = {
        let fold = session.fold();
        !fold.starts.is_empty() && fold.turn.is_none()
    };
    if !is_ready {
        return Err(JournalError("there is no finished turn to learn from yet".to_owned()));
    }
    let why = match what {
        "" => "The user asks for what was done here to be learnt.".to_owned(),
        what => format!("The user asks for this to be learnt: {}.", text::preview(what, 500)),
    };
    Errand::make_due(session, Chore::Review { skill: Some(why), asked: true }, Learning::Now)?;
    session.notice(Level::Info, "reviewing this session in the background");
    Ok(())
}

pub(crate) fn after_conversation(session: &Session, learning: Learning) -> Result<(), JournalError> {
    let has_turns = {
        let fold = session.fold();
        fold.starts.iter().any(|start| start.by_person) && fold.turn.is_none()
    };
    let mut sources = session.agent.knowledge.iter().filter(|_| has_turns && learns(session));
    match sources.find_map(|source| source.closing_routine()) {
        Some(routine) => Errand::make_due(session, Chore::Closing { routine }, learning),
        None => Ok(()),
    }
}

fn learns(session: &Session) -> bool {
    session.door.learning != Learning::Off && session.door.origin.trust == Trust::Owner
}

fn has_cue(said: &str) -> bool {
    if said.len() > MAX_SAID_BYTES {
        return false;
    }
    let words = format!(" {} ", said.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "));
    CUES.iter().any(|cue| words.contains(cue))
}
