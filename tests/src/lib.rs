//! Black-box tests of harken.
