//! Says in plain words what a file lets out and in, and which rights that takes.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use harken_privacy::baskets::Scheme;
use harken_sdk::wire::gateway::questions;
use serde_json::Value;

use super::export::{Batches, Keys, Total};
use super::written::{self, Level};
use super::{File, Question};
use crate::gateway::home::arrivals;

fn list(items: impl IntoIterator<Item: Display>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => write!(f, "exact"),
            Self::Round(step) => write!(f, "rounded to {step}"),
            Self::Bands(width) => write!(f, "in bands of {width}"),
            Self::Intervals(bounds) => write!(f, "in intervals cut at {}", list(bounds, ", ")),
            Self::Time(span) => write!(f, "rounded down to {}", span.0),
            Self::Month => write!(f, "its month"),
            Self::Year => write!(f, "its year"),
            Self::Prefix(length) => write!(f, "its first {length} characters"),
            Self::Taxonomy(_) => write!(f, "its class in a taxonomy"),
            Self::Suppress => write!(f, "suppressed"),
        }
    }
}

fn batching(batches: &Batches) -> String {
    let Batches {
        size, wait, since, ..
    } = batches;
    let past = since.map(|since| format!(", beginning with the history from {since}"));
    format!(
        "in batches of {size}, or fewer after {wait}{}",
        past.unwrap_or_default()
    )
}

pub(super) fn records(records: &written::Records, batches: &Batches) -> Vec<String> {
    let crowd = match &records.person {
        Some(person) => format!("people, told apart by {}", person.get_ref()),
        None => "records".into(),
    };
    let mut lines = vec![
        format!("records, {}", batching(batches)),
        format!(
            "in a batch, each set of identifying values is shared by at least {} {crowd}",
            records.k
        ),
    ];
    for (name, levels) in &records.identifying {
        lines.push(format!(
            "{} (identifying): {}",
            name.get_ref(),
            list(levels, ", else ")
        ));
    }
    for (name, level) in &records.other {
        lines.push(format!("{}: {level}, however rare", name.get_ref()));
    }
    lines
}

pub(super) fn baskets(
    baskets: &written::Baskets,
    scheme: &Scheme,
    batches: &Batches,
) -> Vec<String> {
    let percent = |share: f64| (share * 1e6).round() / 1e4;
    let (prior, posterior) = (percent(baskets.prior), percent(baskets.posterior));
    let size = scheme.itemsets_up_to();
    vec![
        format!("randomised baskets, {}", batching(batches)),
        format!(
            "{}: only the {} items of the catalogue",
            baskets.field,
            scheme.catalogue().len()
        ),
        format!("no belief about a basket of at most {prior}% rises above {posterior}%"),
        format!(
            "a million baskets give the support of {size} items with a standard error of about {:.2} points",
            100.0 * scheme.standard_error(size, 1_000_000)
        ),
    ]
}

pub(super) fn total(written: &written::Total, total: &Total) -> Vec<String> {
    let mut lines = vec![format!(
        "a masked share of a total with {}: {}",
        list(&total.with, ", "),
        list(&total.columns, ", ")
    )];
    for (field, written::Sum { min, max, .. }) in &written.sum {
        lines.push(format!(
            "each {field} counts as no less than {min} and no more than {max}"
        ));
    }
    if let Some((by, groups)) = written.by.as_ref().zip(written.groups.as_ref()) {
        lines.push(format!("by {by}: {}", list(groups, ", ")));
    }
    if let Some((person, rows)) = written.person.as_ref().zip(written.rows_per_person) {
        lines.push(format!("at most {rows} results count for each {person}"));
    }
    lines.push(
        match written.epsilon.as_ref().zip(written.budget.as_ref()) {
            Some((epsilon, budget)) => format!(
                "with noise: each answer costs an epsilon of {}, from a budget of {}",
                epsilon.get_ref(),
                budget.get_ref()
            ),
            None => "exact, so two answers show what changed between them".into(),
        },
    );
    lines.push(match total.step {
        Some(step) => format!("over any period in steps of {step}"),
        None => "over all time".into(),
    });
    lines.push(format!("at most {}, for each asker", total.limit.text));
    lines
}

pub(super) fn watchlist(keys: &Keys) -> Vec<String> {
    let when = keys.within.map(|within| format!(" in the last {within}"));
    vec![
        format!(
            "whether a key that the peer names was seen as {}{}",
            keys.field,
            when.unwrap_or_default()
        ),
        "roughly how many keys were seen".into(),
        format!("at most {}, for each peer", keys.limit.text),
    ]
}

impl Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.exports.is_empty() {
            writeln!(f, "nothing is exported")?;
        }
        for export in &self.exports {
            let to = match export.to.is_empty() {
                true => "for our own questions only".into(),
                false => format!("to {}", list(&export.to, ", ")),
            };
            writeln!(f, "export {} {to}: {}", export.name, export.purpose.trim())?;
            writeln!(
                f,
                "  of what {} may see {}",
                export.owner,
                list(export.query.lines(), "\n    ")
            )?;
            export
                .terms
                .iter()
                .try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        for import in &self.imports {
            let (name, peer) = (&import.name, &import.peer);
            writeln!(
                f,
                "import {name}: {peer}'s {} appears on topics.{}.{name}",
                import.export, import.owner
            )?;
            if let Some(limit) = &import.limit {
                writeln!(f, "  at most {}", limit.text)?;
            }
        }
        for question in &self.questions {
            let Question {
                name,
                owner,
                export,
                ..
            } = &**question;
            match &question.peer {
                Some(peer) => writeln!(
                    f,
                    "question {name}: {owner} may look keys up in {peer}'s {export}"
                )?,
                None => writeln!(f, "question {name}: {owner} may ask for the total {export}")?,
            }
        }
        Ok(())
    }
}

impl File {
    /// The statements that a policy needs for the imports and questions, if the gateway logs in as
    /// `login`. Exports need none but what their owners are to see.
    pub(crate) fn rights(&self, login: &str) -> String {
        let quoted = |subject: String| Value::from(subject);
        let imports = self.imports.iter().map(|it| (&it.owner, &it.name));
        let asked = self.questions.iter().map(|it| (&it.owner, &it.name));
        let topics = Vec::from_iter(imports.chain(asked.clone()));
        let exporters = self.exports.iter().map(|export| &export.owner);
        let owners = BTreeSet::from_iter(exporters.chain(topics.iter().map(|(owner, _)| *owner)));
        let is_admin = owners.iter().any(|owner| *owner != login);
        let mut lines = Vec::from_iter(is_admin.then(|| format!("admin {};", spelled(login))));
        for (owner, name) in topics {
            let subject = quoted(arrivals(owner, name));
            lines.push(format!("allow {} on {subject};", spelled(owner)));
            if !is_admin {
                lines.push(format!("allow {} to publish on {subject};", spelled(login)));
            }
        }
        for (owner, name) in asked {
            let (subject, owner) = (quoted(questions(owner, name)), spelled(owner));
            lines.push(format!("allow {owner} on {subject};"));
        }
        for export in &self.exports {
            let (name, owner) = (&export.name, spelled(&export.owner));
            lines.push(format!(
                "-- and a rule for {owner} on what the export {name} is to read"
            ));
        }
        list(lines, "\n")
    }
}

/// An owner as a policy names her.
fn spelled(owner: &str) -> String {
    let is_word = owner.starts_with(|c: char| c.is_ascii_alphabetic())
        && owner.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_word {
        true => owner.to_owned(),
        false => format!("`{}`", owner.replace('`', "``")),
    }
}
