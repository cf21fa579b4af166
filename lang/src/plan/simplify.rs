//! The simplifier: folds constants, pushes `not` inward, and merges `=` on one operand into `in`.
//!
//! Invariant: the value stays the same, and so does the moment at which it is decided.
//! Afterwards `not` stands only before a test or an `exists`, a constant is on a test's right, and
//! no `forall` is left.

use foldhash::HashMap;

use crate::Value;
use crate::eval::constant;
use crate::ir::{Comparison, Expr, Function, Question, Set, Test, TestKind};

/// The simplest form of a checked expression.
pub fn simplified(mut expr: Expr) -> Expr {
    let mut closed = true;
    expr.children_mut(|child| {
        if !matches!(child, Expr::Const(_) | Expr::Var(..)) {
            *child = simplified(child.take());
        }
        closed &= matches!(child, Expr::Const(_));
    });
    match expr {
        Expr::Const(_) | Expr::Var(..) | Expr::Meta(..) => expr,
        Expr::Not(inner) => negated(*inner),
        Expr::And(all) => junction(all, false),
        Expr::Or(all) => junction(all, true),
        Expr::Subquery(mut subquery) => match &mut subquery.question {
            Question::Forall(holds) => {
                let counter_example = vec![subquery.condition.take(), negated(holds.take())];
                subquery.condition = junction(counter_example, false);
                subquery.question = Question::Exists;
                Expr::Not(Box::new(Expr::Subquery(subquery)))
            }
            _ => Expr::Subquery(subquery),
        },
        Expr::Call(Function::List, members) if closed => {
            Expr::Const(members.iter().filter_map(constant).collect())
        }
        _ if closed => constant(&expr).map_or(expr, Expr::Const),
        Expr::Get(inner, path) if path.segments().is_empty() => *inner,
        Expr::Test(test) => self::test(test),
        _ => expr,
    }
}

/// `not` before a simplified condition.
fn negated(condition: Expr) -> Expr {
    let negate_all = |all: Vec<Expr>| all.into_iter().map(negated).collect();
    match condition {
        Expr::Const(value) => Expr::Const((value != true.into()).into()),
        Expr::Not(inner) => *inner,
        Expr::And(all) => junction(negate_all(all), true),
        Expr::Or(all) => junction(negate_all(all), false),
        Expr::Quantified(mut it) => {
            it.all = !it.all;
            it.condition = negated(it.condition.take());
            Expr::Quantified(it)
        }
        other => Expr::Not(Box::new(other)),
    }
}

/// `or` if `decisive`, else `and`, of simplified conditions.
fn junction(parts: Vec<Expr>, decisive: bool) -> Expr {
    let mut flat = Vec::with_capacity(parts.len());
    for part in parts {
        match part {
            Expr::Const(Value::Bool(truth)) if truth == decisive => return part,
            Expr::Const(_) => {}
            Expr::Or(more) if decisive => flat.extend(more),
            Expr::And(more) if !decisive => flat.extend(more),
            other => flat.push(other),
        }
    }
    if decisive {
        merge_sets(&mut flat);
    }
    match flat.len() {
        0 => Expr::Const((!decisive).into()),
        1 => flat.remove(0),
        _ if decisive => Expr::Or(flat),
        _ => Expr::And(flat),
    }
}

fn merge_sets(alternatives: &mut Vec<Expr>) {
    fn as_set(expr: &Expr) -> Option<(&Expr, &Set)> {
        match expr {
            Expr::Test(test) => match &**test {
                Test {
                    operand,
                    negated: false,
                    kind: TestKind::In(set),
                } => Some((operand, set)),
                _ => None,
            },
            _ => None,
        }
    }
    let mut places = HashMap::<&Expr, Vec<usize>>::default();
    for (at, alternative) in alternatives.iter().enumerate() {
        if let Some((operand, _)) = as_set(alternative) {
            places.entry(operand).or_default().push(at);
        }
    }
    let groups: Vec<_> = places
        .into_values()
        .filter(|group| group.len() > 1)
        .collect();
    for group in groups {
        let taken: Vec<_> = group.iter().map(|&at| alternatives[at].take()).collect();
        let sets: Vec<_> = taken.iter().filter_map(as_set).collect();
        let members = sets
            .iter()
            .flat_map(|(_, set)| set.members())
            .cloned()
            .collect();
        alternatives[group[0]] =
            Expr::test(sets[0].0.clone(), false, TestKind::In(Set::new(members)));
    }
    alternatives.retain(|it| !matches!(it, Expr::Const(_)));
}

fn test(mut test: Box<Test>) -> Expr {
    if let (Expr::Const(_), TestKind::Compare(comparison, right)) = (&test.operand, &mut test.kind)
    {
        *comparison = comparison.flipped();
        std::mem::swap(&mut test.operand, right);
    }
    // A test that waits for a subquery is not decided before that is.
    let can_fold = |test: &Test| !test.operand.has_subquery();
    match &test.kind {
        TestKind::Compare(_, Expr::Const(Value::Null)) if can_fold(&test) => return Expr::FALSE,
        TestKind::Compare(Comparison::Equal, Expr::Const(constant)) if !constant.is_null() => {
            let mut members = Vec::with_capacity(constant.elements().len());
            constant.for_each(|member| members.push(member.clone()));
            test.kind = TestKind::In(Set::new(members));
        }
        _ => {}
    }

    match &test.kind {
        TestKind::In(set)
            if test.operand.is_condition() && matches!(set.members(), [Value::Bool(_)]) =>
        {
            match set.contains(&true.into()) != test.negated {
                true => test.operand,
                false => negated(test.operand),
            }
        }
        _ => Expr::Test(test),
    }
}
