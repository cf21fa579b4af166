//! An export: whose data, for whom, and through which of the four mechanisms.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use harken_lang::{Duration, Time};
use harken_privacy::baskets::Scheme;
use harken_privacy::joint::{self, Epsilon, Measure};
use harken_privacy::records::{Field, Generaliser, Level};
use harken_privacy::watchlist::Rate;
use serde_json::Value;
use toml::Spanned;

use super::reader::{Reader, read_list};
use super::words;
use super::written::{self, Length, Text};

const LARGEST_BATCH: usize = 100_000;
const MOST_PARTIES: usize = 16;
/// A scheme travels with every release, and must leave room for the baskets.
const CATALOGUE_BYTES: usize = 256 << 10;
/// A watchlist's questions are padded to a multiple of this.
const FEWEST_KEYS: u64 = 8;

pub(in crate::gateway) struct Export {
    pub(in crate::gateway) name: String,
    pub(in crate::gateway) place: String,
    pub(in crate::gateway) owner: String,
    pub(in crate::gateway) query: String,
    pub(in crate::gateway) to: BTreeSet<String>,
    pub(in crate::gateway) kind: Kind,
    /// Of all that its section says of what leaves.
    pub(in crate::gateway) digest: String,
    pub(super) purpose: String,
    /// What leaves, in words, a line each.
    pub(super) terms: Vec<String>,
}

pub(in crate::gateway) enum Kind {
    Batches(Arc<Batches>),
    Total(Arc<Total>),
    Watchlist(Arc<Keys>),
}

pub(in crate::gateway) struct Batches {
    pub(in crate::gateway) treatment: Treatment,
    pub(in crate::gateway) size: usize,
    pub(in crate::gateway) wait: Duration,
    pub(in crate::gateway) since: Option<Time>,
}

pub(in crate::gateway) enum Treatment {
    Records { generaliser: Generaliser, k: usize },
    Baskets { scheme: Scheme, field: String },
}

pub(in crate::gateway) struct Total {
    pub(in crate::gateway) with: BTreeSet<String>,
    pub(in crate::gateway) question: joint::Question,
    /// What an answer calls each measure.
    pub(in crate::gateway) columns: Vec<String>,
    pub(in crate::gateway) noise: Option<Noise>,
    pub(in crate::gateway) step: Option<Duration>,
    pub(in crate::gateway) limit: Limit,
}

pub(in crate::gateway) struct Noise {
    pub(in crate::gateway) epsilon: Epsilon,
    pub(in crate::gateway) budget: Epsilon,
}

pub(in crate::gateway) struct Keys {
    pub(in crate::gateway) field: String,
    pub(in crate::gateway) within: Option<Duration>,
    pub(in crate::gateway) limit: Limit,
}

pub(in crate::gateway) struct Limit {
    pub(in crate::gateway) rate: Rate,
    /// As in `100 keys in 1d`.
    pub(in crate::gateway) text: String,
}

impl Treatment {
    /// Nothing of a smaller batch could leave.
    pub(in crate::gateway) fn fewest(&self) -> usize {
        match self {
            Self::Records { k, .. } => *k,
            Self::Baskets { .. } => 1,
        }
    }
}

impl Reader<'_> {
    pub(super) fn export(
        &self,
        name: &Text,
        export: &written::Export,
        mut section: Value,
    ) -> Result<Export> {
        let written::Export {
            records,
            baskets,
            total,
            watchlist,
            ..
        } = export;
        let (kind, terms) = match (records, baskets, total, watchlist) {
            (Some(records), None, None, None) => self.records(records)?,
            (None, Some(baskets), None, None) => self.baskets(baskets)?,
            (None, None, Some(total), None) => self.total(total, &export.to)?,
            (None, None, None, Some(watchlist)) => self.watchlist(watchlist)?,
            _ => {
                let kinds = "`records`, `baskets`, `total` and `watchlist`";
                return Err(self.at(name, format!("an export takes exactly one of {kinds}")));
            }
        };
        let to = self.peers(&export.to)?;
        if to.is_empty() && total.is_none() {
            return Err(self.at(&export.to, "`to` names nobody"));
        }
        if let Some(settings) = section.as_object_mut() {
            settings.retain(|key, _| key != "to" && key != "purpose");
        }
        section.sort_all_objects();
        Ok(Export {
            digest: crate::gateway::digest(&section)?,
            name: self.name(name)?,
            place: format!(
                "{}: export {}",
                self.place(name.span().start),
                name.get_ref()
            ),
            owner: export.owner.0.to_string(),
            query: self.query(&export.query, &export.owner.0)?,
            purpose: export.purpose.clone(),
            to,
            kind,
            terms,
        })
    }

    fn records(&self, section: &Spanned<written::Records>) -> Result<(Kind, Vec<String>)> {
        let (records, mut fields) = (section.get_ref(), Vec::new());
        for (name, written) in &records.identifying {
            let levels = written.iter().map(|level| self.levels(name, level));
            let levels = levels.collect::<Result<Vec<_>>>()?.concat();
            let field = Field::identifying(name.get_ref(), levels);
            Generaliser::new(2, vec![field.clone()]).map_err(|error| self.at(name, error))?;
            fields.push(field);
        }
        for (name, written) in &records.other {
            for level in self.levels(name, written)?.into_iter().take(1) {
                let alone = Field::identifying(name.get_ref(), vec![level.clone()]);
                Generaliser::new(2, vec![alone]).map_err(|error| self.at(name, error))?;
                fields.push(Field::other(name.get_ref(), level));
            }
        }
        let k = records.k;
        let mut generaliser =
            Generaliser::new(k, fields).map_err(|error| self.at(section, error))?;
        if let Some(person) = &records.person {
            let distinct = generaliser.distinct_by(person.get_ref());
            generaliser = distinct.map_err(|error| self.at(person, error))?;
        }
        let batches = Batches {
            treatment: Treatment::Records { generaliser, k },
            size: self.batch(&records.batch, 1000)?,
            wait: self.length_or(&records.wait, 3600)?,
            since: records.since.as_ref().map(|since| since.0),
        };
        if batches.size < k {
            let problem = format!("no batch of {} has {k} records alike", batches.size);
            return Err(self.at(section, problem));
        }
        let terms = words::records(records, &batches);
        Ok((Kind::Batches(batches.into()), terms))
    }

    fn levels(&self, field: &Text, level: &written::Level) -> Result<Vec<Level>> {
        Ok(vec![match level {
            written::Level::Exact => Level::Exact,
            written::Level::Round(step) => Level::Round(*step),
            written::Level::Bands(width) => Level::Bands(*width),
            written::Level::Intervals(bounds) => Level::Intervals(bounds.clone()),
            written::Level::Time(span) => Level::Time(span.0.to_std()),
            written::Level::Month => Level::Month,
            written::Level::Year => Level::Year,
            written::Level::Prefix(length) => Level::Prefix(*length),
            written::Level::Suppress => Level::Suppress,
            written::Level::Taxonomy(paths) => {
                return Level::taxonomy(paths).map_err(|error| self.at(field, error));
            }
        }])
    }

    fn baskets(&self, section: &Spanned<written::Baskets>) -> Result<(Kind, Vec<String>)> {
        let baskets = section.get_ref();
        let catalogue = match (&baskets.catalogue, &baskets.catalogue_file) {
            (Some(items), None) => items.clone(),
            (None, Some(path)) => {
                let items = read_list(&self.beside(path.get_ref()));
                items.map_err(|error| self.at(path, format!("{error:#}")))?
            }
            _ => return Err(self.at(section, "give either `catalogue` or `catalogue_file`")),
        };
        if serde_json::to_vec(&catalogue)?.len() > CATALOGUE_BYTES {
            return Err(self.at(section, "the catalogue is larger than 256 KiB"));
        }
        let scheme = Scheme::builder(catalogue).breach(baskets.prior, baskets.posterior);
        let mut scheme = scheme.cut(baskets.cut);
        if let Some(items) = baskets.max_items {
            scheme = scheme.max_items(items);
        }
        if let Some(size) = baskets.itemsets_up_to {
            scheme = scheme.itemsets_up_to(size);
        }
        let scheme = scheme.build().map_err(|error| self.at(section, error))?;
        let batches = Batches {
            treatment: Treatment::Baskets {
                scheme: scheme.clone(),
                field: baskets.field.clone(),
            },
            size: self.batch(&baskets.batch, 10_000)?,
            wait: self.length_or(&baskets.wait, 3600)?,
            since: baskets.since.as_ref().map(|since| since.0),
        };
        let terms = words::baskets(baskets, &scheme, &batches);
        Ok((Kind::Batches(batches.into()), terms))
    }

    fn batch(&self, size: &Option<Spanned<usize>>, default: usize) -> Result<usize> {
        match size {
            None => Ok(default),
            Some(size) if (1..=LARGEST_BATCH).contains(size.get_ref()) => Ok(*size.get_ref()),
            Some(size) => Err(self.at(size, format!("a batch has 1 to {LARGEST_BATCH} results"))),
        }
    }

    fn total(
        &self,
        section: &Spanned<written::Total>,
        to: &Spanned<Vec<Text>>,
    ) -> Result<(Kind, Vec<String>)> {
        let (written, invalid) = (section.get_ref(), |error| self.at(section, error));
        let with = self.peers(&written.with)?;
        if !(2..MOST_PARTIES).contains(&with.len()) {
            let problem = format!(
                "a total takes 2 to {} other parties; of two in all, each would learn the other's part",
                MOST_PARTIES - 1
            );
            return Err(self.at(&written.with, problem));
        }
        if let Some(asker) = to
            .get_ref()
            .iter()
            .find(|name| !with.contains(name.get_ref()))
        {
            let problem = format!(
                "only a party can ask, and `with` lacks {:?}",
                asker.get_ref()
            );
            return Err(self.at(asker, problem));
        }
        let count = written.count.then(|| ("count".to_owned(), Measure::Count));
        let sums = written
            .sum
            .iter()
            .map(|(field, &written::Sum { min, max, decimals })| {
                (
                    format!("sum_{field}"),
                    Measure::Sum {
                        field: field.clone(),
                        min,
                        max,
                        decimals,
                    },
                )
            });
        let (columns, measures): (Vec<_>, Vec<_>) = count.into_iter().chain(sums).unzip();
        if measures.is_empty() {
            return Err(self.at(section, "a total needs `count = true`, or a `sum`"));
        }
        let mut question = joint::Question::new(measures).map_err(invalid)?;
        if let Some((by, groups)) =
            self.both(section, ("by", &written.by), ("groups", &written.groups))?
        {
            question = question.group_by(by, groups.clone()).map_err(invalid)?;
        }
        let rows = ("rows_per_person", &written.rows_per_person);
        if let Some((person, rows)) = self.both(section, ("person", &written.person), rows)? {
            question = question.per_person(person, *rows).map_err(invalid)?;
        }
        let noise = self.both(
            section,
            ("epsilon", &written.epsilon),
            ("budget", &written.budget),
        )?;
        let noise = noise
            .map(|(epsilon, budget)| self.noise(epsilon, budget))
            .transpose()?;
        if let Some(noise) = &noise {
            question = question.with_noise(noise.epsilon);
        }
        let total = Total {
            with,
            question,
            columns,
            noise,
            step: written
                .step
                .as_ref()
                .map(|step| self.length(step))
                .transpose()?,
            limit: self.limit(&written.limit, &written.per, "question")?,
        };
        let terms = words::total(written, &total);
        Ok((Kind::Total(total.into()), terms))
    }

    fn noise(&self, epsilon: &Spanned<f64>, budget: &Spanned<f64>) -> Result<Noise> {
        let read =
            |it: &Spanned<f64>| Epsilon::new(*it.get_ref()).map_err(|error| self.at(it, error));
        let noise = Noise {
            epsilon: read(epsilon)?,
            budget: read(budget)?,
        };
        match noise.epsilon <= noise.budget {
            true => Ok(noise),
            false => Err(self.at(budget, "the budget is less than one answer's `epsilon`")),
        }
    }

    /// Two settings that make sense only together.
    pub(super) fn both<'a, S, A, B>(
        &self,
        section: &Spanned<S>,
        (first, a): (&str, &'a Option<A>),
        (second, b): (&str, &'a Option<B>),
    ) -> Result<Option<(&'a A, &'a B)>> {
        match a.is_some() == b.is_some() {
            true => Ok(a.as_ref().zip(b.as_ref())),
            false => Err(self.at(
                section,
                format!("give both `{first}` and `{second}`, or neither"),
            )),
        }
    }

    fn watchlist(&self, section: &Spanned<written::Watchlist>) -> Result<(Kind, Vec<String>)> {
        let written = section.get_ref();
        if *written.limit.get_ref() < FEWEST_KEYS {
            let problem = format!("any question counts as {FEWEST_KEYS} keys or more");
            return Err(self.at(&written.limit, problem));
        }
        let keys = Keys {
            field: written.field.clone(),
            within: written
                .within
                .as_ref()
                .map(|within| self.length(within))
                .transpose()?,
            limit: self.limit(&written.limit, &written.per, "key")?,
        };
        let terms = words::watchlist(&keys);
        Ok((Kind::Watchlist(keys.into()), terms))
    }

    pub(super) fn limit(&self, limit: &Spanned<u64>, per: &Length, noun: &str) -> Result<Limit> {
        let (most, per) = (*limit.get_ref(), self.length(per)?);
        let rate = Rate::new(most, per.to_std());
        Ok(Limit {
            rate: rate.map_err(|_| self.at(limit, "a limit must be above 0"))?,
            text: format!("{most} {noun}{} in {per}", if most == 1 { "" } else { "s" }),
        })
    }
}
