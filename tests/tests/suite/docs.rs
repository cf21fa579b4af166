//! Runs the examples of `README.md` and `docs/`.
//!
//! | fence | what must hold |
//! |---|---|
//! | `harken`, `harken ARGS` | `harken check` accepts the block, given `ARGS` such as `--set a=1` |
//! | `harken,error` | `harken check` refuses it |
//! | `console` | each `$ command`, continued by `> ` lines, prints what follows it |
//!
//! A page's commands share a scratch folder and a broker. `$ cat FILE` makes the file if it is not
//! there yet, and `…` stands for any text within a line.

use std::path::Path;

use crate::live::broker;
use crate::shell::{Shell, files, repository};

#[test]
fn the_examples_in_the_docs_hold() {
    let mut pages = files(&repository().join("docs"), "md");
    pages.extend(files(repository(), "md"));
    let (mut examples, mut failures) = (0, Vec::new());
    for page in &pages {
        let blocks = blocks(page);
        if blocks.is_empty() {
            continue;
        }
        let broker = broker();
        let shell = Shell::connected(broker.url());
        for block in blocks {
            examples += 1;
            if let Err(difference) = block.check(&shell) {
                failures.push(format!("{}:{}: {difference}", page.display(), block.line));
            }
        }
    }
    assert!(examples > 0);
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

struct Block {
    line: usize,
    fence: String,
    lines: Vec<String>,
}

fn blocks(page: &Path) -> Vec<Block> {
    let text = std::fs::read_to_string(page).unwrap();
    let (mut lines, mut blocks) = ((1..).zip(text.lines()), Vec::new());
    while let Some((line, opening)) = lines.next() {
        let Some(fence) = opening.trim_start().strip_prefix("```") else {
            continue;
        };
        let indent = &opening[..opening.len() - opening.trim_start().len()];
        let body = lines
            .by_ref()
            .map(|(_, text)| text.strip_prefix(indent).unwrap_or(text));
        let lines = body
            .take_while(|text| *text != "```")
            .map(str::to_owned)
            .collect();
        if fence == "console" || fence.starts_with("harken") {
            blocks.push(Block {
                line,
                fence: fence.to_owned(),
                lines,
            });
        }
    }
    blocks
}

impl Block {
    fn check(&self, shell: &Shell) -> Result<(), String> {
        let (status, args) = match self.fence.split_once(' ').unwrap_or((&self.fence, "")) {
            ("console", _) => {
                let mut commands = self.lines.chunk_by(|_, next| !next.starts_with("$ "));
                return commands.try_for_each(|lines| check_command(shell, lines));
            }
            ("harken", args) => (0, args),
            ("harken,error", args) => (2, args),
            (unknown, _) => return Err(format!("unknown fence `{unknown}`")),
        };
        let done = shell
            .write("example.hk", self.lines.join("\n"))
            .bash(&format!("harken check example.hk {args}"));
        let is_about_the_query = status == 0 || done.stderr.contains("example.hk:");
        match done.status == Some(status) && is_about_the_query {
            true => Ok(()),
            false => Err(format!(
                "expected status {status}, got {:?}\n{}",
                done.status, done.stderr
            )),
        }
    }
}

fn check_command(shell: &Shell, lines: &[String]) -> Result<(), String> {
    let (command, expected) = lines.split_at(
        1 + lines[1..]
            .iter()
            .take_while(|line| line.starts_with("> "))
            .count(),
    );
    let command = command.join("\n").replace("\n> ", "\n");
    let command = command
        .strip_prefix("$ ")
        .ok_or("a console block begins with `$ `")?;
    let expected = expected.join("\n");
    if let Some(file) = command
        .strip_prefix("cat ")
        .filter(|file| !file.contains(' ') && !shell.path(file).exists())
    {
        shell.write(file, format!("{}\n", expected.trim_end()));
    }
    let printed = shell.bash(&format!("exec 2>&1\n{command}")).stdout;
    let (wanted, got) = (expected.trim_end().lines(), printed.trim_end().lines());
    match wanted.clone().count() == got.clone().count()
        && wanted
            .zip(got)
            .all(|(wanted, got)| fits(wanted.trim_end(), got.trim_end()))
    {
        true => Ok(()),
        false => Err(format!(
            "`{command}` printed\n{printed}\nand not\n{expected}"
        )),
    }
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('…') else {
        return pattern == line;
    };
    let fits_after_a_gap = |rest: &str| {
        (0..=rest.len()).any(|gap| rest.get(gap..).is_some_and(|rest| fits(tail, rest)))
    };
    line.strip_prefix(head).is_some_and(fits_after_a_gap)
}

#[test]
fn a_wrong_example_is_noticed() {
    let check = |fence: &str, text: &str| {
        let block = Block {
            line: 1,
            fence: fence.into(),
            lines: text.lines().map(Into::into).collect(),
        };
        block.check(&Shell::new())
    };
    assert_eq!(check("console", "$ cat f\nabc\n$ rev \\\n> f\nc…a"), Ok(()));
    assert!(check("console", "$ echo abc\na…b").is_err());
    assert!(check("console", "$ echo abc").is_err());
    assert!(check("harken", "from e where").is_err());
    assert!(check("harken,error", "from e").is_err());
}
