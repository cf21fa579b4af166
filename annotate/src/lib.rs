//! Turns documents into harken's JSON events.
