//! The verb by which an analyst reaches her organisation's gateway.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// [Puts](AskGateway) a question.
pub const ASK_GATEWAY: &str = "ask_gateway";

/// A subscription whose name begins so cannot be edited, since a gateway vouches for its query.
pub const FEED_PREFIX: &str = "gateway-";

/// `ask_gateway`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskGateway {
    /// A question of the caller's in the gateway's file.
    pub name: String,
    /// A JSON object.
    pub question: Box<RawValue>,
}

/// Where the broker publishes an owner's questions. She needs no right to publish, which would let
/// her aim NATS's acknowledgements.
pub fn questions(owner: &str, name: &str) -> String {
    format!("gateway.{owner}.ask.{name}")
}
