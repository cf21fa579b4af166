//! `harken user`: the logins of the broker's own NATS server.

use std::time::Duration;

use harken_lang::Name;
use harken_sdk::Login;

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::listing::{Format, json_lines, print_line};

/// The server takes a change within milliseconds.
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  export NATS_PASSWORD=$(harken user add root --owner root) NATS_USER=root
  harken user add ann
  harken user ls")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a login and print its password; from the first one on, every client needs one
    Add(Whose),
    /// Replace a user's password and print the new one
    Reset(Whose),
    /// List the users
    Ls(Format),
    /// Remove a login and end its connections; what the user owns stays
    Rm {
        /// The user
        name: Name,
    },
}

#[derive(clap::Args)]
struct Whose {
    /// The user, who is also an owner
    name: Name,
    #[command(flatten)]
    format: Format,
}

pub(crate) async fn run(
    Args {
        command,
        connection,
    }: Args,
) -> anyhow::Result<()> {
    let client = connection.connect().await?;
    match command {
        Command::Add(Whose { name, format }) => {
            let login = client.add_user(name.as_str()).await?;
            if login.disconnects {
                note("from now on, every client must log in");
            }
            hand_over(login, format, &connection).await
        }
        Command::Reset(Whose { name, format }) => {
            let login = client.reset_password(name.as_str()).await?;
            hand_over(login, format, &connection).await
        }
        Command::Ls(format) => format.table(&client.users().await?, ["NAME", "RIGHTS"], |it| {
            let rights = if it.admin { "all" } else { "by policy" };
            [it.name.clone(), rights.to_owned()]
        }),
        Command::Rm { name } => {
            client.remove_user(name.as_str()).await?;
            note(format_args!("removed the user {name}"));
            Ok(())
        }
    }
}

async fn hand_over(login: Login, format: Format, connection: &Connection) -> anyhow::Result<()> {
    note(format_args!(
        "the password of {} is shown only this once",
        login.name
    ));
    match format.json {
        true => json_lines([&login])?,
        false => print_line(&login.password)?,
    }
    // The next command must find the change in force.
    let turned_away = async {
        while login.disconnects && connection.connector().connect_nats().await.is_ok() {
            tokio::time::sleep(POLL).await;
        }
    };
    let _ = tokio::time::timeout(PATIENCE, turned_away).await;
    Ok(())
}
