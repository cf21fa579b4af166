//! Word and phrase subscriptions over real news stories, beside an Aho-Corasick automaton.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use harken_lang::Script;
use harken_matcher::{Engine, Mode};
use serde::Deserialize;

use crate::contenders::Matcher;
use crate::rate::Rounds;
use crate::table::{self, figure};
use crate::workload::{Random, SUBJECT, Stream};
use crate::{Outcome, data};

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// JSON lines with a field `body`, gzipped or not [default: data/news.ndjson.gz in HARKEN_SHARED]
    #[arg(long, value_name = "FILE")]
    stories: Option<PathBuf>,
    /// How many subscriptions
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
    #[command(flatten)]
    rounds: Rounds,
}

#[derive(Deserialize)]
struct Story<'a> {
    #[serde(borrow)]
    body: Cow<'a, str>,
}

/// One automaton for all phrases, run over a story's words.
struct Automaton {
    automaton: AhoCorasick,
    /// By pattern.
    ids: Vec<Vec<u32>>,
    /// By pattern: the last story that had it.
    seen_in: Vec<u64>,
    story: u64,
    words: Vec<u8>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let Some(file) = data::given_or_shared(options.stories.as_deref(), "news.ndjson.gz") else {
        println!("\n## News\n\nNot measured: `--stories FILE` names the data.");
        return Ok(());
    };
    let text = data::read(&file)?;
    let stories = Vec::from_iter(text.lines());
    let bodies = stories.iter().map(|story| words_of(story));
    let bodies: Vec<_> = bodies.collect::<Outcome<_>>()?;
    let phrases = draw_phrases(&bodies, options.size)?;
    let (mut engine, mut peer) = (load(&phrases)?, Automaton::new(&phrases)?);
    agree(&mut engine, &mut peer, &stories)?;

    let mut ids = Vec::new();
    let [ours, theirs] = [&mut engine as &mut dyn Matcher, &mut peer].map(|matcher| {
        options.rounds.cycling(&stories, |story| {
            ids.clear();
            matcher.find(story.as_bytes(), &mut ids);
            std::hint::black_box(&ids).len()
        })
    });
    let bare = (options.rounds).cycling(&bodies, |it| {
        peer.automaton.find_overlapping_iter(it).count()
    });
    table::begin(
        "News",
        &format!(
            "Stories a second on one thread, JSON bytes in and ids out, with the same ids for all {}. \
             The bare pass is given the words ready, and only counts.",
            stories.len()
        ),
        &[
            "subscriptions",
            "results a story",
            "harken",
            "Aho-Corasick",
            "ratio",
            "its bare pass",
        ],
    );
    table::row(&[
        figure(options.size.into()),
        figure(ours.results_per_event),
        figure(ours.events_per_second),
        figure(theirs.events_per_second),
        format!(
            "{}×",
            figure(ours.events_per_second / theirs.events_per_second)
        ),
        figure(bare.events_per_second),
    ]);
    Ok(())
}

fn words_of(story: &str) -> Outcome<String> {
    let story: Story<'_> = serde_json::from_str(story).map_err(|it| format!("a story: {it}"))?;
    if !story.body.is_ascii() {
        return Err("the automaton's side knows only the words of ASCII".into());
    }
    let mut words = Vec::new();
    spell_out(&story.body, &mut words);
    Ok(String::from_utf8_lossy(&words).into())
}

/// Lower-case words, each between single spaces.
fn spell_out(text: &str, words: &mut Vec<u8>) {
    words.clear();
    words.resize(text.len() + 2, b' ');
    let (mut length, mut is_in_word) = (1, false);
    for byte in text.bytes() {
        let is_letter = byte.is_ascii_alphanumeric();
        words[length] = if is_letter { byte | 0x20 } else { b' ' };
        length += usize::from(is_letter | is_in_word);
        is_in_word = is_letter;
    }
    words[length] = b' ';
    words.truncate(length + usize::from(is_in_word));
}

/// Half are one word, and a quarter each two and three. Every distinct one is as likely as another.
fn draw_phrases(bodies: &[String], count: u32) -> Outcome<Vec<String>> {
    let pools = [1, 2, 3].map(|length| {
        let mut distinct = BTreeSet::new();
        for body in bodies {
            let words = Vec::from_iter(body.split_whitespace());
            distinct.extend(words.windows(length).map(|it| it.join(" ")));
        }
        Vec::from_iter(distinct)
    });
    if pools.iter().any(Vec::is_empty) {
        return Err("no story has three words".into());
    }
    let draw = |id: u32| {
        let pool = &pools[[0, 1, 0, 2][id as usize % 4]];
        let random = &mut Random::at(Stream::Subscription, id.into());
        pool[random.between(0, pool.len() as i64 - 1) as usize].clone()
    };
    Ok((0..count).map(draw).collect())
}

fn load(phrases: &[String]) -> Outcome<Engine> {
    let statements = phrases.iter().enumerate().map(|(id, phrase)| {
        format!("subscription s{id} = from {SUBJECT} where body mentions \"{phrase}\";\n")
    });
    let (text, mut engine) = (String::from_iter(statements), Engine::new());
    let applied = engine.apply(Script::new("news.hk", text.as_bytes()), Mode::Add, 0);
    applied.map_err(|errors| errors[0].message().to_owned())?;
    Ok(engine)
}

fn agree(engine: &mut Engine, peer: &mut Automaton, stories: &[&str]) -> Outcome {
    for (line, story) in (1..).zip(stories) {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        engine.find(story.as_bytes(), &mut ours);
        peer.find(story.as_bytes(), &mut theirs);
        theirs.sort_unstable();
        if ours != theirs {
            return Err(format!("harken and Aho-Corasick disagree on line {line}"));
        }
    }
    Ok(())
}

impl Automaton {
    fn new(phrases: &[String]) -> Outcome<Automaton> {
        let mut ids = BTreeMap::<String, Vec<u32>>::new();
        for (id, phrase) in (0..).zip(phrases) {
            ids.entry(format!(" {phrase} ")).or_default().push(id);
        }
        let mut builder = AhoCorasick::builder();
        let automaton = builder.kind(Some(AhoCorasickKind::DFA)).build(ids.keys());
        Ok(Automaton {
            automaton: automaton.map_err(|error| error.to_string())?,
            seen_in: vec![0; ids.len()],
            ids: ids.into_values().collect(),
            story: 0,
            words: Vec::new(),
        })
    }
}

impl Matcher for Automaton {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let story: Story<'_> = serde_json::from_slice(event).expect("it was read before");
        spell_out(&story.body, &mut self.words);
        self.story += 1;
        for found in self.automaton.find_overlapping_iter(&self.words) {
            let pattern = found.pattern().as_usize();
            if std::mem::replace(&mut self.seen_in[pattern], self.story) != self.story {
                ids.extend(&self.ids[pattern]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_find_the_same_phrases() {
        let stories = [
            r#"{"body":"OPEC cut oil output,\nand oil rose 5.93 pct."}"#,
            r#"{"body":" Oil output fell; the soil is dry"}"#,
        ];
        let bodies = stories.map(|story| words_of(story).unwrap());
        assert_eq!(bodies[1], " oil output fell the soil is dry ");
        let phrases = draw_phrases(&bodies, 200).unwrap();
        let (mut engine, mut peer) = (load(&phrases).unwrap(), Automaton::new(&phrases).unwrap());
        agree(&mut engine, &mut peer, &stories).unwrap();
        let mut other = Automaton::new(&phrases[1..]).unwrap();
        assert!(agree(&mut engine, &mut other, &stories).is_err());
    }
}
