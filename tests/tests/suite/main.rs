//! Black-box tests, a module per topic. They share one binary because linking is slow.
