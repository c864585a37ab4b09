//! Judges a shell command by its spelling, without running any of it.
//!
//! [`judge`] says whether the command may destroy something, and whether all that it touches is
//! known. What cannot be read counts as destructive: bad syntax, a computed program name, or nesting
//! past the limits. It does not look inside programs or script files, so it is no sandbox.

mod harmless;
mod options;
mod rules;
mod syntax;
mod word;
mod wrappers;

use std::time::{Duration, Instant};

use talaria_protocol::{Effect, Parts};

pub use harmless::Touch;
use syntax::Feed;
use word::Word;
use wrappers::Inner;

/// Scripts within scripts, and wrappers around wrappers.
const MAX_NESTING: usize = 16;
/// Harms that are told apart. One more stands for all the rest.
const MAX_HARMS: usize = 100;
const TIME_LIMIT: Duration = Duration::from_secs(5);

const UNREADABLE: &str = "runs shell text that could not be parsed, so what it does is unknown";
const TOO_DEEP: &str = "is nested too deeply or is too long to be checked";
const COMPUTED: &str = "runs a program whose name is computed, so what it does is unknown";
const DOWNLOAD: &str = "runs a download as a script";
const GENERATED: &str = "runs commands that another program produces";

/// Completes "This call …".
pub type Reason = &'static str;

pub struct Verdict {
    /// An [`Effect::Destroy`] for each harm that it may do.
    pub harms: Vec<Effect>,
    pub parts: Parts,
    /// Whether it names a program that fetches from the network.
    pub downloads: bool,
    /// Everything that the command touches, if that is known.
    pub touches: Option<Vec<Touch>>,
    pub reads: Reads,
}

/// What the command makes of its standard input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    Data,
    Sql,
    Commands,
}

/// `exists` tells whether a relative path names something, which sets a file apart from a git branch.
pub fn judge(command: &str, exists: &dyn Fn(&str) -> bool) -> Verdict {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut judge = Judge {
        exists,
        deadline,
        harms: Vec::new(),
        parts: Parts { lines: Vec::new(), complete: true },
        line: None,
        reads: Reads::Data,
        downloads: false,
        drops: false,
    };
    let touches = judge.script(command, &Feed::default(), false, 0).filter(|_| judge.harms.is_empty());
    let Judge { harms, parts, downloads, reads, .. } = judge;
    Verdict { harms, parts, downloads, touches, reads }
}

/// Judges text that is typed into a running command.
pub fn judge_input(text: &str, reads: Reads, exists: &dyn Fn(&str) -> bool) -> Verdict {
    let verdict = |reason: Option<Reason>| Verdict {
        harms: Vec::from_iter(reason.map(|reason| harm(reason, None))),
        parts: Parts::default(),
        downloads: false,
        touches: None,
        reads,
    };
    match reads {
        Reads::Data => verdict(None),
        Reads::Sql => verdict(rules::drops_data(text).then_some(rules::SQL)),
        Reads::Commands => {
            // Enter, Ctrl-C, Ctrl-D and Ctrl-Z end a line. Other control keys rewrite it out of sight.
            let text = text.replace(['\r', '\x03', '\x04', '\x1a'], "\n");
            if text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')) {
                return verdict(Some("edits a shell's line with control keys, so what it runs is unknown"));
            }
            // The shell may by now be running a database client.
            let mut judged = judge(&text, exists);
            judged
                .harms
                .extend(text.lines().any(rules::is_dropping_statement).then(|| harm(rules::SQL, None)));
            Verdict { touches: None, reads, ..judged }
        }
    }
}

fn harm(reason: Reason, by: Option<String>) -> Effect {
    Effect::Destroy { reason: reason.to_owned(), by }
}

struct Judge<'a> {
    exists: &'a dyn Fn(&str) -> bool,
    deadline: Instant,
    harms: Vec<Effect>,
    parts: Parts,
    /// The simple command that is being judged.
    line: Option<String>,
    reads: Reads,
    /// Something so far fetches from the network, or holds destructive SQL. Either may reach a later pipe.
    downloads: bool,
    drops: bool,
}

impl Judge<'_> {
    fn flag(&mut self, reason: Reason) {
        let harm = harm(reason, self.line.clone().filter(|_| self.harms.len() < MAX_HARMS));
        if !self.harms.contains(&harm) {
            self.harms.push(harm);
        }
    }

    /// `many` means that it runs once for each item of a list, as in a loop or under `xargs`.
    fn script(&mut self, text: &str, feed: &Feed, many: bool, depth: usize) -> Option<Vec<Touch>> {
        let parsed =
            if depth > MAX_NESTING { Err(TOO_DEEP) } else { syntax::parse(text, feed, self.deadline) };
        self.parts.complete &= parsed.as_ref().is_ok_and(|script| {
            !script.intricate
                && script.hidden.is_empty()
                && script.writes.iter().all(|target| rules::is_stream(&target.text))
        });
        let script = parsed.map_err(|reason| self.flag(reason)).ok()?;
        self.downloads |= script.calls.iter().any(|call| call.words.first().is_some_and(rules::downloads));
        for call in &script.calls {
            let texts = call.words.iter().map(|word| word.text.as_str()).chain(call.feed.text.as_deref());
            self.drops |= { texts }.any(rules::drops_data);
            self.call(&call.words, &call.feed, many || call.looped, depth);
        }
        for hidden in &script.hidden {
            self.script(hidden, &Feed::default(), many, depth + 1);
        }
        if script.writes.iter().any(|target| rules::is_device(&target.text)) {
            self.flag(rules::DEVICE);
        }
        harmless::touches(&script)
    }

    fn call(&mut self, words: &[Word], feed: &Feed, many: bool, depth: usize) {
        // The program `gh x/run` must not read as `gh` with an argument.
        let program = words.first().map(|first| first.text.replace(' ', "\u{a0}")).unwrap_or_default();
        let line = words.iter().skip(1).fold(program, |line, word| line + " " + &word.text);
        self.parts.lines.push(line.clone());
        let outer = self.line.replace(line);
        self.program(words, feed, many, depth);
        self.line = outer;
    }

    fn program(&mut self, words: &[Word], feed: &Feed, many: bool, depth: usize) {
        let Some((first, arguments)) = words.split_first() else { return };
        if depth > MAX_NESTING || Instant::now() > self.deadline {
            return self.flag(TOO_DEEP);
        }
        let Some(program) = first.program() else {
            return self.flag(if self.downloads { DOWNLOAD } else { COMPUTED });
        };
        self.downloads |= rules::downloads(first);
        if let Some(reason) = rules::destroys(program, arguments, many, self.exists) {
            self.flag(reason);
        }
        if rules::is_sql_client(program) {
            self.reads = self.reads.max(Reads::Sql);
            let given = arguments.iter().map(|word| word.text.as_str()).chain(feed.text.as_deref());
            if { given }.any(rules::drops_data) || (feed.piped && self.drops) {
                self.flag(rules::SQL);
            }
        }
        for inner in wrappers::inside(program, arguments) {
            match inner {
                Inner::Call(words) => self.call(words, feed, many, depth + 1),
                Inner::Each(words, placeholder) => {
                    // The items take the placeholder's place, or arrive as further arguments.
                    let words = words.iter().map(|word| word.with_unknown(placeholder));
                    let words: Vec<_> = words.chain([Word::items()]).collect();
                    self.call(&words, &Feed::default(), true, depth + 1);
                }
                Inner::Script(text) => drop(self.script(&text, feed, many, depth + 1)),
                Inner::Generated => self.flag(if self.downloads { DOWNLOAD } else { GENERATED }),
                Inner::Stdin => match &feed.text {
                    Some(text) => drop(self.script(text, &Feed::default(), many, depth + 1)),
                    None if feed.piped => self.flag(if self.downloads { DOWNLOAD } else { GENERATED }),
                    None => self.reads = Reads::Commands,
                },
                Inner::ForeignStdin if feed.piped && feed.text.is_none() && self.downloads => {
                    self.flag(DOWNLOAD)
                }
                Inner::ForeignStdin => {}
            }
        }
    }
}
