//! `harken demo`.

use std::net::TcpStream;

use crate::shell::{Done, Shell};

fn assert_cleaned_up(shell: &Shell, done: &Done) {
    let address = done
        .stdout
        .split_once("nats://")
        .and_then(|(_, rest)| rest.split_once(','))
        .expect("a URL")
        .0;
    assert!(
        TcpStream::connect(address).is_err(),
        "the server still listens"
    );
    assert_eq!(std::fs::read_dir(shell.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_demo_shows_results_of_every_subscription_and_cleans_up() {
    let shell = Shell::new();
    let done = shell.bash("mkdir tmp; TMPDIR=$PWD/tmp harken demo").ok();
    assert!(done.stdout.contains("its console at http://127.0.0.1:"));
    let (_, results) = done.stdout.split_once("The results:").unwrap();
    for name in ["large", "complaints", "stolen", "review", "hourly", "quiet"] {
        assert!(
            results
                .lines()
                .any(|line| line.trim_start().starts_with(name)),
            "no result of {name}: {results}"
        );
    }
    let shown = results.lines().filter(|line| line.contains("id=")).count();
    assert!(
        results.contains(&format!("gave {shown} results")),
        "{results}"
    );
    assert_cleaned_up(&shell, &done);
}

#[test]
fn the_demo_cleans_up_when_its_reader_leaves() {
    let shell = Shell::new();
    let done = shell
        .bash("mkdir tmp; TMPDIR=$PWD/tmp harken demo | head -1")
        .ok();
    assert_cleaned_up(&shell, &done);
}
