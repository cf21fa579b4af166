//! Benchmarks of harken beside its peers.
