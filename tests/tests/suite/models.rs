//! Models, views and triggers through the binary: over files, live, and in a backtest.

use std::collections::BTreeSet;

use harken_tests::until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::broker;
use crate::shell::{Shell, repository};

const TENNIS: &str = "
aggregate total(x) { state sum = 0; iterate { sum += x; } terminate { return sum; } }
model tennis = naive_bayes(label = 'play');
subscription train = from games run tennis.learn;
";

/// Twenty days of dull stories, an hour apart, and on the sixteenth a flood about a quake.
fn made_up_news(shell: &Shell) {
    let mut random = fastrand::Rng::with_seed(1);
    let dull = ["grain", "bank", "trade", "oil", "coffee", "steel"];
    let mut stories: Vec<_> = (0..480)
        .map(|hour| (hour * 3600, dull[random.usize(..6)]))
        .collect();
    stories.extend((0..30).map(|at| (15 * 86_400 + 7 + at * 600, "quake")));
    stories.extend([2, 16, 19].map(|day| (day * 86_400 + 43_207, "quake")));
    stories.sort();
    let line = |(time, word): &(i64, &str)| {
        format!("{}\n", json!({ "time": time, "title": word, "body": "" }))
    };
    let example = std::fs::read(repository().join("examples/news.hk")).unwrap();
    shell
        .write("news.json", String::from_iter(stories.iter().map(line)))
        .write("news.hk", example);
}

/// The time and the data of each.
fn on(name: &str, results: &[Value]) -> Vec<(Value, Value)> {
    let own = results
        .iter()
        .filter(|it| it["subject"] == format!("topics.default.{name}"));
    own.map(|it| (it["time"].clone(), it["data"].clone()))
        .collect()
}

#[test]
fn a_burst_of_a_word_is_followed_and_its_history_analysed_alike_in_files_live_and_in_a_backtest() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    made_up_news(&shell);
    let run = shell.bash("harken run news.hk news=news.json").ok();
    let all = run.json();
    for name in ["hot", "follow", "history"] {
        let found = on(name, &all);
        assert!(
            !found.is_empty() && found.iter().all(|it| it.1["word"] == "quake"),
            "{name}: {found:?}"
        );
    }
    let last = on("follow", &all).pop().unwrap();
    assert_eq!(last.0, "1970-01-17T12:00:07Z");
    let reference = shell.bash("harken run news.hk news=news.json --reference");
    assert_eq!(reference.ok().stdout, run.stdout);

    let first = "set -e
        harken source add news --time time --lateness 0s --idle 0s
        harken sub apply news.hk
        head -n 390 news.json | harken pub news=-";
    shell.bash(first).ok();
    broker.end(Signal::KILL);
    broker.restart();
    shell
        .bash("tail -n +391 news.json | harken pub news=-")
        .ok();
    for name in ["hot", "follow", "history"] {
        let count = on(name, &all).len().to_string();
        let live = shell.harken(&[
            "tail",
            name,
            "--from-start",
            "--count",
            &count,
            "--idle",
            "30s",
        ]);
        assert_eq!(on(name, &live.ok().json()), on(name, &all), "{name}");
    }
    broker.end(Signal::KILL);
    broker.restart();
    let again = shell.bash("harken tail history --from-start --idle 1s");
    assert_eq!(on("history", &again.ok().json()), on("history", &all));
    assert_eq!(shell.bash("harken query news.hk").ok().stdout, run.stdout);
}

#[test]
#[ignore = "it needs the real news, in the folder that HARKEN_SHARED names"]
fn the_example_finds_the_earthquake_in_ecuador_in_the_real_news() {
    let shared = std::env::var("HARKEN_SHARED").unwrap();
    let (example, news) = (
        repository().join("examples/news.hk"),
        format!("news={shared}/data/news.ndjson.gz"),
    );
    let all = Shell::new()
        .harken(&["run", example.to_str().unwrap(), &news])
        .ok()
        .json();
    for name in ["hot", "follow", "history"] {
        let words: BTreeSet<_> = on(name, &all)
            .iter()
            .map(|it| it.1["word"].to_string())
            .collect();
        assert!(words.contains("\"ecuador\""), "{name}: {words:?}");
    }
}

#[test]
fn declarations_serve_later_queries_outlast_a_restart_and_are_removed_only_when_unused() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    shell.write("tennis.hk", TENNIS);
    let setup = r#"set -e
        harken check tennis.hk
        harken sub apply tennis.hk
        harken sub add guess 'from forecasts run tennis.classify'
        harken sub add sums 'from games window rows 2 select total(n) as n'
        harken sub add own 'from games run naive_bayes.learn using label = "play"'
        printf '%s\n' '{"n":1,"sky":"sun","play":"yes"}' '{"n":2,"sky":"rain","play":"no"}' '{"n":4}' | harken pub games=-"#;
    shell.bash(setup).ok();
    let first = |name| {
        shell
            .harken(&[
                "tail",
                name,
                "--from-start",
                "--count",
                "1",
                "--idle",
                "30s",
            ])
            .ok()
    };
    assert_eq!(first("sums").each("/data/n"), json!([3]));
    until("the event without a label is counted", || {
        shell
            .bash("harken sub show train")
            .ok()
            .stdout
            .contains("did not fit: 1")
    });
    broker.end(Signal::TERM);
    broker.restart();
    shell
        .bash(r#"harken sub apply tennis.hk && echo '{"sky":"rain"}' | harken pub forecasts=-"#)
        .ok();
    assert_eq!(first("guess").each("/data/prediction"), json!(["no"]));

    let listed = shell.bash("harken model ls --json").ok();
    assert_eq!(listed.each("/name"), json!(["tennis", "total", "own"]));
    assert_eq!(
        listed.each("/kind"),
        json!(["model", "aggregate", "private model"])
    );
    let shown = shell.bash("harken model show guess --json").ok();
    assert_eq!(
        shown.each("/detail/users"),
        json!([["subscription guess", "subscription train"]])
    );
    assert_eq!(shown.each("/detail/parameters/label"), json!(["play"]));
    assert!(
        shell
            .bash("harken model show tennis")
            .ok()
            .stdout
            .contains("learnt")
    );

    shell
        .bash("harken model rm tennis")
        .fails(1, "subscription guess");
    shell
        .bash("harken sub rm guess && harken sub rm train && harken model rm tennis")
        .ok();
    shell
        .bash("harken model show tennis")
        .fails(1, "there is no model");
    shell
        .bash("harken sub add guess 'from forecasts run tennis.classify'")
        .fails(2, "H0307");
}

#[test]
fn a_run_reports_an_event_that_does_not_fit_and_learns_nothing_from_the_time() {
    let shell = Shell::new();
    shell.write(
        "games.csv",
        "at,sky,play\n1,sun,yes\n2,rain,\n3,rain,no\n900,sun,yes\n",
    );
    let line = "harken run 'from games run naive_bayes.evaluate using label = \"play\"' games.csv --time at";
    let run = shell.bash(line).fails(1, "1 record was skipped");
    let named = line.replace("using", "using fields = [\"sky\"],");
    assert_eq!(
        shell.bash(&named).fails(1, "skipped an event").stdout,
        run.stdout
    );
}

#[test]
fn a_triggers_query_sees_the_provenance_of_events() {
    let script = "subscription cue = from e where n = 2;
        trigger t = on topic cue query over 1h (from e select provenance().format as format);";
    let shell = Shell::new();
    shell
        .write("e.csv", "time,n\n1,1\n2,2\n")
        .write("t.hk", script);
    let found = on("t", &shell.bash("harken run t.hk e=e.csv").ok().json());
    assert_eq!(found[0].1, json!({ "format": "csv" }));
}

#[test]
fn a_task_skips_an_event_that_would_make_its_state_null() {
    let shell = Shell::new();
    shell.write(
        "e.json",
        "{\"x\":1}\n{\"x\":\"oops\"}\n{\"x\":3}\n{}\n{\"x\":5}\n{\"x\":7}\n",
    );
    let query = "model type sums { table sum; state n = 0;
        task add { iterate { n += 1; sum[0] += event.x; emit { n: n, sum: sum[0] }; }
                   expire { n -= 1; sum[0] -= event.x; } } }
        subscription s = from e window rows 3 run sums.add;";
    let done = shell
        .harken(&["run", query, "e=e.json"])
        .fails(1, "missing or no number");
    assert_eq!(done.each("/data/sum"), json!([1, 4, 8, 12]));
    assert_eq!(done.each("/data/n"), json!([1, 2, 2, 2]));
}

#[test]
fn each_result_has_its_query_in_a_broker_and_a_backtest_can_read_a_table_alone() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let events = (1..=12).map(|time| format!("{{\"time\":{time},\"k\":\"a\"}}\n"));
    shell.write("e.json", String::from_iter(events)).write(
        "dig.hk",
        "subscription cue = from e select k;
         trigger dig = on topic cue query over 1h (from e where k = $k window tumbling 1d select count() as n);",
    );
    let live = "harken source add e --time time --idle off && harken sub apply dig.hk && \
                harken pub e=e.json && harken tail dig --from-start --count 12 --idle 100s";
    assert_eq!(
        shell.bash(live).ok().each("/data/n"),
        Value::from_iter(1..=12)
    );

    shell.write("t.csv", "id,x\n1,1\n2,3\n");
    let trained = "harken table put t t.csv && harken query 'from table t select x run kmeans.centres using k = 1'";
    assert_eq!(shell.bash(trained).ok().json().len(), 1);
}
