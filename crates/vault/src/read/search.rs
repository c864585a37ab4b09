//! Ranks notes by words and by meaning, and then picks the best passages of the best notes.

use std::collections::{BinaryHeap, HashMap, HashSet, hash_map};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use talaria_protocol::query::Query;

use super::meaning::Meaning;
use super::{Answer, Reader, counted, fitting};
use crate::index::{Entry, Filter, Index, to_embed};
use crate::names::{citation, is_note};
use crate::note::{Note, Passage};

const MAX_LIMIT: usize = 50;
/// By how much the score of an index note, and of one that it links to, is multiplied.
const FAVOUR: f64 = 1.5;
/// The usual constant of reciprocal rank fusion.
const DAMPING: f64 = 60.0;
/// Below this, the nearest text is merely the least unrelated.
const LEAST_LIKENESS: f32 = 0.3;
/// They would make a question match only notes that ask it too.
const FILLERS: &str = "a about an and are as at be by can did do does for from had has have how i in is it me my \
    of on or our that the this to was we were what when where which who why with you";

/// Search the owner's Obsidian vault. Returns passages, each with the link to cite.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Words, "a phrase", OR, NOT. Leave it out to get the index notes.
    pub query: String,
    pub folder: Option<String>,
    /// Nested tags count too.
    pub tag: Option<String>,
    /// Frontmatter to match, as in {"status": "!done", "due": "<2026-03-01"}. "*" is any value, null is none.
    pub fields: Option<Map<String, Value>>,
    /// 6 by default.
    pub limit: Option<usize>,
}

/// A note that was found.
struct Candidate {
    file: Entry,
    score: f64,
    has_words: bool,
    /// The digests of the passages that are alike in meaning, the likest first.
    alike: Vec<i64>,
}

struct Opened {
    candidate: Candidate,
    text: String,
    note: Note,
    passages: Vec<Passage>,
    /// Places among the passages, the best first.
    chosen: Vec<usize>,
}

impl Reader {
    pub async fn search(&self, request: Search) -> Result<Answer, String> {
        let Search { query, folder, tag, fields, limit } = request;
        let (filter, limit) = (self.filter(folder, tag, fields), limit.unwrap_or(6).clamp(1, MAX_LIMIT));
        let meaning = self.meaning_of(&query).await;
        self.with_index(move |reader, index| reader.find(index, &query, &filter, meaning, limit)).await
    }

    fn find(
        &self,
        index: &Index,
        typed: &str,
        filter: &Filter,
        meaning: Meaning,
        limit: usize,
    ) -> Result<Answer, String> {
        let (query, sieve) = (Query::parse(&without_fillers(typed)), index.sieve(filter)?);
        let admit = |id: i64| -> Result<Option<Entry>, String> {
            let file = if sieve.may_pass(id) { index.numbered(id)? } else { None };
            Ok(file.filter(|file| sieve.passes(file) && self.shows(&file.path)))
        };
        let (maps, mut remarks) = (self.index_notes(index)?, Vec::from_iter(meaning.warning));
        let mut candidates = Vec::new();
        if let Some(strict) = query.strict() {
            let mut favoured: HashSet<i64> = maps.iter().map(|note| note.id).collect();
            for note in &maps {
                favoured.extend(index.linked_from(note)?);
            }
            // Fusion needs more of each ranking than is shown.
            let depth = if meaning.vector.is_some() { 4 * limit } else { limit };
            candidates = by_words(index, &strict, &favoured, &admit, depth)?;
            if let (true, Some(loose)) = (candidates.is_empty(), query.loose()) {
                candidates = by_words(index, &loose, &favoured, &admit, depth)?;
                // A match of only some words, which may be the commonest, counts for less than one of meaning.
                candidates.iter_mut().for_each(|candidate| candidate.score /= 2.0);
                remarks.extend((!candidates.is_empty()).then(|| "no note has all of these words".to_owned()));
            }
            if let Some((embedder, vector)) = &meaning.vector {
                let nearest = index.nearest(embedder, vector, LEAST_LIKENESS)?;
                add_by_meaning(&mut candidates, nearest, &admit, depth)?;
            }
        } else if maps.is_empty() || !typed.trim().is_empty() {
            return Err(
                "give some words to search for; to pick notes by tag or field alone, list them".to_owned()
            );
        } else {
            let starts = maps.into_iter().filter(|file| sieve.passes(file));
            candidates.extend(starts.map(|file| Candidate {
                file,
                score: 0.0,
                has_words: true,
                alike: Vec::new(),
            }));
        }
        candidates.truncate(limit);
        let opened = open(index, candidates, query.loose().or(query.strict()))?;
        Ok(self.answer(&opened, limit, remarks))
    }

    fn index_notes(&self, index: &Index) -> Result<Vec<Entry>, String> {
        let mut notes = Vec::new();
        for name in &self.vault.settings.index_notes {
            let path = index.find(name.trim_matches(['[', ']']), "", &|path| self.shows(path))?;
            notes.extend(
                path.filter(|path| is_note(path)).map(|path| index.entry(&path)).transpose()?.flatten(),
            );
        }
        Ok(notes)
    }

    /// Each note's best passage, then each one's second best, while there is room.
    fn answer(&self, opened: &[Opened], limit: usize, remarks: Vec<String>) -> Answer {
        let round = |turn| opened.iter().filter_map(move |it| Some((it, *it.chosen.get(turn)?)));
        let picked: Vec<_> = (0..limit).flat_map(round).take(limit).collect();
        let mut results: Vec<_> = picked.iter().map(|(opened, place)| opened.result(*place)).collect();
        results.truncate(fitting(&results, self.max_bytes.saturating_sub(600)));
        let mut shown = picked[..results.len()].iter().map(|(opened, _)| &opened.candidate.file);
        let outside = shown.find(|file| self.is_outside(file)).map(|file| file.path.clone());
        let (tally, mut content) = (counted(results.len(), "passage"), json!({ "results": results }));
        if !remarks.is_empty() {
            content["remarks"] = remarks.into();
        }
        Answer { content, tally, outside }
    }
}

type Admit<'a> = &'a dyn Fn(i64) -> Result<Option<Entry>, String>;

fn by_words(
    index: &Index,
    expression: &str,
    favoured: &HashSet<i64>,
    admit: Admit<'_>,
    limit: usize,
) -> Result<Vec<Candidate>, String> {
    let favour = |id| if favoured.contains(&id) { FAVOUR } else { 1.0 };
    // No score is negative, so their bits are in the order of the numbers.
    let weighed = |(id, score): (i64, f64)| ((score * favour(id)).to_bits(), id);
    // Every note may match, and only the first few need to be in order.
    let mut matches: BinaryHeap<_> = index.matches(expression)?.into_iter().map(weighed).collect();
    let best = std::iter::from_fn(|| matches.pop());
    let files = best.filter_map(|(_, id)| admit(id).transpose()).take(limit).enumerate();
    let candidate = |rank, file| Candidate {
        file,
        score: 1.0 / (DAMPING + rank as f64),
        has_words: true,
        alike: Vec::new(),
    };
    files.map(|(rank, file)| Ok(candidate(rank, file?))).collect()
}

fn add_by_meaning(
    candidates: &mut Vec<Candidate>,
    nearest: Vec<(i64, i64, f32)>,
    admit: Admit<'_>,
    limit: usize,
) -> Result<(), String> {
    let mut places: HashMap<_, _> =
        candidates.iter().enumerate().map(|(place, it)| (it.file.id, place)).collect();
    let mut rank = 0;
    for (id, passage, _) in nearest {
        if let hash_map::Entry::Vacant(place) = places.entry(id) {
            let Some(file) = admit(id)? else { continue };
            place.insert(candidates.len());
            candidates.push(Candidate { file, score: 0.0, has_words: false, alike: Vec::new() });
        }
        let candidate = &mut candidates[places[&id]];
        if candidate.alike.is_empty() {
            candidate.score += 1.0 / (DAMPING + rank as f64);
            rank += 1;
        }
        candidate.alike.push(passage);
        if rank == limit {
            break;
        }
    }
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(())
}

/// With no expression, all passages are chosen.
fn open(
    index: &Index,
    candidates: Vec<Candidate>,
    expression: Option<String>,
) -> Result<Vec<Opened>, String> {
    let mut opened = Vec::new();
    for candidate in candidates {
        let Some(text) = index.text(&candidate.file.path)? else { continue };
        let note = Note::parse(&text);
        let mut passages = note.passages(&text);
        passages.retain(|it| it.range.is_empty() || !note.visible(&text, it.range.clone()).trim().is_empty());
        if passages.is_empty() {
            passages.push(Passage { range: 0..0, heading: None });
        }
        opened.push(Opened { candidate, text, note, passages, chosen: Vec::new() });
    }
    let all: Vec<_> = opened
        .iter()
        .enumerate()
        .flat_map(|(note, it)| (0..it.passages.len()).map(move |at| (note, at)))
        .collect();
    let texts = all.iter().map(|(note, place)| opened[*note].searched(*place));
    let best = match expression {
        Some(expression) => index.best_of(texts, &expression)?,
        None => (0..all.len()).collect(),
    };
    best.into_iter().map(|at| all[at]).for_each(|(note, place)| opened[note].chosen.push(place));
    opened.iter_mut().for_each(Opened::settle);
    Ok(opened)
}

impl Opened {
    /// A passage's heading and text.
    fn searched(&self, place: usize) -> (String, String) {
        let Passage { range, heading } = &self.passages[place];
        let heading = heading.map(|at| self.note.headings[at].text.clone()).unwrap_or_default();
        (heading, self.note.visible(&self.text, range.clone()))
    }

    /// Fuses the passages that words chose with those that meaning did.
    fn settle(&mut self) {
        let Candidate { file, alike, has_words, .. } = &self.candidate;
        if !alike.is_empty() {
            let digest = |(place, it)| Some((to_embed(&file.path, &self.text, &self.note, it)?.0, place));
            let places: HashMap<i64, usize> = self.passages.iter().enumerate().filter_map(digest).collect();
            let by_meaning: Vec<_> = alike.iter().filter_map(|digest| places.get(digest).copied()).collect();
            let mut scores: HashMap<usize, f64> = HashMap::new();
            for (rank, place) in self.chosen.iter().enumerate().chain(by_meaning.iter().enumerate()) {
                *scores.entry(*place).or_default() += 1.0 / (DAMPING + rank as f64);
            }
            self.chosen = scores.keys().copied().collect();
            self.chosen.sort_by(|a, b| scores[b].total_cmp(&scores[a]).then(a.cmp(b)));
        }
        // Its name or its frontmatter matched.
        if self.chosen.is_empty() && *has_words {
            self.chosen.push(self.passages.iter().position(|passage| !passage.range.is_empty()).unwrap_or(0));
        }
    }

    fn result(&self, place: usize) -> Value {
        let anchor = self.passages[place].heading.map(|at| self.note.anchors().swap_remove(at));
        let cite = citation(&self.candidate.file.path, anchor.as_deref().filter(|anchor| !anchor.is_empty()));
        json!({ "cite": cite, "text": self.searched(place).1.trim() })
    }
}

fn without_fillers(typed: &str) -> String {
    let is_filler = |word: &&str| {
        let bare = word.trim_end_matches(['?', ',', '.']);
        !["AND", "OR"].contains(word) && FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(bare))
    };
    let kept: Vec<_> = typed.split_whitespace().filter(|word| !is_filler(word)).collect();
    if kept.is_empty() || is_literal(typed) { typed.to_owned() } else { kept.join(" ") }
}

/// Whether a query asks for the very words.
pub(super) fn is_literal(typed: &str) -> bool {
    typed.contains(['"', '“', '「', '＂']) || typed.contains(" NOT ")
}
