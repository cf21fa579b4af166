//! Stream models and user-defined aggregates for harken.
