//! Expressions, and walks over them.
#![allow(missing_docs)]

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Aggregate, Function};
use crate::text::{TextOp, TextTest};
use crate::{Duration, Path, Pattern, TableName, Value};

/// Stands for an event (a step's or a subquery's) or a value (an element, a key, a column or an
/// aggregate). Numbered from 0 within one query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var(pub u32);

impl Var {
    /// The event of a query's first step.
    pub const FIRST: Var = Var(0);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(Value),
    Var(Var, Path),
    Meta(Var, Meta),
    Get(Box<Expr>, Path),
    /// The operands of `Not`, `And` and `Or` are conditions: they give true or false.
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Test(Box<Test>),
    Quantified(Box<Quantified>),
    /// Applied from left to right.
    Chain(Box<Expr>, Vec<(Arithmetic, Expr)>),
    Call(Function, Vec<Expr>),
    Subquery(Box<Subquery>),
}

/// What an event has besides its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meta {
    Time,
    Subject,
    Headers,
    Provenance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Arithmetic {
    pub(crate) fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub(crate) fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Equal => order.is_eq(),
            Comparison::Less => order.is_lt(),
            Comparison::AtMost => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::AtLeast => order.is_ge(),
        }
    }

    /// The comparison that says the same with its sides swapped.
    pub fn flipped(self) -> Comparison {
        use Comparison::*;
        [Equal, Greater, AtLeast, Less, AtMost][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub operand: Expr,
    /// `!=`, `not in` and the like: no side is null, and the positive test fails.
    pub negated: bool,
    pub kind: TestKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TestKind {
    IsNull,
    Compare(Comparison, Expr),
    Between(Expr, Expr),
    /// Equal to one of these scalars. Only the simplifier makes it.
    In(Set),
    /// Passes one of these tests, whose constant arguments the value lists.
    Text(TextOp, Value, Arc<[TextTest]>),
    ComputedText(TextOp, Expr),
    Near(Expr, usize, Expr),
    Table(TableOp, TableName),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TableOp {
    Has,
    Covers,
    Mentions,
}

/// Distinct scalars, sorted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Set(Vec<Value>);

impl Set {
    pub(crate) fn new(mut members: Vec<Value>) -> Set {
        members.retain(Value::is_scalar);
        members.sort_by(Value::order);
        members.dedup();
        Set(members)
    }

    pub fn members(&self) -> &[Value] {
        &self.0
    }

    pub(crate) fn contains(&self, value: &Value) -> bool {
        value.is_scalar() && self.0.binary_search_by(|it| it.order(value)).is_ok()
    }
}

/// `any` or `all` over the elements of a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantified {
    pub all: bool,
    pub var: Var,
    pub list: Expr,
    pub condition: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subquery {
    pub sources: Vec<Pattern>,
    /// The member being tested. It also tells this subquery from the query's others.
    pub var: Var,
    pub range: Range,
    pub reach: Reach,
    /// Whether the range is measured from the event that has just arrived when it is first asked about.
    pub from_the_present: bool,
    pub condition: Expr,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Question {
    Exists,
    /// The simplifier turns it into `not exists`.
    Forall(Expr),
    /// An expression over aggregates of the members.
    Select(Vec<Aggregate>, Expr),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Range {
    /// By event order, without the anchor itself.
    Around {
        side: Side,
        length: Duration,
        anchor: Var,
    },
    /// By time alone, inclusive.
    During(Expr, Expr),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Before,
    After,
    Both,
}

/// Where an event or a time can lie, measured from the moment at which it is first asked about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reach {
    /// How far into the past.
    pub back: Duration,
    /// How far into the future; negative if it surely lies in the past.
    pub ahead: Duration,
    /// Whether it may not have arrived by then.
    pub waits: bool,
}

/// The shared and the mutable walk differ only in their references.
macro_rules! children {
    ($name:ident, $($mutable:tt)?) => {
        /// Visits the expressions directly inside this one.
        pub fn $name<'a>(&'a $($mutable)? self, mut visit: impl FnMut(&'a $($mutable)? Expr)) {
            match self {
                Expr::Const(_) | Expr::Var(..) | Expr::Meta(..) => {}
                Expr::Get(inner, _) | Expr::Not(inner) => visit(inner),
                Expr::And(all) | Expr::Or(all) | Expr::Call(_, all) => {
                    for one in all {
                        visit(one);
                    }
                }
                Expr::Chain(first, rest) => {
                    visit(first);
                    for (_, next) in rest {
                        visit(next);
                    }
                }
                Expr::Quantified(it) => {
                    visit(&$($mutable)? it.list);
                    visit(&$($mutable)? it.condition);
                }
                Expr::Test(test) => {
                    visit(&$($mutable)? test.operand);
                    match &$($mutable)? test.kind {
                        TestKind::Compare(_, one) | TestKind::ComputedText(_, one) => visit(one),
                        TestKind::Between(one, two) | TestKind::Near(one, _, two) => {
                            visit(one);
                            visit(two);
                        }
                        TestKind::IsNull | TestKind::In(_) | TestKind::Text(..) | TestKind::Table(..) => {}
                    }
                }
                Expr::Subquery(it) => {
                    if let Range::During(from, to) = &$($mutable)? it.range {
                        visit(from);
                        visit(to);
                    }
                    visit(&$($mutable)? it.condition);
                    match &$($mutable)? it.question {
                        Question::Exists => {}
                        Question::Forall(holds) => visit(holds),
                        Question::Select(aggregates, value) => {
                            for aggregate in aggregates {
                                visit(&$($mutable)? aggregate.argument);
                                visit(&$($mutable)? aggregate.filter);
                            }
                            visit(value);
                        }
                    }
                }
            }
        }
    };
}

impl Expr {
    pub const TRUE: Expr = Expr::Const(Value::Bool(true));
    pub const FALSE: Expr = Expr::Const(Value::Bool(false));

    children!(children,);
    children!(children_mut, mut);

    pub(crate) fn whole(var: Var) -> Expr {
        Expr::Var(var, Path::default())
    }

    pub(crate) fn test(operand: Expr, negated: bool, kind: TestKind) -> Expr {
        Expr::Test(Box::new(Test {
            operand,
            negated,
            kind,
        }))
    }

    /// The conjunction of `conditions`, without a needless `And`.
    pub fn all_of(mut conditions: Vec<Expr>) -> Expr {
        match conditions.len() {
            0 => Expr::TRUE,
            1 => conditions.remove(0),
            _ => Expr::And(conditions),
        }
    }

    pub fn conjuncts(&self) -> &[Expr] {
        match self {
            Expr::And(all) => all,
            Expr::Const(Value::Bool(true)) => &[],
            single => std::slice::from_ref(single),
        }
    }

    /// Moves the expression out, and leaves null.
    pub(crate) fn take(&mut self) -> Expr {
        std::mem::replace(self, Expr::Const(Value::Null))
    }

    /// Visits this expression and all inside it, outermost first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.children(|child| child.walk(visit));
    }

    pub fn contains(&self, test: impl Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |expr| found = found || test(expr));
        found
    }

    /// Whether its very form makes it true or false.
    pub(crate) fn is_condition(&self) -> bool {
        matches!(
            self,
            Expr::Test(_) | Expr::Not(_) | Expr::And(_) | Expr::Or(_) | Expr::Quantified(_)
        )
    }

    pub(crate) fn has_subquery(&self) -> bool {
        self.contains(|expr| matches!(expr, Expr::Subquery(_)))
    }

    /// Whether its value can change while its variables stay the same.
    pub fn reads_world(&self) -> bool {
        self.contains(|expr| match expr {
            Expr::Subquery(_) | Expr::Call(Function::Entry(_) | Function::Entries(_), _) => true,
            _ => expr.table().is_some(),
        })
    }

    /// The table that this very node reads.
    pub fn table(&self) -> Option<&TableName> {
        match self {
            Expr::Call(Function::Lookup(table), _) => Some(table),
            Expr::Test(test) => match &test.kind {
                TestKind::Table(_, table) => Some(table),
                _ => None,
            },
            _ => None,
        }
    }

    /// The variable that this very node reads.
    pub(crate) fn var(&self) -> Option<Var> {
        match self {
            Expr::Var(var, _) | Expr::Meta(var, _) => Some(*var),
            Expr::Subquery(subquery) => match subquery.range {
                Range::Around { anchor, .. } => Some(anchor),
                Range::During(..) => None,
            },
            _ => None,
        }
    }

    /// The variables that it reads and does not bind itself, in ascending order.
    pub fn free_vars(&self) -> Vec<Var> {
        let (mut read, mut bound) = (Vec::new(), Vec::new());
        self.walk(&mut |expr| {
            read.extend(expr.var());
            match expr {
                Expr::Quantified(it) => bound.push(it.var),
                Expr::Subquery(it) => {
                    bound.push(it.var);
                    if let Question::Select(aggregates, _) = &it.question {
                        bound.extend(aggregates.iter().map(|aggregate| aggregate.var));
                    }
                }
                _ => {}
            }
        });
        bound.sort_unstable();
        read.sort_unstable();
        read.dedup();
        read.retain(|var| bound.binary_search(var).is_err());
        read
    }

    /// Whether its value hangs on other events, through a subquery or a view.
    pub fn reads_other_events(&self) -> bool {
        self.contains(|it| {
            matches!(it, Expr::Subquery(_)) || it.table().is_some_and(TableName::is_view)
        })
    }

    /// Whether the event `var` alone settles its value.
    pub fn is_local_to(&self, var: Var) -> bool {
        !self.reads_other_events() && self.free_vars().iter().all(|free| *free == var)
    }

    /// A copy of an expression that is local to `var`, which reads [`Var::FIRST`] instead and
    /// numbers its own variables from 1, so that equal conditions of any two steps are equal.
    pub fn rebased(&self, var: Var) -> Expr {
        fn renumber(expr: &mut Expr, known: &mut Vec<Var>) {
            let depth = known.len();
            match expr {
                Expr::Var(var, _) | Expr::Meta(var, _) => {
                    *var = Var(known.iter().position(|it| it == var).expect("it is local") as u32);
                }
                Expr::Quantified(it) => {
                    renumber(&mut it.list, known);
                    known.push(std::mem::replace(&mut it.var, Var(depth as u32)));
                    renumber(&mut it.condition, known);
                    known.pop();
                }
                _ => expr.children_mut(|child| renumber(child, known)),
            }
        }
        let mut copy = self.clone();
        renumber(&mut copy, &mut vec![var]);
        copy
    }
}
