//! Kills and freezes of a leader, its standby and NATS, at random moments of a flow of events,
//! change nothing in any topic. `HARKEN_SEED` picks other moments.

use std::time::Duration;

use harken_tests::{Broker, NatsServer, until};
use rustix::process::Signal;

use crate::live::HARKEN;
use crate::ordeal::{self, Workload};

/// The result streams forget ids after a second.
const PAST_DUPLICATE_WINDOW: Duration = Duration::from_millis(1100);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    KillBothBrokers,
    KillServer,
    KillAll,
    FreezeLeader,
    FreezeServer,
}

const FAULTS: [Fault; 6] = [
    Fault::KillLeader,
    Fault::KillBothBrokers,
    Fault::KillServer,
    Fault::KillAll,
    Fault::FreezeLeader,
    Fault::FreezeServer,
];

#[test]
fn one_fault_of_each_kind_changes_no_topic() {
    withstand(Workload::ticks(), FAULTS.len());
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn two_dozen_faults_change_no_topic_of_the_flights_and_weather() {
    withstand(Workload::flights(), 4 * FAULTS.len());
}

fn withstand(workload: Workload, faults: usize) {
    let mut system = System::start();
    let (url, faults) = (system.nats.url(), ordeal::shuffled(&FAULTS, faults));
    let span = Duration::from_millis(700);
    workload.withstand(&url, &faults, span, |fault| system.suffer(fault));
}

struct System {
    brokers: [Broker; 2],
    nats: NatsServer,
}

impl System {
    fn start() -> Self {
        let nats = NatsServer::start();
        let dir = format!("--dir={}", nats.dir().join("shared").display());
        // A small log is always checkpointed, archived and purged at once.
        let args = ["--log-size=20KiB", "--takeover-after=2s", &dir];
        Self {
            brokers: [(); 2].map(|()| Broker::start_with(HARKEN, &nats.url(), &args)),
            nats,
        }
    }

    /// Puts the leader first, once there is just one.
    fn settle(&mut self) {
        self.brokers.iter_mut().for_each(Broker::wait_until_ready);
        let mut leads = [false; 2];
        until("one broker leads", || {
            leads = self.brokers.each_ref().map(Broker::leads);
            leads[0] != leads[1]
        });
        self.brokers.rotate_left(usize::from(leads[1]));
    }

    fn suffer(&mut self, fault: Fault) {
        let Self {
            brokers: [leader, standby],
            nats,
        } = self;
        match fault {
            Fault::KillLeader => {
                leader.end(Signal::KILL);
                until("the standby takes over", || standby.leads());
                leader.relaunch();
            }
            Fault::KillBothBrokers | Fault::KillAll => {
                standby.end(Signal::KILL);
                leader.end(Signal::KILL);
                if matches!(fault, Fault::KillAll) {
                    nats.restart();
                }
                std::thread::sleep(PAST_DUPLICATE_WINDOW);
                leader.relaunch();
                standby.relaunch();
            }
            Fault::KillServer => {
                nats.kill();
                std::thread::sleep(PAST_DUPLICATE_WINDOW);
                nats.restart();
            }
            Fault::FreezeLeader => {
                leader.process().signal(Signal::STOP);
                until("the standby takes over", || standby.leads());
                leader.process().signal(Signal::CONT);
            }
            Fault::FreezeServer => {
                nats.signal(Signal::STOP);
                std::thread::sleep(3 * PAST_DUPLICATE_WINDOW);
                nats.signal(Signal::CONT);
            }
        }
        self.settle();
    }
}
