//! Engines that share one log, driven as a broker drives its shards.

use std::collections::{BTreeMap, BTreeSet};

use harken_matcher::{Engine, Notice};

use crate::story::Step;

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Steps(Vec<Step>),
    Grow(u16),
}

/// What came of an entry.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Said {
    /// By name.
    pub results: BTreeMap<String, Vec<String>>,
    pub answers: Vec<String>,
    /// Two shards may both say that their readers missed a result.
    pub notices: BTreeSet<String>,
    pub has_paused: bool,
}

pub(crate) struct Fleet {
    pub engines: Vec<Engine>,
    /// How many results have crossed between shards.
    pub crossed: usize,
    log: Vec<Entry>,
    /// A checkpoint of shard 0 that new shards start from, and how many entries it has seen.
    seed: (Vec<Vec<u8>>, usize),
}

fn take(entry: &Entry, engine: &mut Engine) -> Said {
    let mut said = Said::default();
    match entry {
        Entry::Grow(count) => said.answers.push(format!("{:?}", engine.grow(*count))),
        Entry::Steps(steps) => {
            for step in steps {
                let (lines, answer) = step.answer(engine);
                for line in lines.lines() {
                    let name = line.split(' ').nth(1).unwrap();
                    let results = said.results.entry(name.into()).or_default();
                    results.push(line.into());
                }
                match step {
                    // Only a shard that has a use for it can find it late.
                    Step::PushPast(_) if answer.contains("Err") => {
                        said.notices.insert("its past is late".into());
                    }
                    Step::PushPast(_) => {}
                    _ => said.answers.push(answer),
                }
            }
        }
    }
    for notice in engine.take_notices() {
        said.has_paused |= matches!(notice, Notice::Paused { .. });
        said.notices.insert(format!("{notice:?}"));
    }
    said
}

/// All that must be the same in every shard.
fn common(engine: &Engine) -> impl PartialEq + std::fmt::Debug {
    let all = engine.subscriptions();
    let all = all.map(|it| (it.name(), it.text(), it.shard(), it.is_preparing()));
    let cohorts = format!("{:?}", Vec::from_iter(engine.cohorts()));
    (Vec::from_iter(all), cohorts, engine.shards())
}

impl Fleet {
    pub(crate) fn new(mut first: Engine) -> Fleet {
        Fleet {
            seed: (first.checkpoint().into_parts(), 0),
            engines: vec![first],
            crossed: 0,
            log: Vec::new(),
        }
    }

    /// Has later shards start from shard 0 as it is now.
    pub(crate) fn renew_seed(&mut self) {
        self.seed = (self.engines[0].checkpoint().into_parts(), self.log.len());
    }

    pub(crate) fn restore(&mut self, shard: usize) {
        let parts = self.engines[shard].checkpoint().into_parts();
        self.engines[shard] = Engine::restore(&parts).unwrap();
    }

    fn boot(&mut self) {
        let mut engine = Engine::restore(&self.seed.0).unwrap();
        engine.set_shard(self.engines.len() as u16).unwrap();
        for entry in &self.log[self.seed.1..] {
            assert_eq!((engine.imports(), engine.running()), (0, 0));
            let said = take(entry, &mut engine);
            assert!(said.results.is_empty() && said.notices.is_empty());
        }
        self.engines.push(engine);
    }

    /// Gives every shard an entry, the highest first, and checks that they agree.
    pub(crate) fn take(&mut self, entry: &Entry) -> Said {
        while matches!(entry, Entry::Grow(count) if self.engines.len() < usize::from(*count)) {
            self.boot();
        }
        if let Entry::Steps(steps) = entry
            && let [before @ .., Step::Work] = &steps[..]
        {
            // Each outcome is an entry of its own, which all shards are given.
            let mut said = self.share(&Entry::Steps(before.into()));
            for id in self.engines[0].jobs() {
                let outcome = crate::mining::work(&self.engines[0], id, &[]);
                said.add(self.share(&Entry::Steps(vec![Step::Done(id, outcome)])));
            }
            return said;
        }
        self.share(entry)
    }

    fn share(&mut self, entry: &Entry) -> Said {
        self.log.push(entry.clone());
        let wanted = self.engines.iter().fold(0, |all, it| all | it.imports());
        let (mut all, mut exported) = (Said::default(), BTreeMap::<usize, Vec<u8>>::new());
        for (shard, engine) in self.engines.iter_mut().enumerate().rev() {
            let (imports, exports) = (engine.imports(), engine.exports());
            assert_eq!(exports, wanted >> shard & 1 == 1);
            assert!(imports.trailing_zeros() as usize > shard);
            for (_, bytes) in exported.iter().filter(|it| imports >> it.0 & 1 == 1) {
                self.crossed += engine.import(bytes).unwrap();
                assert_eq!(engine.import(bytes), Ok(0));
            }
            let mut said = take(entry, engine);
            exported.insert(shard, engine.take_exports());
            assert!(exports || exported[&shard].is_empty());
            assert!(said.results.keys().all(|it| !all.results.contains_key(it)));
            let answers = std::mem::take(&mut said.answers);
            assert!(
                exported.len() == 1 || answers == all.answers,
                "{answers:?}\n{:?}\n{}",
                all.answers,
                shown(&self.log)
            );
            all.answers = answers;
            all.add(said);
        }
        let first = common(&self.engines[0]);
        for engine in &self.engines[1..] {
            assert_eq!(common(engine), first, "{}", shown(&self.log));
        }
        let running: usize = self.engines.iter().map(Engine::running).sum();
        assert_eq!(self.engines[0].subscriptions().count(), running);
        all
    }
}

impl Said {
    fn add(&mut self, other: Said) {
        for (name, results) in other.results {
            self.results.entry(name).or_default().extend(results);
        }
        self.notices.extend(other.notices);
        self.has_paused |= other.has_paused;
    }
}

pub(crate) fn shown(log: &[Entry]) -> String {
    log.iter().map(|it| format!("\n{it:?}")).collect()
}
