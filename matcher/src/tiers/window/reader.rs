//! Makes one subscription's results of a window's reports.

use std::sync::Arc;

use harken_lang::Time;
use harken_lang::eval::Scope;
use harken_lang::ir::Shape;

use super::groups::Report;
use crate::tiers::Work;
use crate::tiers::debut::Trigger;
use crate::tiers::meter::units;

/// One subscription's end of a window.
pub(in crate::tiers) struct Reader {
    pub window: u32,
    /// Where each of its aggregates stands among the window's.
    pub places: Vec<usize>,
    /// Those that have closed at the present time, until its turn comes.
    pub(super) closed: Vec<Arc<Report>>,
    pub closed_at: Option<Time>,
}

impl Reader {
    pub(in crate::tiers) fn deliver_closed(&mut self, work: &mut Work<'_>) {
        self.closed_at = None;
        for report in std::mem::take(&mut self.closed) {
            self.deliver(&report, Trigger::Closing, work);
        }
    }

    pub(super) fn deliver(&self, report: &Report, trigger: Trigger, work: &mut Work<'_>) {
        let (view, query) = (&work.view, &work.view.program.query);
        let Shape::Window(window) = &query.shape else {
            return;
        };
        work.spend(units::STEP);
        let totals = match &report.totals {
            Ok(totals) => totals,
            Err(reason) => return drop(view.totaled(Err(reason.clone()))),
        };
        let mut scope = report
            .newest
            .as_ref()
            .map_or_else(|| Scope::new(view), |row| row.scope(view));
        // The variables that were numbered last come first, so that the scope grows once.
        for (aggregate, at) in query.aggregates.iter().zip(&self.places).rev() {
            scope.set(aggregate.var, totals[*at].clone());
        }
        scope.set(window.ended, report.ended.into());
        scope.set(window.end, report.end.map(Time::nanos).into());
        scope.set(window.start, report.start.map(Time::nanos).into());
        for (key, value) in window.keys.iter().zip(&report.key) {
            scope.set(key.var, value.clone());
        }
        work.drafts
            .add(
                view,
                &mut scope,
                (report.order, trigger),
                report.causes.iter().copied(),
                |_| {},
            )
            .expect("it does not look ahead");
    }
}
