//! Machines on a network that can be cut, made of Linux's network namespaces.
//!
//! Invariant: all of it lies within a namespace of the test's own, so the host's network is not
//! touched, and nothing is left behind.

use std::ffi::OsStr;
use std::process::Command;

use crate::Process;

const INSIDE: &str = "HARKEN_TEST_IN_OWN_NETWORK";
const SUBNET: &str = "10.77.0";

/// Runs the present test again in a new network namespace, where this calls `test`.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        run(Command::new("sh").arg("-ec").arg(format!(
            "ip link set lo up; ip link add switch type bridge
             ip address add {SUBNET}.254/24 dev switch; ip link set switch up"
        )));
        return test();
    }
    let thread = std::thread::current();
    let name = thread.name().expect("a test's thread has its name");
    let path = std::env::var("PATH").unwrap_or_default();
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-root-user"]);
    }
    command.arg("--net").arg(std::env::current_exe().unwrap());
    command.args([name, "--exact", "--include-ignored", "--nocapture"]);
    let output = run(command.env(INSIDE, "1").env("PATH", path + ":/usr/sbin"));
    assert!(output.contains("1 passed"), "{output}");
    print!("{output}");
}

/// A namespace with a cable to the switch.
pub(crate) struct Machine {
    /// Keeps the namespace in being.
    keeper: Process,
    cable: String,
    pub(crate) address: String,
}

impl Machine {
    pub(crate) fn address_of(number: usize) -> String {
        format!("{SUBNET}.{}", number + 1)
    }

    pub(crate) fn start(number: usize) -> Self {
        let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
        let mut keeper = Process::spawn(Command::new("unshare").args(["--net", "sleep", "1d"]));
        let id = keeper.id().to_string();
        keeper.until("it has a namespace", || namespace(&id) != namespace("self"));
        let machine = Self {
            keeper,
            cable: format!("cable{number}"),
            address: Self::address_of(number),
        };
        let Self { cable, address, .. } = &machine;
        run(Command::new("sh").arg("-ec").arg(format!(
            "ip link add {cable} type veth peer name eth0 netns {id}; ip link set {cable} up"
        )));
        run(machine.command("sh").arg("-ec").arg(format!(
            "ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up"
        )));
        machine.set_connected(true);
        machine
    }

    /// A program that runs on this machine.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.keeper.id().to_string()]);
        command.arg(program);
        command
    }

    /// While it is not, its packets vanish, and no connection is told.
    pub(crate) fn set_connected(&self, is_connected: bool) {
        let how: &[_] = match is_connected {
            true => &["master", "switch"],
            false => &["nomaster"],
        };
        run(Command::new("ip")
            .args(["link", "set", &self.cable])
            .args(how));
    }
}

/// Gives all that it printed.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{text}");
    text
}
