//! A broker that adds content and time to NATS.
