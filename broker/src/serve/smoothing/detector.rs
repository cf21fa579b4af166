//! Sees overload coming, from samples of the log's head and the engine's place.
//!
//! Invariant: it reads no clock, and compares no two machines' clocks. The alarm is raised at half
//! the bound and ends only after a calm well below that, so a load near capacity does not flap it.

use std::collections::VecDeque;
use std::time::Duration;

use harken_sdk::{Load, LoadMode};

/// Rates forget the past with this time constant, in seconds.
const MEMORY: f64 = 0.5;
/// The share of the bound at which the expected wait raises the alarm…
const RAISE: f64 = 0.5;
/// …and the share that it must stay below, for `CALM`, to end it.
const CLEAR: f64 = 0.125;
const CALM: Duration = Duration::from_secs(2);
/// How far ahead a trend is believed, in seconds.
const HORIZON: f64 = 1.0;
/// Arrivals must exceed service by this factor before recovery counts as overload again.
const RELAPSE: f64 = 1.1;
const MOST_HEADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    /// Since any fixed moment.
    pub(super) at: Duration,
    /// The log's newest message.
    pub(super) head: u64,
    /// The last that the engine has taken.
    pub(super) position: u64,
    /// How long the engine has worked in all.
    pub(super) work: Duration,
}

/// A ratio of two sums that fade.
#[derive(Default)]
struct Rate {
    messages: f64,
    seconds: f64,
}

impl Rate {
    fn add(&mut self, messages: u64, seconds: f64) {
        let kept = (-seconds / MEMORY).exp();
        self.messages = self.messages * kept + messages as f64;
        self.seconds = self.seconds * kept + seconds;
    }

    fn get(&self) -> f64 {
        match self.seconds > 0.0 {
            true => self.messages / self.seconds,
            false => 0.0,
        }
    }
}

pub(super) struct Detector {
    last: Sample,
    /// When the head was where, from the last one that the engine has passed. Times are in seconds.
    heads: VecDeque<(f64, u64)>,
    arrival: Rate,
    service: Rate,
    /// Whether the engine has yet to reach the head of the sample before the last.
    is_saturated: bool,
    mode: LoadMode,
    calm_since: Option<Duration>,
}

impl Detector {
    /// `waited` is the age of the oldest unread message at the first sample.
    pub(super) fn new(first: Sample, waited: Duration) -> Self {
        let now = first.at.as_secs_f64();
        let oldest = (now - waited.as_secs_f64(), first.position);
        Self {
            last: first,
            heads: VecDeque::from([oldest, (now, first.head)]),
            arrival: Rate::default(),
            service: Rate::default(),
            is_saturated: false,
            mode: LoadMode::Normal,
            calm_since: None,
        }
    }

    /// `bound` is the longest that a result should take.
    pub(super) fn observe(&mut self, sample: Sample, bound: Duration) {
        let last = std::mem::replace(&mut self.last, sample);
        let elapsed = sample.at.saturating_sub(last.at);
        self.is_saturated = sample.position < last.head;
        // With a backlog all time counts, whether matching, reading or delivery is the limit.
        let busy = match self.is_saturated {
            true => elapsed,
            false => sample.work.saturating_sub(last.work).min(elapsed),
        };
        let arrived = sample.head.saturating_sub(last.head);
        self.arrival.add(arrived, elapsed.as_secs_f64());
        let served = sample.position.saturating_sub(last.position);
        self.service.add(served, busy.as_secs_f64());
        self.note_head();
        self.mode = self.next_mode(bound);
    }

    fn note_head(&mut self) {
        let Sample { at, head, .. } = self.last;
        if self.heads.len() == MOST_HEADS {
            self.heads = self.heads.iter().copied().step_by(2).collect();
        }
        self.heads.push_back((at.as_secs_f64(), head));
        while (self.heads.get(1)).is_some_and(|(_, head)| *head <= self.last.position) {
            self.heads.pop_front();
        }
    }

    fn next_mode(&mut self, bound: Duration) -> LoadMode {
        let now = self.last.at;
        let is_calm = self.expected_wait() < CLEAR * bound.as_secs_f64();
        self.calm_since = is_calm.then(|| self.calm_since.unwrap_or(now));
        let outruns = |factor| self.arrival.get() >= factor * self.service.get();
        match self.mode {
            LoadMode::Normal if !self.threatens(bound) => LoadMode::Normal,
            _ if self.calm_since.is_some_and(|since| now - since >= CALM) => LoadMode::Normal,
            _ if is_calm => LoadMode::Recovering,
            LoadMode::Recovering if !outruns(RELAPSE) => LoadMode::Recovering,
            _ if outruns(1.0) => LoadMode::Overloaded,
            _ => LoadMode::Recovering,
        }
    }

    /// Whether results will soon take longer than `bound`, or already do.
    pub(super) fn threatens(&self, bound: Duration) -> bool {
        self.expected_wait() > RAISE * bound.as_secs_f64()
    }

    /// The tightest bound that is not threatened.
    pub(super) fn safe_bound(&self) -> Duration {
        Duration::try_from_secs_f64(self.expected_wait() / RAISE).unwrap_or(Duration::MAX)
    }

    /// In seconds: the longer of the present delay, and that of a message that is about to arrive.
    fn expected_wait(&self) -> f64 {
        let service = self.service.get();
        // A burst that is gone by the next sample is no trend.
        if !self.is_saturated || service == 0.0 {
            return self.delay();
        }
        let growth = (self.arrival.get() / service - 1.0).max(0.0);
        self.delay().max(self.owed() + growth * HORIZON)
    }

    fn lag(&self) -> f64 {
        self.last.head.saturating_sub(self.last.position) as f64
    }

    /// In seconds, taking arrivals to be even between two samples.
    fn delay(&self) -> f64 {
        let (Some(&(from, passed)), Some(&(to, ahead))) = (self.heads.front(), self.heads.get(1))
        else {
            return 0.0;
        };
        let done = self.last.position.saturating_sub(passed) as f64;
        let share = done / ahead.saturating_sub(passed).max(1) as f64;
        self.last.at.as_secs_f64() - (from + share * (to - from))
    }

    /// In seconds. An engine that stands still is taken to manage a message a second.
    fn owed(&self) -> f64 {
        self.lag() / self.service.get().max(1.0)
    }

    /// All but what concerns the provisional lane.
    pub(super) fn load(&self) -> Load {
        let milliseconds = |seconds: f64| (seconds * 1e3).round() as u64;
        let mut load = Load::default();
        load.mode = self.mode;
        load.delay_ms = milliseconds(self.delay());
        load.arrival_rate = self.arrival.get().round();
        load.service_rate = self.service.get().round();
        load.owed_ms = milliseconds(self.owed());
        let gain = self.service.get() - self.arrival.get();
        load.catch_up_ms = match self.is_saturated {
            true => (gain >= 1.0).then(|| milliseconds(self.lag() / gain)),
            false => Some(load.owed_ms),
        };
        load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOUND: Duration = Duration::from_secs(1);
    const STEP: Duration = Duration::from_millis(100);

    /// A queue whose server manages `capacity` messages a second.
    struct Queue {
        detector: Detector,
        now: Sample,
        capacity: u64,
        modes: Vec<LoadMode>,
    }

    impl Queue {
        fn new() -> Self {
            Self {
                detector: Detector::new(Sample::default(), Duration::ZERO),
                now: Sample::default(),
                capacity: 1000,
                modes: vec![LoadMode::Normal],
            }
        }

        fn run(&mut self, tenths: u32, rate: u64) -> Load {
            for _ in 0..tenths {
                self.now.at += STEP;
                self.now.head += rate / 10;
                let served = (self.now.head - self.now.position).min(self.capacity / 10);
                self.now.position += served;
                self.now.work += Duration::from_secs(served) / self.capacity.max(1) as u32;
                self.detector.observe(self.now, BOUND);
                self.modes.push(self.detector.mode);
                self.modes.dedup();
            }
            self.detector.load()
        }
    }

    #[track_caller]
    fn assert_near(found: u64, expected: u64) {
        assert!(found.abs_diff(expected) <= expected / 20, "{found}");
    }

    #[test]
    fn a_load_below_capacity_is_normal_and_shows_the_capacity() {
        let load = Queue::new().run(100, 900);
        assert_eq!((load.mode, load.delay_ms), (LoadMode::Normal, 0));
        assert_eq!((load.arrival_rate, load.service_rate), (900.0, 1000.0));
        assert_eq!((load.owed_ms, load.catch_up_ms), (0, Some(0)));
    }

    #[test]
    fn a_spike_is_seen_long_before_a_result_is_late() {
        let mut queue = Queue::new();
        queue.run(50, 500);
        let load = queue.run(2, 5000);
        assert_eq!(load.mode, LoadMode::Overloaded);
        assert!(load.delay_ms < 200, "{load:?}");
    }

    #[test]
    fn a_slow_drift_is_seen_at_half_the_bound() {
        let mut queue = Queue::new();
        while queue.run(1, 1020).mode == LoadMode::Normal {}
        assert_near(queue.detector.load().delay_ms, 480);
    }

    #[test]
    fn the_figures_follow_a_spike_and_its_end() {
        let mut queue = Queue::new();
        let load = queue.run(100, 5000);
        assert_near(load.delay_ms, 8000);
        assert_near(load.owed_ms, 40_000);
        assert_eq!(load.catch_up_ms, None);

        let load = queue.run(100, 500);
        assert_eq!(load.mode, LoadMode::Recovering);
        assert_near(load.catch_up_ms.unwrap(), 70_000);
        assert_eq!(queue.run(700, 500).mode, LoadMode::Recovering);
        queue.run(20, 500);
        use LoadMode::{Normal, Overloaded, Recovering};
        assert_eq!(queue.modes, [Normal, Overloaded, Recovering, Normal]);
    }

    #[test]
    fn a_load_that_hovers_at_capacity_raises_one_alarm() {
        let mut queue = Queue::new();
        for _ in 0..20 {
            queue.run(5, 2000);
            queue.run(12, 300);
        }
        assert!(queue.modes.len() > 1);
        assert!(!queue.modes[1..].contains(&LoadMode::Normal));
    }

    #[test]
    fn a_short_burst_raises_none() {
        let mut queue = Queue::new();
        queue.run(20, 100);
        queue.run(1, 3000);
        queue.run(20, 100);
        assert_eq!(queue.modes, [LoadMode::Normal]);
    }

    #[test]
    fn an_engine_that_stands_still_is_overloaded_in_bounded_memory() {
        let mut queue = Queue::new();
        queue.run(10, 100);
        queue.capacity = 0;
        let load = queue.run(50_000, 100);
        assert_eq!((load.mode, load.catch_up_ms), (LoadMode::Overloaded, None));
        assert_near(load.delay_ms, 5_000_000);
        assert!(queue.detector.heads.len() <= MOST_HEADS);
    }

    #[test]
    fn a_backlog_found_at_the_start_counts_with_its_age() {
        let mut queue = Queue::new();
        queue.now.head = 60_000;
        queue.detector = Detector::new(queue.now, Duration::from_secs(60));
        let load = queue.run(1, 0);
        assert_eq!(load.mode, LoadMode::Recovering);
        assert_near(load.delay_ms, 60_000);
        assert!(queue.detector.threatens(Duration::from_secs(100)));
        assert!(!queue.detector.threatens(Duration::from_secs(200)));
    }
}
