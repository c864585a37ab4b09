//! From a recording to its words: cut at pauses into windows, each decoded greedily.
//!
//! No window is told what the one before it said, so a mistake is not carried on.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{Device, Tensor};
use serde::Deserialize;
use talaria_protocol::terms::is_unspaced;
use tokenizers::Tokenizer;

use super::RATE;
use super::mel::{Mel, WINDOW};
use super::network::{Config, Heard, Network, Written};
use super::pauses::{has_voice, quietest};
use crate::files::{CONFIG, TOKENIZER, read_json};

/// Whisper's own rule: a window is silent if that is this likely, and the words are this unlikely.
const NO_SPEECH: f32 = 0.6;
const DOUBTFUL: f32 = -1.0;
/// How sure a later window must be of another language to change to it.
const SURE: f32 = 0.8;
/// A window whose words go round in circles is halved, down to this length.
const SHORTEST: usize = 8 * RATE;
/// Tokens that only repeat themselves, at least four times over, for the words to count as going in circles.
const CIRCLE: usize = 48;
const MAX_PROMPT_TOKENS: usize = 100;
/// The English-only models have fewer tokens than this.
const MULTILINGUAL: usize = 51_865;

pub struct Whisper {
    config: Config,
    mel: Mel,
    network: Network,
    tokenizer: Tokenizer,
    marks: Marks,
}

/// The special tokens. All that come before `end` are text.
struct Marks {
    end: usize,
    start: usize,
    /// `None` if the model knows only English.
    languages: Option<Range<usize>>,
    transcribe: usize,
    previous: usize,
    no_speech: usize,
    no_timestamps: usize,
}

/// One recording's settings, and its words so far.
struct Transcript {
    language: Option<usize>,
    is_language_given: bool,
    prompt: Vec<usize>,
    text: String,
}

impl Whisper {
    pub fn load(folder: &Path) -> Result<Self> {
        let json = read_json(folder, CONFIG)?;
        ensure!(json["model_type"] == "whisper", "it is no Whisper model");
        let config = Config::deserialize(&json).with_context(|| format!("{CONFIG} is not valid"))?;
        let (tokenizer, network) =
            rayon::join(|| Tokenizer::from_file(folder.join(TOKENIZER)), || Network::load(folder, &config));
        let tokenizer = tokenizer.map_err(|error| anyhow!("{TOKENIZER} is not usable: {error}"))?;
        let size = json["vocab_size"].as_u64().unwrap_or_default() as usize;
        let mark =
            |name: &str| special(&tokenizer, name).with_context(|| format!("it has no token `{name}`"));
        let start = mark("startoftranscript")?;
        let marks = Marks {
            end: mark("endoftext")?,
            start,
            languages: (size >= MULTILINGUAL).then_some(start + 1..mark("translate")?),
            transcribe: mark("transcribe")?,
            previous: mark("startofprev")?,
            no_speech: mark("nospeech").or_else(|_| mark("nocaptions"))?,
            no_timestamps: mark("notimestamps")?,
        };
        Ok(Self { mel: Mel::new(config.num_mel_bins)?, network: network?, config, tokenizer, marks })
    }

    /// The words in `samples`, which are mono at [`RATE`]; empty if there are none. Without a `language`
    /// it is detected. `prompt` is text whose script and spellings the words should follow.
    pub fn transcribe(&self, samples: &[f32], language: Option<&str>, prompt: &str) -> Result<String> {
        let encoded =
            self.tokenizer.encode(format!(" {}", prompt.trim()), false).map_err(|it| anyhow!(it))?;
        let hint = encoded.get_ids().iter().map(|id| *id as usize).take(MAX_PROMPT_TOKENS);
        let prompt = match prompt.trim() {
            "" => Vec::new(),
            _ => [self.marks.previous].into_iter().chain(hint).collect(),
        };
        let language = language.map(|code| self.language(code)).transpose()?;
        let mut transcript =
            Transcript { language, is_language_given: language.is_some(), prompt, text: String::new() };
        let mut rest = samples;
        while !rest.is_empty() {
            // The last window is left a few seconds too, since a scrap is heard badly.
            let cut = match rest.len() {
                all @ ..=WINDOW => all,
                all => quietest(rest, WINDOW * 2 / 3, WINDOW.min(all - 5 * RATE)),
            };
            self.add(&rest[..cut], &mut transcript)?;
            rest = &rest[cut..];
        }
        Ok(transcript.text)
    }

    /// The token of a code such as `zh` or `zh-TW`.
    fn language(&self, code: &str) -> Result<usize> {
        let short = code.trim().split(['-', '_']).next().unwrap_or_default().to_lowercase();
        let is_known = |token: &usize| match &self.marks.languages {
            Some(known) => known.contains(token),
            None => short == "en",
        };
        special(&self.tokenizer, &short).filter(is_known).with_context(|| {
            format!(
                "it knows no language `{code}`; set `stt.local.language` to a code such as `en`, or unset it"
            )
        })
    }

    fn add(&self, samples: &[f32], transcript: &mut Transcript) -> Result<()> {
        if !has_voice(samples) {
            return Ok(());
        }
        let (marks, heard) = (&self.marks, self.network.hear(&self.mel.of(samples)?)?);
        let opening = self.network.step(&heard, &mut Written::default(), marks.start)?;
        let silence = (opening.get(marks.no_speech).context(MISFIT)? - total(&opening)?).exp();
        let (mut tokens, mut language) = ([&transcript.prompt[..], &[marks.start]].concat(), None);
        if let Some(known) = &marks.languages {
            let (best, odds) = likeliest(opening.get(known.clone()).context(MISFIT)?)?;
            let kept = transcript.language.filter(|_| transcript.is_language_given || odds.exp() < SURE);
            tokens.extend([*language.insert(kept.unwrap_or(known.start + best)), marks.transcribe]);
        }
        let (mut words, mean_odds) = self.write(&heard, &tokens)?;
        if silence > NO_SPEECH && mean_odds < DOUBTFUL {
            return Ok(());
        }
        if let Some(period) = circle(&words) {
            if samples.len() > SHORTEST {
                let cut = quietest(samples, samples.len() / 3, samples.len() * 2 / 3);
                return self
                    .add(&samples[..cut], transcript)
                    .and_then(|()| self.add(&samples[cut..], transcript));
            }
            words.truncate(words.len() - CIRCLE.max(4 * period) + period);
        }
        let words = self.tokenizer.decode(&words, true).map_err(|error| anyhow!(error))?;
        transcript.language = language;
        transcript.append(words.replace('\u{fffd}', "").trim());
        Ok(())
    }

    /// The tokens that follow `opening`, and their mean log-probability.
    fn write(&self, heard: &Heard, opening: &[usize]) -> Result<(Vec<u32>, f32)> {
        let (mut written, mut words, mut sum) = (Written::default(), Vec::new(), 0.0);
        for token in opening {
            self.network.step(heard, &mut written, *token)?;
        }
        let mut last = self.marks.no_timestamps;
        while written.length < self.config.max_target_positions && circle(&words).is_none() {
            let mut logits = self.network.step(heard, &mut written, last)?;
            // As in Whisper's own decoder, it may not end before its first word.
            logits.truncate(self.marks.end + usize::from(!words.is_empty()));
            for token in self.config.suppress_tokens.iter().flatten() {
                logits.get_mut(*token).into_iter().for_each(|logit| *logit = f32::NEG_INFINITY);
            }
            let (token, odds) = likeliest(&logits)?;
            (last, sum) = (token, sum + odds);
            if token == self.marks.end {
                break;
            }
            words.push(token as u32);
        }
        let mean = sum / (words.len() + 1) as f32;
        Ok((words, mean))
    }
}

const MISFIT: &str = "its tokenizer has more tokens than its weights";

impl Transcript {
    fn append(&mut self, words: &str) {
        if !self.text.is_empty() && words.starts_with(|first| !is_unspaced(first)) {
            self.text.push(' ');
        }
        self.text.push_str(words);
    }
}

fn special(tokenizer: &Tokenizer, name: &str) -> Option<usize> {
    tokenizer.token_to_id(&format!("<|{name}|>")).map(|id| id as usize)
}

/// The logarithm of the sum of their exponentials.
fn total(logits: &[f32]) -> Result<f32> {
    Ok(Tensor::new(logits, &Device::Cpu)?.log_sum_exp(0)?.to_scalar()?)
}

/// The place of the greatest, and its log-probability.
fn likeliest(logits: &[f32]) -> Result<(usize, f32)> {
    let best = Tensor::new(logits, &Device::Cpu)?.argmax(0)?.to_scalar::<u32>()? as usize;
    Ok((best, logits.get(best).context(MISFIT)? - total(logits)?))
}

/// The length of the phrase that the last words only repeat, if they do.
fn circle(words: &[u32]) -> Option<usize> {
    (1..=words.len() / 4).find(|period| {
        let tail = words.len().checked_sub(CIRCLE.max(4 * period)).map(|start| &words[start..]);
        tail.is_some_and(|tail| tail[*period..] == tail[..tail.len() - period])
    })
}
