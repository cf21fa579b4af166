//! What the index can decide about an event without evaluating an expression.

use harken_lang::ir::Expr;
use harken_lang::{Number, Text, Value};
use ipnet::IpNet;
use smallvec::SmallVec;

/// Something that a field's value may show, and that one lookup finds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    /// Any value but null.
    Present,
    Equal(Value),
    Prefix(Text),
    Suffix(Text),
    Part(Text),
    /// A part of the case-folded text.
    FoldedPart(Text),
    /// One word, or two in a row.
    Words(Text),
    Block(IpNet),
    /// A subject with wildcards.
    Wildcard(Text),
    /// The range of this number, which so many rows share that it is tested for every event.
    Range(u32),
}

pub(crate) type Terms = SmallVec<[Term; 1]>;

/// A test of one operand, or else a condition to evaluate.
#[derive(Clone, Debug)]
pub(crate) enum Atom {
    /// The operand shows one of these terms.
    Terms(Expr, Terms),
    /// The operand has an element whose key on this scale lies between these two, inclusive.
    Range(Expr, Scale, u64, u64),
    Residual(Expr),
}

/// How values are put in order as 64-bit keys. No key is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    /// Exact for all but whole numbers past 2^53, which share keys with their neighbours.
    Numbers,
    /// By the first eight bytes.
    Texts,
}

#[inline(always)]
pub(crate) fn key_of(value: &Value) -> Option<(Scale, u64)> {
    match value {
        Value::Number(number) => Some((Scale::Numbers, number_key(*number))),
        Value::Text(text) => {
            let mut first = [0; 8];
            first
                .iter_mut()
                .zip(text.bytes())
                .for_each(|(to, byte)| *to = byte);
            Some((Scale::Texts, u64::from_be_bytes(first) + 1))
        }
        _ => None,
    }
}

#[inline]
pub(crate) fn number_key(number: Number) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    let bits = (number.to_f64() + 0.0).to_bits();
    if bits >> 63 == 0 {
        bits | 1 << 63
    } else {
        !bits
    }
}

/// Whether comparing keys with this constant's always agrees with comparing values with it.
pub(crate) fn has_exact_key(constant: &Value) -> bool {
    constant
        .as_number()
        .is_some_and(|number| number.to_f64().abs() < (1_u64 << 53) as f64)
}
