//! The tests: each holds if it holds for any element, and never for null.

use super::{Document, Outcome, Scope, effort};
use crate::Value;
use crate::ir::{Comparison, TableOp, Test, TestKind};
use crate::text::{TextTest, Words, parse_address};

impl<D: Document> Scope<'_, D> {
    pub(super) fn test(&mut self, test: &Test) -> Outcome<bool> {
        let left = self.value(&test.operand)?;
        let world = self.world;
        world.note_work(effort::of_test(&test.kind, &left));
        let mut has_null = left.is_null();
        let mut side = |expr| {
            self.value(expr)
                .inspect(|value| has_null |= value.is_null())
        };
        let any_text = |holds: &dyn Fn(&crate::Text) -> bool| {
            left.any(&mut |it| matches!(it, Value::Text(text) if holds(text)))
        };
        let passes = |test: &TextTest| any_text(&|text| test.holds(text, || world.words(text)));
        let positive = match &test.kind {
            TestKind::IsNull => return Ok(left.is_null()),
            TestKind::In(set) => left.any(&mut |value| set.contains(value)),
            TestKind::Compare(comparison, right) => compare(&left, *comparison, &side(right)?),
            TestKind::Between(low, high) => {
                let (low, high) = (side(low)?, side(high)?);
                left.any(&mut |it| compare(it, Comparison::AtLeast, &low) && compare(it, Comparison::AtMost, &high))
            }
            TestKind::Text(_, _, tests) => tests.iter().any(passes),
            TestKind::ComputedText(op, argument) => side(argument)?.any(&mut |it| {
                matches!(it, Value::Text(text) if TextTest::new(*op, text).is_ok_and(|test| passes(&test)))
            }),
            TestKind::Near(first, gap, second) => match (side(first)?, side(second)?) {
                (Value::Text(first), Value::Text(second)) => {
                    any_text(&|text| world.words(text).near(&Words::of(&first), *gap, &Words::of(&second)))
                }
                _ => false,
            },
            TestKind::Table(op, name) => super::with_table(world, name, |table| match op {
                TableOp::Has => left.any(&mut |key| table.has(key)),
                TableOp::Covers => any_text(&|text| parse_address(text).is_some_and(|it| table.covers(it))),
                TableOp::Mentions => any_text(&|text| table.is_mentioned_in(&world.words(text))),
            }) == Some(true),
        };
        Ok(if test.negated {
            !has_null && !positive
        } else {
            positive
        })
    }
}

/// Whether some element on the left compares so with some on the right.
pub fn compare(left: &Value, comparison: Comparison, right: &Value) -> bool {
    let holds = |a: &Value, b: &Value| match comparison {
        Comparison::Equal => a.equals(b),
        _ => a.compare(b).is_some_and(|order| comparison.accepts(order)),
    };
    if left.is_scalar() && right.is_scalar() {
        return holds(left, right);
    }
    if left.elements().len().min(right.elements().len()) <= 8 {
        return left.any(&mut |a| right.any(&mut |b| holds(a, b)));
    }
    // Two long lists must not cost the product of their lengths.
    if comparison == Comparison::Equal {
        let mut set = foldhash::HashSet::<&Value>::default();
        right.for_each(|b| set.extend([b]));
        return left.any(&mut |a| a.is_scalar() && set.contains(a));
    }
    let mut easiest: [Option<&Value>; 2] = [None; 2];
    right.for_each(|b| {
        let of_its_kind = &mut easiest[usize::from(b.as_str().is_some())];
        if b.compare(b).is_some() && of_its_kind.is_none_or(|known| holds(known, b)) {
            *of_its_kind = Some(b);
        }
    });
    left.any(&mut |a| easiest.iter().flatten().any(|b| holds(a, b)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn long_list() -> impl Strategy<Value = Value> {
        (0..200_i64).prop_flat_map(|from| {
            let element = prop_oneof![
                (from..from + 60).prop_map(Value::from),
                (from..from + 60).prop_map(|n| format!("{n:03}").into()),
                Just(Value::Null),
            ];
            prop::collection::vec(element, 9..12).prop_map(Value::from_iter)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn long_lists_compare_as_their_pairs_do(left in long_list(), right in long_list()) {
            use Comparison::*;
            for comparison in [Equal, Less, AtMost, Greater, AtLeast] {
                let by_pairs = left.any(&mut |one| compare(one, comparison, &right));
                prop_assert_eq!(compare(&left, comparison, &right), by_pairs);
            }
        }
    }
}
