//! What an evaluation is taken to cost, in units of about 25 ns of one core.
//!
//! Invariant: it follows from the expression and its values, never from what a cache holds.

use crate::Value;
use crate::ir::{TableOp, TestKind};
use crate::text::TextOp;

const TEST: u64 = 2;
/// One step of arithmetic.
pub(super) const OPERATION: u64 = 2;
const CALL: u64 = 4;
/// Compiling a pattern that the event brings.
const PATTERN: u64 = 2000;

/// Bytes of text to a unit: where it is only looked at, searched, and rewritten or cut into words.
const GLANCED: usize = 512;
const SEARCHED: usize = 16;
const REWRITTEN: usize = 4;

#[inline]
pub(super) fn of_test(kind: &TestKind, operand: &Value) -> u64 {
    let of_text = |op: &TextOp| match op {
        TextOp::StartsWith | TextOp::EndsWith | TextOp::InBlock => reading(operand, GLANCED),
        TextOp::Contains | TextOp::Like | TextOp::Matches => reading(operand, SEARCHED),
        TextOp::Ilike | TextOp::Mentions => reading(operand, REWRITTEN),
    };
    match kind {
        TestKind::Text(op, _, tests) => (TEST + of_text(op)) * tests.len() as u64,
        TestKind::ComputedText(op @ TextOp::Matches, _) => PATTERN + of_text(op),
        TestKind::ComputedText(op, _) => CALL + of_text(op),
        TestKind::Near(..) | TestKind::Table(TableOp::Mentions, _) => {
            CALL + reading(operand, REWRITTEN)
        }
        _ => TEST + reading(operand, GLANCED),
    }
}

pub(super) fn of_call(arguments: &[Value]) -> u64 {
    let read = arguments.iter().map(|it| reading(it, SEARCHED));
    CALL + read.sum::<u64>()
}

#[inline]
fn reading(value: &Value, bytes_to_a_unit: usize) -> u64 {
    let of_one = |it: &Value| it.as_str().map_or(0, |it| it.len() / bytes_to_a_unit) as u64;
    match value {
        Value::List(_) => value.elements().iter().map(|it| 1 + of_one(it)).sum(),
        _ => of_one(value),
    }
}
