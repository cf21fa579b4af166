//! What sliding saves over mining each window afresh.

use std::collections::VecDeque;
use std::time::Duration;

use harken_lang::{Time, Value};
use harken_mining::{Output, Registry};

use super::data::Stream;
use super::{query, seconds};
use crate::Outcome;
use crate::table::{self, figure, verdict};

const WINDOW: usize = 2000;
const GOAL: f64 = 3.0;

pub(super) fn run(stream: &Stream, round: Duration) -> Outcome {
    let parsed = stream
        .lines
        .iter()
        .map(|line| Value::from_json(line.as_bytes()));
    let baskets: Vec<Value> = parsed
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())?;
    if baskets.len() < WINDOW {
        return Err(format!("{} has fewer than {WINDOW} baskets", stream.name));
    }
    table::begin(
        "Itemsets",
        &format!(
            "Microseconds of processor time for each window of {WINDOW} baskets of {}, at a support of 0.01. A *query* \
             parses JSON and writes it, and afresh is given each window's baskets again. The *model* alone does neither.",
            stream.name
        ),
        &["slide", "through", "sliding", "afresh", "ratio", "goal"],
    );
    for slide in [20, 100, 200] {
        let windows = stream.lines.windows(WINDOW).step_by(slide);
        let row = |through: &str, sliding: f64, afresh: f64| {
            let each = |seconds: f64| figure(1e6 * seconds / windows.len() as f64);
            let ratio = afresh / sliding;
            let goal = verdict(&format!("{GOAL}×"), ratio >= GOAL);
            table::row(&[
                slide.to_string(),
                through.into(),
                each(sliding),
                each(afresh),
                format!("{}×", figure(ratio)),
                goal,
            ]);
        };

        let afresh = || {
            baskets
                .windows(WINDOW)
                .step_by(slide)
                .for_each(|window| mine(window, WINDOW))
        };
        let timed = |pass: &dyn Fn()| {
            seconds(round, || {
                pass();
                Ok(())
            })
        };
        row("model", timed(&|| mine(&baskets, slide))?, timed(&afresh)?);

        let tail =
            |slide| format!("window rows {WINDOW} every {slide} run association_rules.itemsets");
        let sliding = |result: &mut dyn FnMut(&[u8])| query(&tail(slide), &stream.lines, result);
        let afresh =
            |result: &mut dyn FnMut(&[u8])| query(&tail(WINDOW), windows.clone().flatten(), result);
        let (mut slid, mut fresh) = (Vec::new(), Vec::new());
        sliding(&mut |result| slid.extend_from_slice(result))?;
        afresh(&mut |result| fresh.extend_from_slice(result))?;
        if slid != fresh {
            return Err(format!(
                "sliding by {slide} gives other itemsets than mining afresh"
            ));
        }
        let mut ignore = |result: &[u8]| _ = std::hint::black_box(result);
        row(
            "query",
            seconds(round, || sliding(&mut ignore))?,
            seconds(round, || afresh(&mut ignore))?,
        );
    }
    Ok(())
}

fn mine(baskets: &[Value], slide: usize) {
    let mut model = Registry::new()
        .instance("association_rules", &[])
        .expect("it is built in");
    let run = model
        .run("itemsets", &[])
        .expect("its parameters have defaults");
    let (mut window, mut out, time) = (VecDeque::new(), Output::default(), Time::default());
    for (nth, basket) in (1..).zip(baskets) {
        if window.len() == WINDOW
            && let Some((old, taken)) = window.pop_front()
        {
            run.leave(&mut model, old, time, taken, &mut out);
        }
        window.push_back((basket, run.enter(&mut model, basket, time, &mut out)));
        if nth >= WINDOW && (nth - WINDOW).is_multiple_of(slide) {
            run.report(&mut model, time, &mut out);
            std::hint::black_box(&mut out.results).clear();
        }
    }
}
