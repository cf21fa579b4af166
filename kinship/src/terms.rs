//! What a subscription is about: the values and words that it looks for, and the tools that it uses.

use harken_lang::ir::{Expr, Shape, TestKind, shown_sources};
use harken_lang::text::{TextOp, Words, fold};
use harken_lang::{Subscription, Value};

use crate::account::{clipped, shape_of};
use crate::digest::tag;
use crate::outline::Model;

/// Of one subscription.
const MOST_TERMS: usize = 256;
/// A shorter word of a phrase is no term by itself.
const SHORTEST_WORD: usize = 4;

pub(crate) struct Term {
    pub(crate) key: u64,
    /// What both do, unless an account says so anyway.
    pub(crate) words: Option<String>,
}

/// Distinct, in the order of their keys.
pub(crate) fn terms(subscription: &Subscription) -> Vec<Term> {
    let query = &subscription.plan().query;
    let mut keys = Vec::from_iter(subscription.topics().map(|it| tag(("topic", it))));
    keys.extend(subscription.tables_at().map(|it| tag(("table", it.0))));
    let sources = shown_sources(&query.sources());
    match &query.shape {
        Shape::Single => {}
        Shape::Window(it) => {
            let by = it.keys.iter().map(|it| it.value.shown(&[]).to_string());
            keys.push(tag((
                "window",
                &sources,
                shape_of(query),
                Vec::from_iter(by),
            )));
        }
        Shape::Sequence(_) | Shape::Join(_) => keys.push(tag(("steps", &sources))),
    }
    if let Some(run) = query.run() {
        let model = Model::of(subscription, run);
        keys.push(tag(("model", model.kind)));
        keys.push(tag(("model", model.kind, &sources)));
        keys.push(tag(("model", model.kind, &model.settings)));
    }
    let mut terms = Vec::from_iter(keys.into_iter().map(|key| Term { key, words: None }));
    let template = subscription.template().map(|it| it.0);
    for query in template.into_iter().chain([query]) {
        query.expressions(|it| gather(it, &mut terms));
    }
    terms.truncate(MOST_TERMS);
    terms.sort_by_key(|it| it.key);
    terms.dedup_by_key(|it| it.key);
    terms
}

fn gather(expr: &Expr, terms: &mut Vec<Term>) {
    match expr {
        // What it shuts out is not what it is about.
        Expr::Not(inner) if matches!(**inner, Expr::Test(_)) => return,
        Expr::Test(test) if !test.negated && terms.len() < MOST_TERMS => match &test.kind {
            TestKind::In(set) => (set.members().iter().take(MOST_TERMS))
                .for_each(|it| terms.extend(of_value(&test.operand, it))),
            TestKind::Text(op, written, _) => written.for_each(|it| match op {
                TextOp::Mentions => of_phrase(it, terms),
                _ => terms.extend(of_value(&test.operand, it)),
            }),
            TestKind::Near(Expr::Const(first), _, Expr::Const(second)) => {
                of_phrase(first, terms);
                of_phrase(second, terms);
            }
            _ => {}
        },
        _ => {}
    }
    expr.children(|it| gather(it, terms));
}

/// A text is one term in whatever field, so that it links sources. A number means little by itself.
fn of_value(operand: &Expr, value: &Value) -> Option<Term> {
    match (value, operand) {
        (Value::Text(text), _) => of_text(text.trim_matches('*')),
        (Value::Number(number), Expr::Var(_, path)) => {
            let field = path.last_key()?;
            Some(Term {
                key: tag(("number", field, number)),
                words: Some(format!("look for {number} in `{}`", clipped(field))),
            })
        }
        _ => None,
    }
}

fn of_phrase(phrase: &Value, terms: &mut Vec<Term>) {
    let words = Words::of(phrase.as_str().unwrap_or_default());
    terms.extend(of_text(&words.to_text()));
    let long = words.runs(1).filter(|it| it.len() >= SHORTEST_WORD);
    terms.extend(long.take(MOST_TERMS).filter_map(of_text));
}

fn of_text(text: &str) -> Option<Term> {
    (!text.is_empty()).then(|| Term {
        key: tag(("text", fold(text))),
        words: Some(format!("look for {}", Value::from(clipped(text)))),
    })
}
