//! Black-box tests, a module per topic. They share one binary because linking is slow.

mod archive;
mod bad_input;
mod broker;
mod changes;
mod client;
mod conformance;
mod demo;
mod docs;
mod end_to_end;
mod faults;
mod formats;
mod inspect;
mod live;
mod live_conformance;
mod live_time;
mod metrics;
mod operations;
mod past;
mod recovery;
mod restart;
mod run;
mod run_bad_input;
mod sdk;
mod serve;
mod shell;
mod why_stateful;
