//! The gateway's file, as people write and save it.

use super::{VISITS, WATCHLIST, total};
use crate::shell::Shell;

fn file(shell: &Shell) -> String {
    let key = |name| shell.harken(&["gateway", "key", "--dir", name]).ok().stdout;
    let peers = ["south", "east"].map(|name| format!("{name} = {:?}\n", key(name).trim()));
    let head = "name = \"north\"\nshared.url = \"nats://127.0.0.1:1\"\n[peers]\n";
    [
        head,
        &peers.concat(),
        VISITS,
        WATCHLIST,
        &total("north", ""),
    ]
    .concat()
}

#[test]
fn a_slip_of_the_pen_is_an_error_with_its_place() {
    let shell = Shell::new();
    let good = file(&shell);
    for (from, to, saying) in [
        ("k = 5", "kk = 5", "g.toml:13: unknown field `kk`"),
        ("k = 5", "k = 1", "g.toml:12:"),
        (
            "batch = 100",
            "batch = 4",
            "no batch of 4 has 5 records alike",
        ),
        ("bands = 10", "bands = 0", "g.toml:15:"),
        ("from visits", "from visits where", "g.toml:10:"),
        (r#"to = ["south"]"#, r#"to = ["suoth"]"#, "g.toml:11:"),
        (
            r#"with = ["south", "east"]"#,
            r#"with = ["south"]"#,
            "each would learn the other's part",
        ),
        (
            "count = true",
            "count = true\nepsilon = 1",
            "both `epsilon` and `budget`",
        ),
        ("limit = 16, ", "", "missing field `limit`"),
        ("nats://", "nats://me:secret@", "no place for a secret"),
    ] {
        assert!(good.contains(from), "{from}");
        shell.write("g.toml", good.replacen(from, to, 1));
        shell
            .harken(&["gateway", "check", "g.toml"])
            .fails(2, saying);
    }
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let shell = Shell::new();
    let check = |bytes: &[u8]| {
        let done = shell
            .write("g.toml", bytes)
            .harken(&["gateway", "check", "g.toml"]);
        done.ok().stdout
    };
    let text = file(&shell);
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
    let clean = check(text.as_bytes());
    assert!(clean.contains("Planning"), "{clean}");
    assert_eq!(
        [check(saved.as_bytes()), check(&wide)],
        [clean.clone(), clean]
    );
}

#[test]
fn the_rights_that_it_prints_are_a_policy_whatever_the_names() {
    let shell = Shell::new();
    shell.write("g.toml", file(&shell).replace("ann", "ann`s-desk"));
    let both = "harken gateway check g.toml --rights gate-1 | harken policy nats-config -";
    assert!(shell.bash(both).ok().stdout.contains("topics.ann`s-desk.>"));
}
