//! Copies a project's definitions, so that they outlast edits and removals.
//!
//! Invariant: a snapshot holds statements and no data: no row, no result, nothing that a model has
//! learnt, and no comment. Each definition comes after those that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use harken_lang::ir::{Comparison, Expr, TestKind};
use harken_lang::text::TextOp;
use harken_lang::{Declaration, DeclarationKind, Name, Subscription, Text, Value, spelt};
use serde::{Deserialize, Serialize};

use super::text;

/// The most that one snapshot holds.
pub const MOST_DEFINITIONS: usize = 64;
/// Of all its texts and parameters together.
pub(super) const SNAPSHOT_BYTES: usize = 64 << 10;
const MOST_PHRASES: usize = 32;
const PHRASE_BYTES: usize = 128;

/// What a statement makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Subscription,
    View,
    Trigger,
    Aggregate,
    ModelType,
    Model,
}

impl Kind {
    /// Declarations have one set of names, and the others another.
    pub(super) fn is_declaration(self) -> bool {
        matches!(self, Self::Aggregate | Self::ModelType | Self::Model)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            "subscription",
            "view",
            "trigger",
            "aggregate",
            "model type",
            "model",
        ];
        out.pad(names[*self as usize])
    }
}

/// One statement of a snapshot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    /// What it makes.
    pub kind: Kind,
    /// What its owner called that.
    pub name: String,
    /// The whole statement, without its `;`.
    pub text: String,
    /// As JSON texts, since a value may nest deeper than a checkpoint can.
    pub parameters: BTreeMap<String, String>,
    /// If not, it is here only because another needs it.
    pub(super) is_attached: bool,
    /// The places of the definitions that it names.
    pub(super) needs: Vec<usize>,
    /// The subjects that it reads, others' topics included.
    pub(super) reads: Vec<String>,
    /// The tables that it reads, views aside.
    pub(super) tables: Vec<String>,
    /// The texts that it looks for.
    pub(super) phrases: Vec<String>,
}

/// The definitions are too many or too long.
#[derive(Debug)]
pub struct TooLarge;

impl fmt::Display for TooLarge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "with all that they need, a project's definitions may be {MOST_DEFINITIONS}, and take {} KiB",
            SNAPSHOT_BYTES >> 10
        )
    }
}

impl std::error::Error for TooLarge {}

/// These of one owner's subscriptions and declarations, and all of hers that they need. A name that
/// `find` does not know is passed over.
pub fn snapshot(
    subscriptions: &[Name],
    declarations: &[Declaration],
    find: &dyn Fn(&Name) -> Option<Subscription>,
) -> Result<Vec<Definition>, TooLarge> {
    let mut copier = Copier {
        find,
        places: BTreeMap::new(),
        definitions: Vec::new(),
        bytes: 0,
    };
    let mut attached = Vec::new();
    for declaration in declarations {
        attached.extend(copier.declaration(declaration)?);
    }
    for name in subscriptions {
        attached.extend(copier.subscription(name)?);
    }
    let mut definitions = copier.definitions;
    for at in attached {
        definitions[at].is_attached = true;
    }
    Ok(definitions)
}

struct Copier<'a> {
    find: &'a dyn Fn(&Name) -> Option<Subscription>,
    /// By whether it is a declaration, and its name. One that is being copied has no place yet.
    places: BTreeMap<(bool, Name), Option<usize>>,
    definitions: Vec<Definition>,
    bytes: usize,
}

impl Copier<'_> {
    fn subscription(&mut self, name: &Name) -> Result<Option<usize>, TooLarge> {
        if let Some(place) = self.places.get(&(false, name.clone())) {
            return Ok(*place);
        }
        let Some(it) = (self.find)(name) else {
            return Ok(None);
        };
        let kind = match (it.is_view(), it.template()) {
            (true, _) => Kind::View,
            (_, Some(_)) => Kind::Trigger,
            _ => Kind::Subscription,
        };
        let mut copy = self.begin(kind, name, &statement(name, it.text()), it.parameters())?;
        let (own, others): (BTreeSet<_>, _) =
            it.topics().partition(|of| of.owner == it.topic().owner);
        for name in own.iter().map(|it| &it.name).chain(it.uses().views()) {
            copy.needs.extend(self.subscription(name)?);
        }
        for declaration in it.uses().declarations() {
            copy.needs.extend(self.declaration(declaration)?);
        }
        copy.reads
            .extend(it.sources().iter().map(ToString::to_string));
        copy.reads.extend(others.iter().map(ToString::to_string));
        let tables = it.tables_at().filter(|it| !it.0.is_view());
        copy.tables
            .extend(BTreeSet::from_iter(tables.map(|it| it.0.name.to_string())));
        copy.phrases = phrases(&it);
        Ok(self.finish(name, copy))
    }

    fn declaration(&mut self, it: &Declaration) -> Result<Option<usize>, TooLarge> {
        if let Some(place) = self.places.get(&(true, it.name().clone())) {
            return Ok(*place);
        }
        let kind = match it.kind() {
            DeclarationKind::Aggregate => Kind::Aggregate,
            DeclarationKind::ModelType => Kind::ModelType,
            _ => Kind::Model,
        };
        let mut copy = self.begin(kind, it.name(), it.text(), it.parameters())?;
        for part in it.uses().declarations() {
            copy.needs.extend(self.declaration(part)?);
        }
        Ok(self.finish(it.name(), copy))
    }

    fn begin(
        &mut self,
        kind: Kind,
        name: &Name,
        text: &str,
        parameters: &[(Text, Value)],
    ) -> Result<Definition, TooLarge> {
        let parameters = text::as_json(parameters);
        self.bytes += text.len() + parameters.values().map(String::len).sum::<usize>();
        self.places
            .insert((kind.is_declaration(), name.clone()), None);
        if self.places.len() > MOST_DEFINITIONS || self.bytes > SNAPSHOT_BYTES {
            return Err(TooLarge);
        }
        Ok(Definition {
            kind,
            name: name.to_string(),
            text: text::tidied(text).unwrap_or_default(),
            parameters,
            is_attached: false,
            needs: Vec::new(),
            reads: Vec::new(),
            tables: Vec::new(),
            phrases: Vec::new(),
        })
    }

    fn finish(&mut self, name: &Name, copy: Definition) -> Option<usize> {
        let place = Some(self.definitions.len());
        self.places
            .insert((copy.kind.is_declaration(), name.clone()), place);
        self.definitions.push(copy);
        place
    }
}

/// The engine holds the whole statement of a view or a trigger, and of a subscription only its query.
pub(super) fn statement(name: &Name, held: &str) -> String {
    match held
        .get(..4)
        .is_some_and(|it| it.eq_ignore_ascii_case("from"))
    {
        true => format!("subscription {} = {held}", spelt(name)),
        false => held.to_owned(),
    }
}

/// The first few texts that a subscription's steps look for. Those that they rule out do not count.
pub fn phrases(subscription: &Subscription) -> Vec<String> {
    let mut found = Vec::new();
    let template = subscription.template().map(|it| it.0);
    for query in [&subscription.plan().query].into_iter().chain(template) {
        query
            .steps()
            .for_each(|it| sought(&it.condition, &mut found));
    }
    let mut phrases = Vec::new();
    for value in found {
        value.for_each(|it| phrases.extend(it.as_str().filter(|it| it.len() <= PHRASE_BYTES)));
    }
    phrases
        .into_iter()
        .take(MOST_PHRASES)
        .map(str::to_owned)
        .collect()
}

fn sought<'a>(condition: &'a Expr, found: &mut Vec<&'a Value>) {
    let constant = |expr: &'a Expr| match expr {
        Expr::Const(value) => Some(value),
        _ => None,
    };
    match condition {
        Expr::Not(_) => {}
        Expr::Test(test) if test.negated => {}
        Expr::Test(test) => match &test.kind {
            TestKind::Compare(Comparison::Equal, other) => found.extend(constant(other)),
            TestKind::In(set) => found.extend(set.members()),
            TestKind::Text(op, texts, _) if *op != TextOp::InBlock => found.push(texts),
            TestKind::Near(one, _, other) => {
                found.extend([one, other].into_iter().filter_map(constant))
            }
            _ => {}
        },
        other => other.children(|it| sought(it, found)),
    }
}
