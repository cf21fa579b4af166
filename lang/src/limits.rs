//! Sizes past which a query or an event is refused.

/// The longest query, in bytes.
pub const QUERY_BYTES: usize = 512 << 10;
/// The deepest nesting in a query, and the most steps in one path.
pub(crate) const QUERY_DEPTH: usize = 64;
/// The largest compiled regular expression, in bytes.
pub const REGEX_BYTES: usize = 1 << 20;
/// The most hopping windows that one event may fall into.
pub(crate) const HOPS: i64 = 10_000;
/// The largest event, in bytes. No function builds a longer text.
pub const EVENT_BYTES: usize = 8 << 20;
/// The deepest nesting in an event.
pub const EVENT_DEPTH: usize = 128;
/// The longest name of an owner, a subscription or a table, in bytes.
pub(crate) const NAME_BYTES: usize = 255;
/// The longest subject in a query, in bytes.
pub(crate) const SUBJECT_BYTES: usize = 2048;
/// The most variables, or tables, in one declaration.
pub(crate) const VARIABLES: usize = 4096;
/// The most declarations that one model is made of, and the most tasks and flows of one type.
pub(crate) const PARTS: usize = 64;
/// The most declarations and views of one owner.
pub(crate) const DECLARATIONS: usize = 4096;
/// The most steps that one block of an aggregate or a task takes in one call.
pub const STEPS: usize = 10_000_000;
/// The longest policy, in bytes.
pub const POLICY_BYTES: usize = 4 << 20;
/// The most names in a policy's statements, once each role stands for its members.
pub(crate) const GRANTS: usize = 1_000_000;
/// The most fields that one rule hides.
pub(crate) const HIDDEN: usize = 256;
