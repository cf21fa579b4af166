//! Finds the budget of work that keeps the provisional lane at the head of the log.
//!
//! Invariant: the budget stays high enough to fill a quarter of the thread. If reading takes all the
//! rest, shedding more would gain little, and the reader skips ahead instead.

use std::time::Duration;

/// The shares of its time above which the thread has too much to do, and below which it has room.
const CROWDED: f64 = 0.8;
const ROOMY: f64 = 0.6;
/// How much lower both are while the lane is late. Below that, the delay is not the thread's.
const HASTE: f64 = 0.3;
const LEAST_SHARE: f64 = 0.25;
const CUT: f64 = 0.7;
const RAISE: f64 = 1.15;
/// A budget that is this many times what is used limits nothing.
const AMPLE: f64 = 4.0;

/// What the lane did in a short while.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stint {
    pub(super) elapsed: Duration,
    pub(super) busy: Duration,
    /// How far apart its first and its last message arrived.
    pub(super) covered: Duration,
    /// In the budget's units.
    pub(super) work: u64,
    /// Whether it has used up a good part of its bound.
    pub(super) is_late: bool,
}

#[derive(Default)]
pub(super) struct Governor {
    /// Units for each second of arrivals. `None` is no limit.
    budget: Option<f64>,
    /// The most units that a busy second has done.
    speed: f64,
}

impl Governor {
    pub(super) fn budget(&self) -> Option<f64> {
        self.budget
    }

    /// For when a unit may have become dearer.
    pub(super) fn forget_speed(&mut self) {
        self.speed = 0.0;
    }

    pub(super) fn observe(&mut self, stint: Stint) {
        if stint.work == 0 || stint.busy.is_zero() {
            return;
        }
        let work = stint.work as f64;
        let speed = work / stint.busy.as_secs_f64();
        self.speed = self.speed.max(speed);
        let share = stint.busy.as_secs_f64() / stint.elapsed.as_secs_f64();
        let haste = if stint.is_late { HASTE } else { 0.0 };
        if share > CROWDED - haste {
            let affordable = self.budget.map_or(speed, |budget| budget.min(speed));
            self.budget = Some((affordable * CUT).max(self.speed * LEAST_SHARE));
        } else if share < ROOMY - haste {
            let used = work / stint.covered.as_secs_f64();
            let raised = self.budget.map(|budget| budget * RAISE);
            self.budget = raised.filter(|budget| *budget < AMPLE * used);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STINT: f64 = 0.05;

    /// Runs a thread that does 10,000 units a second, and pays `reading` of each second of arrivals
    /// whatever it sheds. Gives how far it is behind in the end, in seconds.
    fn run(governor: &mut Governor, demand: f64, reading: f64) -> f64 {
        let mut behind = 0.0_f64;
        for _ in 0..200 {
            let taken = governor.budget.map_or(demand, |budget| budget.min(demand));
            let cost = reading + taken / 10_000.0;
            let covered = (behind + STINT).min(STINT / cost);
            behind += STINT - covered;
            governor.observe(Stint {
                elapsed: Duration::from_secs_f64(STINT),
                busy: Duration::from_secs_f64(covered * cost),
                covered: Duration::from_secs_f64(covered),
                work: (covered * taken) as u64,
                is_late: behind > 0.25,
            });
        }
        behind
    }

    #[test]
    fn what_is_affordable_is_not_limited() {
        let mut governor = Governor::default();
        assert!(run(&mut governor, 6000.0, 0.1) < 1e-9);
        assert_eq!(governor.budget(), None);
    }

    #[test]
    fn a_flood_is_cut_to_what_the_thread_can_do_until_it_ends() {
        let mut governor = Governor::default();
        assert!(run(&mut governor, 500_000.0, 0.1) < 1e-9);
        assert!((5000.0..=7000.0).contains(&governor.budget().unwrap()));
        run(&mut governor, 1000.0, 0.01);
        assert_eq!(governor.budget(), None);
    }

    #[test]
    fn matching_keeps_a_share_when_reading_alone_is_too_much() {
        let mut governor = Governor::default();
        assert!(run(&mut governor, 500_000.0, 2.0) > 1.0);
        assert!(governor.budget() > Some(2000.0));
    }
}
