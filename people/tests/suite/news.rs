//! The ranking on Reuters-21578, taught by simulated clicks. `docs/inbox.md` has the method.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use harken_lang::{Object, Value};
use harken_people::{Interests, Item, Lesson, Reader, rank};

const TOPICS: [&str; 4] = ["earn", "acq", "grain", "crude"];
const SEEDS: u64 = 3;
const CLICKS: usize = 100;
/// Clicks fall on the stories before this one, and precision is measured on the rest.
const FIRST_LATER: usize = 3000;
const CANDIDATES: usize = 1000;
const PAGE: usize = 20;
const NEW_AT_EACH_VISIT: usize = 20;

struct News {
    items: Vec<Item>,
    labels: Vec<Value>,
}

impl News {
    fn read() -> Self {
        let shared = std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED names the data");
        let file = std::fs::File::open(Path::new(&shared).join("data/news.ndjson.gz")).unwrap();
        let (mut reader, mut items, mut labels) = (Reader::default(), Vec::new(), Vec::new());
        for line in BufReader::new(flate2::read::GzDecoder::new(file)).lines() {
            let Value::Object(story) = Value::from_json(line.unwrap().as_bytes()).unwrap() else {
                panic!("a story is an object");
            };
            let mut story = Object::clone(&story);
            labels.push(story.shift_remove("topics").unwrap_or_default());
            // People gave these labels too.
            story.shift_remove("places");
            items.push(reader.item("news", &story.into()));
        }
        Self { items, labels }
    }

    fn is_about(&self, story: usize, topic: &str) -> bool {
        self.labels[story].elements().contains(&topic.into())
    }

    /// The first page of an inbox that holds these stories.
    fn page(
        &self,
        stories: Range<usize>,
        seen: &BTreeSet<usize>,
        lessons: &[Lesson],
    ) -> Vec<usize> {
        let newest = Vec::from_iter(
            stories
                .rev()
                .take(CANDIDATES)
                .filter(|it| !seen.contains(it)),
        );
        let items = newest.iter().map(|it| &self.items[*it]);
        let order = rank(&Interests::default(), lessons, items).page(PAGE);
        order.into_iter().map(|at| newest[at]).collect()
    }

    fn items_of(&self, stories: &[usize]) -> Vec<Item> {
        stories.iter().map(|it| self.items[*it].clone()).collect()
    }

    /// She looks at place `k` with probability `1/√k`, and opens 90% of what she sees of her topic
    /// and 5% of the rest.
    fn clicks(&self, topic: &str, seed: u64) -> Vec<Lesson> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut lessons, mut seen, mut arrived) = (Vec::new(), BTreeSet::new(), 0);
        while lessons.len() < CLICKS {
            arrived = FIRST_LATER.min(arrived + NEW_AT_EACH_VISIT);
            let mut passed = Vec::new();
            for (place, story) in (1..).zip(self.page(0..arrived, &seen, &lessons)) {
                let appeal = if self.is_about(story, topic) {
                    0.9
                } else {
                    0.05
                };
                if lessons.len() < CLICKS && random.f64() < appeal / f64::from(place).sqrt() {
                    lessons.push(Lesson::opened(&self.items[story], &self.items_of(&passed)));
                    seen.insert(story);
                } else {
                    passed.push(story);
                }
            }
        }
        lessons
    }

    /// The mean over inboxes of 500 later stories, which begin 100 stories apart.
    fn precision_at_10(&self, topic: &str, lessons: &[Lesson]) -> f64 {
        let starts = (FIRST_LATER..=self.items.len() - 500).step_by(100);
        let pages = starts.map(|start| self.page(start..start + 500, &BTreeSet::new(), lessons));
        let tops = Vec::from_iter(pages.flat_map(|page| page.into_iter().take(10)));
        tops.iter().filter(|it| self.is_about(**it, topic)).count() as f64 / tops.len() as f64
    }
}

#[test]
#[ignore = "needs the data in HARKEN_SHARED"]
fn a_hundred_simulated_clicks_triple_precision_at_10_over_newest_first() {
    let news = News::read();
    let page = news.page(0..100, &BTreeSet::new(), &[]);
    assert!(
        page.into_iter().eq((80..100).rev()),
        "untaught, the newest come first"
    );
    let mean = |each: [f64; 4]| each.iter().sum::<f64>() / 4.0;
    let newest = TOPICS.map(|topic| news.precision_at_10(topic, &[]));
    println!(
        "{TOPICS:?}\nnewest first {newest:.3?}, mean {:.3}",
        mean(newest)
    );
    for seed in 1..=SEEDS {
        let learnt = TOPICS.map(|topic| news.precision_at_10(topic, &news.clicks(topic, seed)));
        println!("seed {seed}       {learnt:.3?}, mean {:.3}", mean(learnt));
        assert!(mean(learnt) >= 3.0 * mean(newest));
    }
}
