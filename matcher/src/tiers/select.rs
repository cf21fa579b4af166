//! Queries that are answered when their event arrives.

use std::sync::Arc;

use harken_lang::Value;
use harken_lang::eval::Scope;
use harken_lang::ir::Var;

use super::Work;
use super::debut::Trigger;
use super::view::View;
use crate::checkpoint::codec;
use crate::reader::Record;

/// An event, or one element of its `each`.
#[derive(Clone)]
pub(super) struct Row {
    pub record: Arc<Record>,
    pub element: Option<(Var, Value)>,
    /// The element's place in its list.
    pub place: u64,
}

codec!(Row {
    record,
    element,
    place
});

impl Row {
    /// The rows of an event, whether or not they pass the first step's condition.
    #[inline]
    pub(super) fn all<'a>(
        record: &'a Arc<Record>,
        view: &View<'_>,
    ) -> impl Iterator<Item = Row> + use<'a> {
        let elements = Scope::of(view, &**record).rows(view.program.query.each.as_ref());
        elements.zip(0..).map(|(element, place)| Row {
            record: record.clone(),
            element,
            place,
        })
    }

    #[inline]
    pub(super) fn scope<'a>(&'a self, view: &'a View<'a>) -> Scope<'a, Record> {
        let mut scope = Scope::of(view, &*self.record);
        if let Some((var, element)) = &self.element {
            scope.set(*var, element.clone());
        }
        scope
    }

    /// Gives the row's result, if it has one.
    pub(super) fn conclude(
        &self,
        view: &View<'_>,
        drafts: &mut super::Drafts,
    ) -> harken_lang::eval::Outcome<bool> {
        let (mut scope, record) = (self.scope(view), &self.record);
        let (order, causes) = (
            (
                [record.number, self.place, 0],
                Trigger::event(record.is_past),
            ),
            record.causes.iter().copied(),
        );
        Ok(scope.holds(&view.program.query.first.condition)?
            && drafts.add(view, &mut scope, order, causes, |out| {
                out.extend_from_slice(&record.json)
            })?)
    }
}

pub(super) fn run(record: &Arc<Record>, work: &mut Work<'_>) {
    if work.view.head.instance == super::TAP {
        return work.drafts.tap(work.view.head.own.slot() as u32, record);
    }
    for row in Row::all(record, &work.view) {
        row.conclude(&work.view, work.drafts)
            .expect("it does not look ahead");
    }
}
