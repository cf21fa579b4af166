//! The configuration file and the `HARKEN_` variables.
//!
//! Invariant: the flags are the only list of settings. A file's values become their defaults, so
//! each is read as its flag is, and gives way to a variable and to the command line.

use std::path::Path;

use anyhow::{Context, Result};
use clap::{Arg, Args as _, Command, FromArgMatches};
use encoding_rs::UTF_8;
use harken_lang::nearest;
use toml::de::{DeTable, DeValue};

use super::Args;
use crate::cli::exit::bad_call;

pub(super) fn with_variable(arg: Arg) -> Arg {
    let flag = arg.get_long().unwrap_or_default();
    let name = format!("HARKEN_{}", flag.to_uppercase().replace('-', "_"));
    arg.env(name).hide_env_values(true)
}

/// Reads the process's arguments once more, over the settings of `file`.
pub(super) fn parse_again_with(file: &Path) -> Result<Args> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let command = command_with(file, &UTF_8.decode(&bytes).0).map_err(bad_call)?;
    let matches = command.try_get_matches_from(std::env::args_os().skip(1));
    matches
        .and_then(|matches| Args::from_arg_matches(&matches))
        .map_err(|error| bad_call(first_line(&error)))
}

fn command_with(file: &Path, text: &str) -> Result<Command, String> {
    let at = |offset: usize, problem: &str| {
        let before = text.as_bytes().iter().take(offset);
        let line = 1 + before.filter(|byte| **byte == b'\n').count();
        format!("{}:{line}: {problem}", file.display())
    };
    let table = DeTable::parse(text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
    let mut settings = Vec::new();
    flatten("", table.get_ref(), &mut settings);
    let mut command = Args::augment_args(Command::new("serve"));
    for Setting { key, offset, value } in settings {
        let folder = file.parent().unwrap_or(Path::new(""));
        let (id, value) = check(&command, &key, value, folder).map_err(|it| at(offset, &it))?;
        command = command.mut_arg(id, |arg| arg.default_value(value));
    }
    Ok(command)
}

struct Setting {
    /// As a flag, so that `[results] size` and `results_size` are both `results-size`.
    key: String,
    offset: usize,
    /// `None` for a list or a date, which no flag takes.
    value: Option<String>,
}

fn flatten(prefix: &str, table: &DeTable<'_>, settings: &mut Vec<Setting>) {
    for (name, value) in table {
        let key = format!("{prefix}{}", name.get_ref().replace('_', "-"));
        let value = match value.get_ref() {
            DeValue::Table(table) => {
                flatten(&format!("{key}-"), table, settings);
                continue;
            }
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Integer(number) => Some(number.to_string()),
            DeValue::Float(number) => Some(number.to_string()),
            DeValue::Boolean(truth) => Some(truth.to_string()),
            DeValue::Array(_) | DeValue::Datetime(_) => None,
        };
        let offset = name.span().start;
        settings.push(Setting { key, offset, value });
    }
}

/// The flag's id and its value, with a relative path taken from the file's `folder`.
fn check(
    command: &Command,
    key: &str,
    value: Option<String>,
    folder: &Path,
) -> Result<(clap::Id, String), String> {
    let settable = || {
        command
            .get_arguments()
            .filter(|arg| arg.get_id() != "config")
    };
    let Some(arg) = settable().find(|arg| arg.get_long() == Some(key)) else {
        return Err(match nearest(key, settable().filter_map(Arg::get_long)) {
            Some(flag) => format!("there is no setting `{key}`; did you mean `{flag}`?"),
            None => format!("there is no setting `{key}`; `harken serve --help` lists them"),
        });
    };
    let mut value = value.ok_or_else(|| format!("`{key}` takes text or a number"))?;
    let kind = arg.get_value_names().and_then(<[_]>::first);
    let is_folder = key == "archive" && !value.contains("://");
    if is_folder || kind.is_some_and(|kind| kind == "FILE" || kind == "DIR") {
        value = folder.join(value).to_string_lossy().into_owned();
    }
    let alone = Arg::new("value").long(key.to_owned());
    let alone = Command::new("serve").arg(alone.value_parser(arg.get_value_parser().clone()));
    match alone.try_get_matches_from(["serve".to_owned(), format!("--{key}={value}")]) {
        Err(error) => {
            Err(first_line(&error).replace(&format!("'--{key} <value>'"), &format!("`{key}`")))
        }
        Ok(_) => Ok((arg.get_id().clone(), value)),
    }
}

fn first_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let line = text.lines().next().unwrap_or_default();
    line.trim_start_matches("error: ").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, flags: &[&str]) -> Result<Args, String> {
        let command = command_with(Path::new("/etc/harken.toml"), text)?;
        let matches = command.get_matches_from(["serve"].iter().chain(flags));
        Ok(Args::from_arg_matches(&matches).unwrap())
    }

    #[test]
    fn a_flag_wins_and_a_path_is_relative_to_the_file() {
        let text = "http = 'a:1'\r\nlisten = 'b:2'\r\ndir = 'data'\r\n[state]\r\ncap = 1_000";
        let args = parse(text, &["--http", "c:3"]).unwrap();
        assert_eq!((&*args.http, &*args.listen), ("c:3", "b:2"));
        assert_eq!(args.dir, Path::new("/etc/data"));
        assert_eq!(args.state_cap.entries(), 1000);
    }

    #[test]
    fn the_archive_is_relative_to_the_file_unless_it_is_a_url() {
        for (written, meant) in [
            ("old", "/etc/old"),
            ("/old", "/old"),
            ("s3://a/b", "s3://a/b"),
        ] {
            let text = format!("archive = '{written}'");
            let command = command_with(Path::new("/etc/harken.toml"), &text).unwrap();
            let matches = command.get_matches_from(["serve"]);
            assert_eq!(matches.get_raw("archive").unwrap().next().unwrap(), meant);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, message) in [
            (
                "\nresults_sise = 1",
                ":2: there is no setting `results-sise`; did you mean `results-size`?",
            ),
            ("config = 'x'", ":1: there is no setting `config`"),
            (
                "\n\nresults-age = 'soon'",
                ":3: invalid value 'soon' for `results-age`",
            ),
            ("nats = ['a']", ":1: `nats` takes text or a number"),
            ("dir = 'a'\nhttp = ", ":2: "),
        ] {
            let error = parse(text, &[]).err().unwrap();
            assert!(
                error.starts_with(&format!("/etc/harken.toml{message}")),
                "{error}"
            );
        }
    }
}
