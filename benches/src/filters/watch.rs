//! Gives up on a peer that cannot load within a minute, as soon as that is plain.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use super::trial::{Progress, Report, Trial};
use crate::contenders::Contender;
use crate::{Outcome, machine};

const LOAD_SECONDS: f64 = 60.0;
const MOST_MEGABYTES: f64 = 3000.0;

/// Long enough that one pause does not pass for the pace.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Runs in a child process, which must exit afterwards: nothing else can stop the trial.
pub(crate) fn watched(trial: Trial) -> Outcome<Report> {
    let progress = Arc::new(Progress::default());
    if trial.contender == Contender::Harken {
        return trial.run(&progress);
    }
    let ((sender, receiver), shared) = (channel(), progress.clone());
    std::thread::spawn(move || sender.send(trial.run(&shared)));
    let (began, mut loaded_before) = (Instant::now(), 0);
    loop {
        match receiver.recv_timeout(LOOK_EVERY) {
            Ok(report) => return report,
            Err(RecvTimeoutError::Disconnected) => return Err("panicked".into()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let (loaded, seconds) = (progress.loaded.load(Relaxed), began.elapsed().as_secs_f64());
        let so_far = format!("{loaded} subscriptions in {seconds:.0} s");
        if machine::resident_megabytes().is_some_and(|it| it > MOST_MEGABYTES) {
            return Err(format!("took over {MOST_MEGABYTES} MB ({so_far})"));
        }
        // Adding never gets cheaper as a matcher fills, so the latest pace flatters it.
        let pace = f64::from(loaded - loaded_before).max(1.0) / LOOK_EVERY.as_secs_f64();
        let seconds_left = f64::from(trial.size - loaded) / pace;
        if !progress.is_ready.load(Relaxed) && seconds + seconds_left > LOAD_SECONDS {
            return Err(format!("cannot load within a minute ({so_far})"));
        }
        loaded_before = loaded;
    }
}
