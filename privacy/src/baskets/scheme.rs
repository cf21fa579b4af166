//! What both sides agree on: a catalogue, a breach bound, and the operator derived from them.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::estimator::Estimator;
use super::layout::Layout;
use super::operator::Operator;
use super::{Item, choose};
use crate::error::ensure;
use crate::format::{Digest, SCHEME};
use crate::{Error, Result};

const VERSION: u8 = 1;
const MAX_CATALOGUE: usize = 10_000;
const MAX_HELD: usize = 128;
const MAX_SHOWN: usize = 64;
const MAX_GAMMA: f64 = 10_000.0;
/// A tally keeps a counter for each possible itemset: 32 MiB at most.
const MAX_ITEMSETS: f64 = (1 << 22) as f64;
/// Shorter reports are cheaper to send and count, which is worth this much more variance.
const TOLERANCE: f64 = 1.05;

/// Which items are kept of a basket that has too many. Either way supports can only fall.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cut {
    /// A random choice, so that every item loses a little.
    #[default]
    Random,
    /// The earliest in the catalogue. The first `max_items` of the catalogue lose nothing, and
    /// the last lose most. List what matters first.
    CatalogueOrder,
}

/// Declares a [`Scheme`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct SchemeBuilder {
    catalogue: Vec<String>,
    prior: f64,
    posterior: f64,
    max_items: usize,
    itemsets_up_to: usize,
    cut: Cut,
}

impl SchemeBuilder {
    /// No belief of at most `prior` may rise above `posterior`. The default is 0.05 and 0.5.
    pub fn breach(mut self, prior: f64, posterior: f64) -> Self {
        (self.prior, self.posterior) = (prior, posterior);
        self
    }

    /// Longer baskets are cut to this many items, 16 by default and at most 128. The error of a
    /// pair's support grows about in proportion.
    pub fn max_items(mut self, items: usize) -> Self {
        self.max_items = items;
        self
    }

    /// The largest itemsets whose support can be recovered: 1, 2 (the default) or 3.
    pub fn itemsets_up_to(mut self, size: usize) -> Self {
        self.itemsets_up_to = size;
        self
    }

    /// How a long basket is cut.
    pub fn cut(mut self, cut: Cut) -> Self {
        self.cut = cut;
        self
    }

    /// Searches the operators that keep the bound for the one with the least error.
    pub fn build(self) -> Result<Scheme> {
        self.check()?;
        let mut candidates = Vec::new();
        for shown in self.itemsets_up_to..=self.max_shown() {
            for threshold in 1..=shown.min(self.held()) {
                if let Some(estimators) = self.estimators(&self.operator(shown, threshold)) {
                    let worst = estimators
                        .iter()
                        .map(Estimator::typical_variance)
                        .fold(0.0, f64::max);
                    candidates.push((shown, threshold, worst));
                }
            }
        }
        let least = candidates
            .iter()
            .map(|it| it.2)
            .fold(f64::INFINITY, f64::min);
        let good = candidates.into_iter().find(|it| it.2 <= least * TOLERANCE);
        let (shown, threshold, _) = good.ok_or_else(nothing_recoverable)?;
        Scheme::try_from(Terms {
            version: VERSION,
            declared: self,
            shown,
            threshold,
        })
    }

    fn check(&self) -> Result<()> {
        let Self {
            prior,
            posterior,
            max_items,
            itemsets_up_to: size,
            ..
        } = *self;
        let items = self.catalogue.len();
        ensure!(
            0.0 < prior && prior < posterior && posterior < 1.0,
            "a breach bound needs 0 < prior < posterior < 1, not {prior} and {posterior}"
        );
        ensure!(
            self.gamma() <= MAX_GAMMA,
            "a rise from {prior} to {posterior} hides nothing: it amplifies by more than {MAX_GAMMA}"
        );
        ensure!(
            (1..=3).contains(&size),
            "itemsets can have 1 to 3 items, not {size}"
        );
        ensure!(
            (size..=MAX_CATALOGUE).contains(&items),
            "the catalogue must have {size} to {MAX_CATALOGUE} items, not {items}"
        );
        ensure!(
            (size..=MAX_HELD).contains(&max_items),
            "baskets can be cut to between {size} and {MAX_HELD} items, not {max_items}"
        );
        ensure!(
            choose(items, size) <= MAX_ITEMSETS,
            "{items} items make more than {MAX_ITEMSETS} sets of {size}; \
             shorten the catalogue or ask for smaller itemsets"
        );
        Ok(())
    }

    /// The factor between the odds of the posterior and those of the prior.
    fn gamma(&self) -> f64 {
        self.posterior / self.prior * (1.0 - self.prior) / (1.0 - self.posterior)
    }

    fn held(&self) -> usize {
        self.max_items.min(self.catalogue.len())
    }

    fn max_shown(&self) -> usize {
        MAX_SHOWN.min(self.catalogue.len())
    }

    fn operator(&self, shown: usize, threshold: usize) -> Operator {
        Operator::new(
            self.catalogue.len(),
            self.held(),
            shown,
            threshold,
            self.gamma(),
        )
    }

    fn estimators(&self, operator: &Operator) -> Option<Vec<Estimator>> {
        (1..=self.itemsets_up_to)
            .map(|size| Estimator::new(operator, size))
            .collect()
    }
}

/// A scheme as it is sent. The outcome of the search goes with it, so a later search may differ.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Terms {
    version: u8,
    declared: SchemeBuilder,
    shown: usize,
    threshold: usize,
}

/// How baskets are randomised. It is no secret, and is cheap to clone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Terms", into = "Terms")]
pub struct Scheme(Arc<Derived>);

#[derive(Debug)]
struct Derived {
    terms: Terms,
    digest: Digest,
    places: HashMap<String, Item>,
    operator: Operator,
    estimators: Vec<Estimator>,
}

impl Scheme {
    /// Only items of the catalogue are ever reported. It is public, so do not derive it from the
    /// baskets that it is to hide.
    pub fn builder(catalogue: impl IntoIterator<Item: Into<String>>) -> SchemeBuilder {
        SchemeBuilder {
            catalogue: catalogue.into_iter().map(Into::into).collect(),
            prior: 0.05,
            posterior: 0.5,
            max_items: 16,
            itemsets_up_to: 2,
            cut: Cut::default(),
        }
    }

    /// The amplification bound. Its logarithm is the epsilon of local differential privacy.
    pub fn gamma(&self) -> f64 {
        self.0.terms.declared.gamma()
    }

    /// The items that can be reported, as declared.
    pub fn catalogue(&self) -> &[String] {
        &self.0.terms.declared.catalogue
    }

    /// The size of the largest itemsets whose support can be recovered.
    pub fn itemsets_up_to(&self) -> usize {
        self.0.estimators.len()
    }

    /// The room that each basket takes in a batch.
    pub fn bytes_per_basket(&self) -> usize {
        self.layout().width()
    }

    /// The standard error to expect in the support of `size` items, each of which is in a fifth
    /// of so many `baskets`. It is infinite for a size that cannot be recovered.
    pub fn standard_error(&self, size: usize, baskets: u64) -> f64 {
        let variance = self
            .estimator(size)
            .map_or(f64::INFINITY, Estimator::typical_variance);
        (variance / baskets as f64).sqrt()
    }

    pub(super) fn estimator(&self, size: usize) -> Option<&Estimator> {
        self.0.estimators.get(size.checked_sub(1)?)
    }

    pub(super) fn place(&self, item: &str) -> Option<Item> {
        self.0.places.get(item).copied()
    }

    pub(super) fn cut(&self) -> Cut {
        self.0.terms.declared.cut
    }

    pub(super) fn operator(&self) -> &Operator {
        &self.0.operator
    }

    pub(super) fn layout(&self) -> Layout {
        Layout::new(self.operator().items, self.operator().shown)
    }

    pub(super) fn digest(&self) -> Digest {
        self.0.digest
    }
}

impl PartialEq for Scheme {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl TryFrom<Terms> for Scheme {
    type Error = Error;

    fn try_from(terms: Terms) -> Result<Self> {
        let Terms {
            version,
            ref declared,
            shown,
            threshold,
        } = terms;
        ensure!(
            version == VERSION,
            "the scheme has version {version}, and this harken reads version {VERSION}"
        );
        declared.check()?;
        ensure!(
            shown <= declared.max_shown() && (1..=shown.min(declared.held())).contains(&threshold),
            "the scheme's operator does not fit its catalogue"
        );
        let mut places = HashMap::new();
        for (place, item) in declared.catalogue.iter().enumerate() {
            ensure!(
                places.insert(item.clone(), place as Item).is_none(),
                "`{item}` is in the catalogue twice"
            );
        }
        let operator = declared.operator(shown, threshold);
        let estimators = declared
            .estimators(&operator)
            .ok_or_else(nothing_recoverable)?;
        // A trip through JSON may change the last bit of a float, which must not change the name.
        let gamma = declared.gamma() as f32;
        let sizes = [declared.held(), declared.itemsets_up_to, shown, threshold];
        let digest = SCHEME.digest(&(&declared.catalogue, gamma, declared.cut, sizes));
        Ok(Self(Arc::new(Derived {
            terms,
            digest,
            places,
            operator,
            estimators,
        })))
    }
}

impl From<Scheme> for Terms {
    fn from(scheme: Scheme) -> Self {
        scheme.0.terms.clone()
    }
}

fn nothing_recoverable() -> Error {
    Error::Invalid("no support could be recovered under so strict a breach bound".into())
}
