//! Whether a window's result can hold because events were not seen.
//!
//! `count() >= 10` cannot: one more event never makes it false. `count() < 10` and `max(x) < 5`
//! can. Whatever is not understood here counts as an absence.

use harken_lang::Value;
use harken_lang::ir::{Arithmetic, Comparison, Expr, Fold, Function, Query, Test, TestKind};

/// What one more event does to a value, or to the truth of a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trend {
    Fixed,
    Rises,
    Falls,
    /// A sample leans neither way, as with a mean.
    Level,
    Unknown,
}

use Trend::{Falls, Fixed, Level, Rises, Unknown};

impl Trend {
    fn reversed(self) -> Trend {
        match self {
            Rises => Falls,
            Falls => Rises,
            same => same,
        }
    }

    fn with(self, other: Trend) -> Trend {
        match (self, other) {
            (Fixed, it) | (it, Fixed) | (Level, it) | (it, Level) => it,
            (a, b) if a == b => a,
            _ => Unknown,
        }
    }
}

pub(crate) fn is_claimed(query: &Query) -> bool {
    // A condition in a column speaks when it is false, too.
    let judges = |expr: &Expr| {
        matches!(expr, Expr::Test(_) | Expr::Quantified(_))
            && !matches!(trend(expr, query), Fixed | Level)
    };
    let mut columns = query.select.iter().flat_map(|it| &it.columns);
    // The least counts may be those of the keys that were not seen.
    let wants_least = query.top.as_ref().is_some_and(|top| {
        let by = trend(&top.by, query);
        matches!(
            if top.descending { by } else { by.reversed() },
            Falls | Unknown
        )
    });
    matches!(trend(&query.having, query), Falls | Unknown)
        || wants_least
        || columns.any(|(_, column)| column.value.contains(judges))
}

fn trend(expr: &Expr, query: &Query) -> Trend {
    let of = |expr| trend(expr, query);
    match expr {
        Expr::Var(var, path) => {
            let mut columns = query.select.iter().flat_map(|it| &it.columns);
            let whole = match query
                .aggregates
                .iter()
                .find(|it| it.var == *var)
                .map(|it| it.fold)
            {
                Some(Fold::Count | Fold::Sum | Fold::Max) => Rises,
                Some(Fold::Min) => Falls,
                Some(Fold::Avg | Fold::Stddev | Fold::Percentile(_)) => Level,
                Some(_) => Unknown,
                None => columns
                    .find(|(_, it)| it.var == *var)
                    .map_or(Fixed, |(_, it)| of(&it.value)),
            };
            if whole == Fixed || path.segments().is_empty() {
                whole
            } else {
                Unknown
            }
        }
        Expr::Not(inner) => match of(inner) {
            // A test on the mean of nothing fails, so its opposite holds.
            Level => Unknown,
            other => other.reversed(),
        },
        Expr::And(all) | Expr::Or(all) => all.iter().map(of).fold(Fixed, Trend::with),
        Expr::Test(test) => of_test(test, query),
        Expr::Chain(first, rest) => rest.iter().fold(of(first), |left, (op, right)| {
            let is_positive = matches!(right, Expr::Const(Value::Number(it)) if it.to_f64() > 0.0);
            let is_scaling = matches!(**first, Expr::Const(Value::Number(it)) if it.to_f64() > 0.0);
            match (op, left, of(right)) {
                (_, Fixed, Fixed) => Fixed,
                (Arithmetic::Add, _, right) => left.with(right),
                (Arithmetic::Subtract, _, right) => left.with(right.reversed()),
                (Arithmetic::Remainder, ..) => Unknown,
                (_, Fixed | Level, Fixed | Level) => Level,
                _ if is_positive => left,
                (Arithmetic::Multiply, Fixed, Rises)
                    if is_scaling && std::ptr::eq(right, &rest[0].1) =>
                {
                    Rises
                }
                // A high share speaks of events that came, and a low one of those that did not.
                (Arithmetic::Divide, Rises, Rises) => Rises,
                _ => Unknown,
            }
        }),
        Expr::Call(Function::Round | Function::Floor | Function::Ceil, arguments)
            if arguments[1..].iter().all(|it| of(it) == Fixed) =>
        {
            of(&arguments[0])
        }
        Expr::Call(Function::Abs | Function::Sqrt, arguments) if of(&arguments[0]) == Level => {
            Level
        }
        _ => {
            let mut all = Fixed;
            expr.children(|child| all = all.with(of(child)));
            if all == Fixed { Fixed } else { Unknown }
        }
    }
}

fn of_test(test: &Test, query: &Query) -> Trend {
    let of = |expr| trend(expr, query);
    let above = |high, low| of(high).with(of(low).reversed());
    match (&test.kind, test.negated) {
        (TestKind::Compare(Comparison::Greater | Comparison::AtLeast, other), false) => {
            above(&test.operand, other)
        }
        (TestKind::Compare(Comparison::Less | Comparison::AtMost, other), false) => {
            above(other, &test.operand)
        }
        (TestKind::Between(low, high), false) => {
            above(&test.operand, low).with(above(high, &test.operand))
        }
        (kind, _) => {
            let others = match kind {
                TestKind::Compare(_, one) | TestKind::ComputedText(_, one) => of(one) == Fixed,
                TestKind::Between(one, two) | TestKind::Near(one, _, two) => {
                    (of(one), of(two)) == (Fixed, Fixed)
                }
                _ => true,
            };
            if others && of(&test.operand) == Fixed {
                Fixed
            } else {
                Unknown
            }
        }
    }
}
