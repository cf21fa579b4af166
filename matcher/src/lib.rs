//! The harken engine: subscriptions over one shared predicate index.
