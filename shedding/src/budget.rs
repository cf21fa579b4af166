//! Shares work out: by a plan that follows each member's demand, and by one bucket of tokens that
//! holds the lane to its budget when the plan is wrong.

use std::cmp::Reverse;

use harken_lang::{Duration, Time};

/// The bucket holds this many seconds of work, and at least enough for a few events.
const BURST_SECONDS: f64 = 0.25;
const LEAST_BURST: f64 = 32.0;
/// The plan leaves some room, so that chance seldom empties the bucket.
const PLANNED: f64 = 0.9;
/// A plan stands for this long and this many events, or else for a second.
const ROUND: Duration = Duration::from_nanos(20_000_000);
const ROUND_EVENTS: u32 = 32;
/// What is left of earlier rounds' counts after each round.
const MEMORY: f64 = 0.75;

/// The work that a lane can afford. A unit is one event matched for one subscription, one result,
/// or one pair that a join tests. Filters with the same priority and sources match an event together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget(f64);

impl Budget {
    /// Nothing is shed for lack of time.
    pub const UNLIMITED: Budget = Budget(f64::INFINITY);

    /// This many units for each second by which the events' arrival moves on.
    pub fn per_second(units: f64) -> Budget {
        Budget(units.max(0.0))
    }
}

/// One member's part in the plan.
pub(crate) struct Account {
    pub priority: u8,
    /// Whether a part of its demand is of no use to it.
    needs_all: bool,
    /// The part of its events that it may take.
    pub fraction: f64,
    /// The part of the bucket that it must leave to higher priorities.
    reserve: f64,
    /// Work that it has done and not yet paid for, since results are counted after the event.
    debt: f64,
    wanted: f64,
    taken: f64,
    spent: f64,
}

impl Account {
    pub(crate) fn new(priority: u8, needs_all: bool) -> Account {
        Account {
            priority,
            needs_all,
            fraction: 1.0,
            reserve: 0.0,
            debt: 0.0,
            wanted: 0.0,
            taken: 0.0,
            spent: 0.0,
        }
    }

    /// Notes an event that it would take if it could.
    pub(crate) fn want(&mut self, is_taken: bool) {
        self.wanted += 1.0;
        self.taken += f64::from(is_taken);
    }

    fn demand(&self) -> f64 {
        self.wanted * (self.spent + 1.0) / (self.taken + 1.0)
    }
}

pub(crate) struct Purse {
    rate: f64,
    tokens: f64,
    now: Option<Time>,
    round_began: Time,
    round_events: u32,
    /// The time that the accounts' counts cover, and decays as they do.
    seconds: f64,
}

fn seconds(duration: Duration) -> f64 {
    duration.to_std().as_secs_f64()
}

impl Purse {
    pub(crate) fn new() -> Purse {
        Purse {
            rate: f64::INFINITY,
            tokens: f64::INFINITY,
            now: None,
            round_began: Time::MIN,
            round_events: 0,
            seconds: 0.0,
        }
    }

    fn capacity(&self) -> f64 {
        if self.rate == 0.0 {
            0.0
        } else {
            (self.rate * BURST_SECONDS).max(LEAST_BURST)
        }
    }

    pub(crate) fn set(&mut self, Budget(rate): Budget) {
        self.rate = rate;
        self.tokens = if rate.is_infinite() {
            rate
        } else {
            self.tokens.min(self.capacity())
        };
    }

    /// Refills the bucket, and says whether a round is over.
    pub(crate) fn advance(&mut self, now: Time, events: u32) -> bool {
        match self.now.replace(now) {
            None => self.round_began = now,
            Some(then) if then < now => {
                self.tokens = self
                    .capacity()
                    .min(self.tokens + self.rate * seconds(now - then))
            }
            Some(_) => {}
        }
        self.round_events = self.round_events.saturating_add(events);
        let length = now - self.round_began;
        length >= ROUND && (self.round_events >= ROUND_EVENTS || seconds(length) >= 1.0)
    }

    pub(crate) fn end_round(&mut self, now: Time, accounts: &mut [&mut Account]) {
        self.seconds = self.seconds * MEMORY + seconds(now - self.round_began);
        (self.round_began, self.round_events) = (now, 0);
        self.plan(accounts, self.seconds);
        for account in accounts {
            account.wanted *= MEMORY;
            account.taken *= MEMORY;
            account.spent *= MEMORY;
        }
    }

    /// Plans anew in the middle of a round.
    pub(crate) fn replan(&self, accounts: &mut [&mut Account]) {
        let running = self.now.map_or(0.0, |now| seconds(now - self.round_began));
        self.plan(accounts, self.seconds * MEMORY + running);
    }

    /// Serves priorities in turn. Within one, those that want little get it all, and the others
    /// get equal parts of the rest.
    fn plan(&self, accounts: &mut [&mut Account], seconds: f64) {
        accounts.sort_by(|a, b| {
            Reverse(a.priority)
                .cmp(&Reverse(b.priority))
                .then(a.demand().total_cmp(&b.demand()))
        });
        let levels = accounts.chunk_by(|a, b| a.priority == b.priority).count();
        let mut left = if seconds > 0.0 {
            self.rate * PLANNED * seconds
        } else {
            f64::INFINITY
        };
        for (rank, level) in accounts
            .chunk_by_mut(|a, b| a.priority == b.priority)
            .enumerate()
        {
            let peers = level.len();
            for (at, account) in level.iter_mut().enumerate() {
                let (demand, part) = (account.demand(), left / (peers - at) as f64);
                account.reserve = 0.5 * rank as f64 / (levels - 1).max(1) as f64;
                account.fraction = match demand <= part {
                    true => 1.0,
                    false if account.needs_all => 0.0,
                    false => part / demand,
                };
                left = (left - demand * account.fraction).max(0.0);
            }
        }
    }

    /// Pays what `account` owes, and for one event if it then can.
    pub(crate) fn draw(&mut self, account: &mut Account) -> bool {
        if self.rate.is_finite() {
            let floor = self.capacity() * account.reserve;
            let paid = account.debt.min((self.tokens - floor).max(0.0));
            (account.debt, self.tokens) = (account.debt - paid, self.tokens - paid);
            if self.tokens - floor < 1.0 {
                return false;
            }
            self.tokens -= 1.0;
        }
        account.spent += 1.0;
        true
    }

    pub(crate) fn charge(&self, account: &mut Account, units: u64) {
        account.spent += units as f64;
        if self.rate.is_finite() {
            account.debt += units as f64;
        }
    }
}
