//! The harken query language: parser, checker, planner and reference evaluator.
