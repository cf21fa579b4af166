//! Remembers which events a table has let into whose state.
//!
//! A row may change long after an event has passed. Were every such change to cost an owner her
//! state, a busy table would leave her none, and she would learn of events that she never saw. So a
//! *witness* of each event is kept: the fields with which the rule looked into its tables, filed
//! under the keys that it looked up. A change of a row tries those again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use harken_lang::eval::{Scope, World};
use harken_lang::ir::{Expr, Function, Meta, TableOp, TestKind, Var};
use harken_lang::policy::{Policy, Rule};
use harken_lang::{Name, Path, TableName, Tables, Text};

use super::RuleTables;
use crate::checkpoint::{Codec, Read, Reader, Writer};
use crate::reader::Record;

/// For one owner and one rule.
const MOST_WITNESSES: usize = 1 << 16;
/// A change of one row tries no more than this many for an owner.
const MOST_OF_ONE_KEY: usize = 256;

/// What has happened to a table or a view.
#[derive(Clone, Copy)]
pub(in crate::engine) enum RowChange<'a> {
    Added(&'a Text),
    /// Or removed.
    Replaced(&'a Text),
    /// Any row may have changed, or the table has come or gone.
    All,
}

impl RowChange<'_> {
    pub(in crate::engine) fn of(key: &Text, is_new: bool) -> RowChange<'_> {
        match is_new {
            true => RowChange::Added(key),
            false => RowChange::Replaced(key),
        }
    }
}

#[derive(Default)]
pub(super) struct Witnesses {
    /// By rule, for those that rest on tables.
    questions: BTreeMap<u32, Question>,
    by_table: BTreeMap<TableName, Vec<u32>>,
    /// By rule, and then by owner.
    seen: BTreeMap<u32, BTreeMap<Name, Seen>>,
}

/// The part of a rule's condition that a table can change.
struct Question {
    condition: Expr,
    tables: Vec<TableName>,
    /// What it looks up. Nothing if any row can matter, as with `mentions`.
    keys: Option<Vec<Expr>>,
    /// The top-level fields that it reads.
    fields: BTreeSet<Text>,
    /// Whether more rows can only make it hold more often.
    only_grows: bool,
}

/// Shared with checkpoints until it changes.
#[derive(Clone, Default)]
pub(super) struct Seen {
    by_key: Arc<BTreeMap<Text, Vec<Arc<Record>>>>,
    count: usize,
    /// Whether some event could not be kept, so that any loss may concern her.
    is_incomplete: bool,
}

impl Witnesses {
    pub(super) fn new(policy: &Policy) -> Witnesses {
        let mut all = Witnesses::default();
        for (rule, number) in policy.rules().iter().zip(0..) {
            for table in rule.tables() {
                all.by_table.entry(table.clone()).or_default().push(number);
                all.questions
                    .entry(number)
                    .or_insert_with(|| Question::of(rule));
            }
        }
        all
    }

    pub(super) fn entries(&self) -> usize {
        self.iter().map(|it| it.2.count).sum()
    }

    pub(super) fn rest_on(&self, table: &TableName) -> bool {
        self.by_table.contains_key(table)
    }

    pub(super) fn note(&mut self, rule: u32, owner: &Name, event: &Record) {
        let (question, by_owner) = (&self.questions[&rule], self.seen.entry(rule).or_default());
        let seen = by_owner.entry(owner.clone()).or_default();
        if !seen.is_incomplete {
            let witness = Arc::new(question.witness(event));
            (question.keys_of(event).iter()).for_each(|key| seen.add(key, &witness));
        }
    }

    /// The rules that this change could turn against some event.
    pub(super) fn shaken_by(&self, table: &TableName, change: RowChange<'_>) -> Vec<u32> {
        let is_safe =
            |rule: &u32| matches!(change, RowChange::Added(_)) && self.questions[rule].only_grows;
        let rules = self.by_table.get(table).into_iter().flatten().copied();
        rules.filter(|it| !is_safe(it)).collect()
    }

    /// The owners whom `rule` let see an event that it no longer would. Their witnesses go.
    pub(super) fn withdraw(
        &mut self,
        rule: u32,
        change: RowChange<'_>,
        tables: RuleTables<'_>,
    ) -> Vec<Name> {
        let (question, mut losers) = (&self.questions[&rule], Vec::new());
        let has_tables = question.tables.iter().all(|it| tables.table(it).is_some());
        let fails = |it: &Arc<Record>| !Scope::of(&tables, &**it).passes(&question.condition);
        let Some(by_owner) = self.seen.get_mut(&rule) else {
            return losers;
        };
        by_owner.retain(|owner, seen| {
            let has_lost = seen.is_incomplete
                || !has_tables
                || match change {
                    RowChange::Added(key) | RowChange::Replaced(key) if question.keys.is_some() => {
                        seen.by_key.get(key).into_iter().flatten().any(fails)
                    }
                    _ => seen.by_key.values().flatten().any(fails),
                };
            losers.extend(has_lost.then(|| owner.clone()));
            !has_lost
        });
        losers
    }

    pub(super) fn take(&mut self, rule: u32) -> BTreeMap<Name, Seen> {
        self.seen.remove(&rule).unwrap_or_default()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &Name, &Seen)> {
        let by_rule = self.seen.iter();
        by_rule.flat_map(|(rule, all)| all.iter().map(|(owner, seen)| (*rule, owner, seen)))
    }

    /// Takes in witnesses of the same condition.
    pub(super) fn adopt(&mut self, rule: u32, owner: Name, more: &Seen) {
        if !self.questions.contains_key(&rule) {
            return;
        }
        let seen = self.seen.entry(rule).or_default().entry(owner).or_default();
        if more.is_incomplete || (seen.count == 0 && !seen.is_incomplete) {
            return seen.clone_from(more);
        }
        for (key, witnesses) in more.by_key.iter() {
            witnesses.iter().for_each(|it| seen.add(key, it));
        }
    }
}

impl Seen {
    fn add(&mut self, key: &Text, witness: &Arc<Record>) {
        let known = self.by_key.get(key).map_or(&[][..], Vec::as_slice);
        if self.is_incomplete || known.iter().any(|it| are_alike(it, witness)) {
            return;
        }
        if known.len() == MOST_OF_ONE_KEY || self.count == MOST_WITNESSES {
            *self = Seen {
                is_incomplete: true,
                ..Seen::default()
            };
            return;
        }
        let by_key = Arc::make_mut(&mut self.by_key);
        let known = by_key
            .entry(key.clone())
            .or_insert_with(|| Vec::with_capacity(1));
        known.push(witness.clone());
        self.count += 1;
    }
}

fn are_alike(one: &Record, other: &Record) -> bool {
    let pairs = || one.fields.iter().zip(&other.fields);
    (&one.subject, one.time, &one.headers) == (&other.subject, other.time, &other.headers)
        && one.fields.len() == other.fields.len()
        && pairs().all(|(a, b)| (&a.name, &a.value) == (&b.name, &b.value))
}

impl Codec for Seen {
    fn write(&self, out: &mut Writer) {
        out.put(&*self.by_key);
        out.put(&self.is_incomplete);
    }

    fn read(input: &mut Reader<'_>) -> Read<Seen> {
        let (by_key, is_incomplete): (BTreeMap<_, Vec<_>>, _) = input.get()?;
        Ok(Seen {
            count: by_key.values().map(Vec::len).sum(),
            by_key: by_key.into(),
            is_incomplete,
        })
    }
}

impl Question {
    fn of(rule: &Rule) -> Question {
        let conjuncts = rule.condition().conjuncts().iter();
        let condition = Expr::all_of(conjuncts.filter(|it| it.reads_world()).cloned().collect());
        let mut fields = BTreeSet::new();
        paths(&condition, |path| {
            fields.extend(path.first_keys().map(Text::from))
        });
        let mut looks = Vec::new();
        condition.walk(&mut |it| looks.extend(it.table().map(|_| key_of(it).cloned())));
        Question {
            tables: rule.tables().into(),
            keys: looks.into_iter().collect(),
            fields,
            only_grows: only_grows(&condition),
            condition,
        }
    }

    fn witness(&self, event: &Record) -> Record {
        let reads = |meta| {
            self.condition
                .contains(|it| *it == Expr::Meta(Var::FIRST, meta))
        };
        let fields = event
            .fields
            .iter()
            .filter(|it| self.fields.contains(&it.name));
        let mut witness = Record {
            time: event.time.filter(|_| reads(Meta::Time)),
            fields: fields.cloned().collect(),
            ..Record::default()
        };
        if reads(Meta::Subject) {
            witness.subject.clone_from(&event.subject);
        }
        if reads(Meta::Headers) {
            witness.headers.clone_from(&event.headers);
        }
        witness
    }

    /// At least one, so that a change of all rows finds it.
    fn keys_of(&self, event: &Record) -> Vec<Text> {
        let (no_tables, mut keys) = (Tables::new(), Vec::new());
        for key in self.keys.iter().flatten() {
            let value = Scope::of(&no_tables, event).get(key);
            value.for_each(|it| keys.extend(it.to_text()));
        }
        keys.extend(keys.is_empty().then(Text::default));
        keys
    }
}

/// What a look into a table takes for its key, if the event alone settles that.
fn key_of(look: &Expr) -> Option<&Expr> {
    let key = match look {
        Expr::Call(Function::Lookup(_), arguments) => arguments.first(),
        Expr::Test(test) if matches!(test.kind, TestKind::Table(TableOp::Has, _)) => {
            Some(&test.operand)
        }
        _ => None,
    };
    key.filter(|it| !it.reads_world() && it.is_local_to(Var::FIRST))
}

fn only_grows(condition: &Expr) -> bool {
    match condition {
        Expr::And(parts) | Expr::Or(parts) => parts.iter().all(only_grows),
        Expr::Test(test) if condition.table().is_some() => {
            !test.negated && !test.operand.reads_world()
        }
        _ => !condition.reads_world(),
    }
}

/// Visits the paths that a rule's condition reads of its event.
pub(super) fn paths(condition: &Expr, mut visit: impl FnMut(&Path)) {
    condition.walk(&mut |part| {
        if let Expr::Var(Var::FIRST, path) = part {
            visit(path);
        }
    });
}
