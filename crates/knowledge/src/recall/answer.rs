//! What a search found, and the answer that shows as much of it as fits.

use std::borrow::Cow;

use jiff::tz::TimeZone;
use serde::Serialize;
use talaria_protocol::{ChangedFile, Seq, Speaker, Utterance, Visit, text};

use super::RemovedMemory;
use super::excerpt::Needles;

/// The bytes that are shown of a match. Its neighbours get half.
const MATCH_BYTES: usize = 600;
const LEAST_BYTES: usize = 150;

#[derive(Default)]
pub(super) struct Findings {
    pub hits: Option<Vec<Hit>>,
    pub needles: Needles,
    pub partial: bool,
    pub removed: Vec<RemovedMemory>,
    pub page: Option<Vec<Utterance>>,
    pub more_before: bool,
    pub more_after: bool,
    pub sessions: Option<Vec<Visit>>,
    pub runs: Option<Vec<JobRun>>,
    pub files: Option<Vec<ChangedFile>>,
    /// How many of each list are wanted.
    pub limit: usize,
    pub warnings: Vec<String>,
}

pub(super) struct Hit {
    pub found: Utterance,
    pub near: Vec<Utterance>,
    pub by_meaning: bool,
}

pub(super) struct JobRun {
    pub job: String,
    pub name: String,
    pub status: String,
    pub session: Option<String>,
    pub started_at_ms: i64,
    pub finished_at_ms: Option<i64>,
}

/// Times are in the owner's zone.
#[derive(Debug, Default, Serialize)]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<Match>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_memories: Vec<Removed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<Vec<Message>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sessions: Option<Vec<Session>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_runs: Option<Vec<Run>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Vec<File>>,
    /// What there is beyond this.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What could not be searched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub took_ms: f64,
    /// A session whose outside text may be in it.
    #[serde(skip)]
    pub outside: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Match {
    pub session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub source: String,
    pub match_message_id: Seq,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub by_meaning: bool,
    /// The match among its neighbours.
    pub messages: Vec<Message>,
}

#[derive(Debug, Serialize)]
pub struct Message {
    pub id: Seq,
    pub role: &'static str,
    pub when: String,
    pub content: String,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub removed: String,
    pub content: String,
}

#[derive(Debug, Serialize)]
pub struct Session {
    pub session_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub source: String,
    pub last_active: String,
    pub message_count: u64,
    pub preview: String,
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub job_id: String,
    pub name: String,
    pub status: String,
    pub started: String,
    pub finished: Option<String>,
    pub session_id: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct File {
    pub path: String,
    pub when: String,
    pub session_id: String,
}

impl Answer {
    /// Such as `2 sessions, 1 job run`.
    pub fn tally(&self) -> String {
        let counts = [
            (self.results.as_ref().map(Vec::len), "result", "results"),
            (
                Some(self.removed_memories.len()).filter(|count| *count > 0),
                "removed memory",
                "removed memories",
            ),
            (self.messages.as_ref().map(Vec::len), "message", "messages"),
            (self.sessions.as_ref().map(Vec::len), "session", "sessions"),
            (self.job_runs.as_ref().map(Vec::len), "job run", "job runs"),
            (self.changed_files.as_ref().map(Vec::len), "changed file", "changed files"),
        ];
        let told = counts.into_iter().filter_map(|(count, one, many)| {
            Some(format!("{} {}", count?, if count? == 1 { one } else { many }))
        });
        told.collect::<Vec<_>>().join(", ")
    }
}

impl Findings {
    pub fn mask(&mut self, mask: impl for<'a> Fn(&'a str) -> Cow<'a, str>) {
        let hits = self.hits.iter_mut().flatten().flat_map(|hit| hit.near.iter_mut().chain([&mut hit.found]));
        let said = hits.chain(self.page.iter_mut().flatten());
        let said = said.flat_map(|utterance| utterance.title.iter_mut().chain([&mut utterance.text]));
        let visits = self.sessions.iter_mut().flatten();
        let visits = visits.flat_map(|visit| visit.session.title.iter_mut().chain([&mut visit.first.text]));
        for text in said.chain(visits).chain(self.removed.iter_mut().map(|memory| &mut memory.text)) {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked;
            }
        }
    }

    /// Shortens the texts until the answer fits, then drops neighbours, and then the ends of the lists.
    pub fn fitted(mut self, max_bytes: usize, zone: &TimeZone) -> Answer {
        let longest = |page: &Vec<Utterance>| page.iter().map(|utterance| utterance.text.len()).max();
        let mut width = self.page.as_ref().and_then(longest).unwrap_or(MATCH_BYTES).min(max_bytes);
        let mut limit = self.page.as_ref().map_or(self.limit, Vec::len);
        loop {
            let answer = self.shown(width, limit, zone);
            // `took_ms` has yet to be filled in.
            if serde_json::to_string(&answer).map_or(0, |json| json.len()) + 10 <= max_bytes {
                return answer;
            }
            let has_neighbours = |hit: &&mut Hit| !hit.near.is_empty();
            if width > LEAST_BYTES {
                width = LEAST_BYTES.max(width * 3 / 4);
            } else if let Some(hit) = self.hits.iter_mut().flatten().rfind(has_neighbours) {
                hit.near.clear();
            } else if limit > 1 {
                limit -= limit.div_ceil(4);
            } else {
                return answer;
            }
        }
    }

    fn shown(&self, width: usize, limit: usize, zone: &TimeZone) -> Answer {
        let when = |at_ms| {
            let time = jiff::Timestamp::from_millisecond(at_ms).unwrap_or_default();
            jiff::ZonedDateTime::new(time, zone.clone()).strftime("%Y-%m-%d %H:%M").to_string()
        };
        let mut outside = None;
        let mut show = |is_outside: bool, session: &str| {
            if is_outside {
                outside.get_or_insert_with(|| session.to_owned());
            }
        };
        let mut message = |utterance: &Utterance, width| {
            show(utterance.outside, &utterance.session);
            let role = match utterance.speaker {
                Speaker::User => "user",
                Speaker::Assistant => "assistant",
                Speaker::Tool => "tool",
            };
            let content = self.needles.excerpt(&utterance.text, width);
            Message { id: utterance.seq, role, when: when(utterance.at_ms), content }
        };
        let results = first(&self.hits, limit, |Hit { found, near, by_meaning }| {
            let mut messages: Vec<_> = near.iter().map(|near| message(near, width / 2)).collect();
            messages.insert(near.partition_point(|near| near.seq < found.seq), message(found, width));
            Match {
                session_id: found.session.clone(),
                title: found.title.clone(),
                source: found.source.clone(),
                match_message_id: found.seq,
                by_meaning: *by_meaning,
                messages,
            }
        });
        let messages = first(&self.page, limit, |utterance| message(utterance, width));
        let sessions = first(&self.sessions, limit, |Visit { session, utterances, first, last_at_ms }| {
            show(first.outside, &session.id);
            Session {
                session_id: session.id.clone(),
                title: session.title.clone(),
                source: session.source.clone(),
                last_active: when(*last_at_ms),
                message_count: *utterances,
                preview: text::preview(&first.text, 80),
            }
        });
        let changed_files = first(&self.files, limit, |file| {
            show(file.outside, &file.session);
            File { path: file.path.clone(), when: when(file.at_ms), session_id: file.session.clone() }
        });
        let job_runs = first(&self.runs, limit, |run| Run {
            job_id: run.job.clone(),
            name: run.name.clone(),
            status: run.status.clone(),
            started: when(run.started_at_ms),
            finished: run.finished_at_ms.map(when),
            session_id: run.session.clone(),
        });
        let removed = |memory: &RemovedMemory| Removed {
            removed: when(memory.at_ms),
            content: self.needles.excerpt(&memory.text, width),
        };
        Answer {
            results,
            removed_memories: self.removed.iter().take(limit).map(removed).collect(),
            messages,
            sessions,
            job_runs,
            changed_files,
            notes: self.notes(limit),
            warnings: self.warnings.clone(),
            took_ms: 0.0,
            outside,
        }
    }

    fn notes(&self, limit: usize) -> Vec<String> {
        fn is_cut<T>(list: &Option<Vec<T>>, limit: usize) -> bool {
            list.as_ref().is_some_and(|list| list.len() > limit)
        }
        let notes = [
            (self.partial, "nothing has all of the words; these have some"),
            (is_cut(&self.hits, limit), "there are more results than fit"),
            (self.more_before, "there are earlier messages; read around the first one here"),
            (
                self.more_after || is_cut(&self.page, limit),
                "there are later messages; read around the last one here",
            ),
            (
                is_cut(&self.sessions, limit),
                "there are earlier sessions; raise the limit or narrow the dates",
            ),
            (is_cut(&self.runs, limit), "there are earlier job runs; raise the limit or narrow the dates"),
            (is_cut(&self.files, limit), "more files were changed; raise the limit or narrow the dates"),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
    }
}

fn first<T, U>(list: &Option<Vec<T>>, limit: usize, show: impl FnMut(&T) -> U) -> Option<Vec<U>> {
    list.as_ref().map(|list| list.iter().take(limit).map(show).collect())
}
