//! Joins. Each side's events lie in a store under the join's keys, and an event of one side looks
//! through those of the other that have its keys.

use std::sync::Arc;

use harken_lang::Duration;
use harken_lang::eval::Scope;

use super::Work;
use super::debut::Trigger;
use super::filing::Key;
use super::meter::units;
use super::store::Stretch;
use crate::reader::Record;

/// A join is two operators, one to listen for each step.
pub(super) struct Side {
    pub is_first: bool,
    /// Of the other side's events.
    pub store: u32,
    pub within: Duration,
    /// The other side's operator. The first side's has the throttle.
    pub partner: u32,
}

impl Side {
    pub(super) fn pair(&self, record: &Arc<Record>, work: &mut Work<'_>) {
        let (view, program) = (&work.view, work.view.program);
        let (first, second) = (
            &program.query.first,
            program.step(1).expect("a join has two steps"),
        );
        let filing = if self.is_first {
            &program.ties[1].other
        } else {
            &program.ties[1].own
        };
        let by = |record| {
            program
                .by()
                .iter()
                .map(move |key| Scope::of(view, record).get(key))
        };
        let own_key: Key = by(&**record).collect();
        let stretch = Stretch {
            times: (work.now - self.within, work.now),
            numbers: (view.head.since, record.number),
            except: 0,
        };
        for other in view.past.stores.item(self.store as usize).find(
            &filing.keys(&mut Scope::of(view, &**record)),
            stretch,
            view.head.since,
        ) {
            view.context.meter().spend(units::SCAN);
            let pair = if self.is_first {
                [record, other]
            } else {
                [other, record]
            };
            let mut scope = Scope::of(view, &**pair[0]);
            scope.bind(second.var, pair[1]);
            if by(other).eq(own_key.iter().cloned())
                && scope.passes(&first.condition)
                && scope.passes(&second.condition)
            {
                let causes = other.causes.iter().chain(&record.causes).copied();
                let plain = |out: &mut Vec<u8>| program.write_steps((0..).zip(pair), out);
                work.drafts
                    .add(
                        view,
                        &mut scope,
                        (
                            [pair[0].number, pair[1].number, 0],
                            Trigger::event(record.is_past && other.is_past),
                        ),
                        causes,
                        plain,
                    )
                    .expect("it does not look ahead");
            }
        }
    }
}
