//! The Rust client of the harken broker.
//!
//! ```no_run
//! use harken_sdk::{Client, StreamExt};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Trade {
//!     symbol: String,
//!     price: f64,
//! }
//!
//! # async fn example() -> harken_sdk::Result<()> {
//! let client = Client::connect("nats://127.0.0.1:4222").await?;
//! let mut trades = client
//!     .subscribe("dear", "from trades where symbol = $symbol and price > 100")
//!     .bind("symbol", "ACME")
//!     .start::<Trade>()
//!     .await?;
//!
//! let mut publisher = client.publisher();
//! publisher.publish("trades", &Trade { symbol: "ACME".into(), price: 101.5 }).await?;
//! publisher.flush().await?;
//!
//! while let Some(trade) = trades.next().await {
//!     println!("{}", trade?.price);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The client speaks to the broker only through `harken.api.<owner>.…`, its topics and the source
//! subjects, so it needs no JetStream permissions.
//!
//! What is documented here stays in later releases. Of other crates it shows only `serde`,
//! `serde_json` and Tokio, each in version 1, and the [`Stream`] of `futures` 0.3.

mod archive;
mod arguments;
mod audit;
mod browse;
mod client;
mod collab;
mod connect;
mod denial;
mod error;
mod gateway;
mod inbox;
mod job;
mod models;
mod origin;
mod policy;
mod projects;
mod provisional;
mod publisher;
mod quotas;
mod results;
mod sources;
mod subscriptions;
mod tables;
mod upload;
mod users;
#[doc(hidden)]
pub mod wire;

pub use archive::{Export, Import, Query, Retention};
pub use audit::AuditEntries;
pub use browse::{Check, Search};
pub use client::Client;
pub use collab::FindSimilar;
pub use connect::{Connector, DEFAULT_URL};
pub use error::{Error, Result};
pub use futures_util::{Stream, StreamExt};
pub use inbox::{ListInbox, SetProfile};
pub use job::Envelopes;
pub use origin::Origin;
pub use policy::Explain;
pub use projects::{CloseProject, Recommend, SetProject};
pub use provisional::{Follow, Provisional, Update, Updates, Withdrawal};
pub use publisher::{Publisher, PublisherBuilder};
pub use quotas::SetQuota;
pub use results::{Match, Results, Tail};
pub use sources::AddSource;
pub use subscriptions::{Apply, Subscribe};
pub use wire::archive::{ArchiveStatus, Envelope, Imported, Shelf, Trace};
pub use wire::audit::{AuditEntry, AuditKind};
pub use wire::browse::{
    Checked, Found, Graph, Outline, Problem, Reject, Rejects, Standing, Verdict,
};
pub use wire::collab::{Collaboration, LinkNotice, Relation, Similar, SimilarPage};
pub use wire::cost::{Cost, Holder, Limits, QuotaInfo, Ranked, Top, Usage};
pub use wire::id::{ParseIdError, ResultId};
pub use wire::inbox::{Inbox, InboxItem, Profile, Reason};
pub use wire::load::{Load, LoadMode};
pub use wire::model::{ModelDetail, ModelInfo};
pub use wire::policy::{Decision, Grant, PolicyApplied, PolicyInfo};
pub use wire::project::{
    Definition, Offer, Omission, ProjectDetail, ProjectInfo, Recommendation, SimilarProject,
};
pub use wire::reply::{
    Applied, Delivery, Diagnostic, Holding, Refusal, ShardStatus, SourceInfo, StateAfterEdit,
    Status, Stored, Subscribed, SubscriptionInfo, TableInfo,
};
pub use wire::user::{Login, UserInfo};
