//! One asking of a question, and the sum of its shares.

use serde::{Deserialize, Serialize};

use super::Question;
use crate::channel::PublicKey;
use crate::error::ensure;
use crate::format::{Digest, ROUND, SHARE};
use crate::{Error, Result};

const MIN_MEMBERS: usize = 3;
const MAX_MEMBERS: usize = 64;

/// A round's digest, and the masked figures. One more figure follows them, which is 0 before
/// masking and so shows whether the masks cancelled.
pub(super) type Share = (Digest, Vec<[u8; 16]>);

/// A question, put once to a roster. Parties whose rounds differ in anything get no total.
#[derive(Debug, Clone)]
pub struct Round {
    pub(super) question: Question,
    pub(super) roster: Vec<PublicKey>,
    pub(super) digest: Digest,
}

/// The answer for one group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Total {
    /// The group, if the question has groups.
    pub group: Option<String>,
    /// One for each measure. It is rounded if it has more than 15 digits.
    pub values: Vec<f64>,
    /// The standard deviation of the noise in each value.
    pub noise: Vec<f64>,
}

impl Round {
    /// `context` is all else that the members must agree on, such as the round's id and asker.
    /// The roster has 3 to 64 keys, in any order.
    ///
    /// A member must take the question and the roster from its own declarations. An asker who may
    /// choose them can fill the roster with herself, or subtract one total from another.
    pub fn new(
        context: &[u8],
        question: &Question,
        roster: impl IntoIterator<Item = PublicKey>,
    ) -> Result<Self> {
        let mut roster: Vec<_> = roster.into_iter().collect();
        roster.sort_unstable();
        ensure!(
            roster.is_sorted_by(|a, b| a < b),
            "two members of the roster have the same key"
        );
        ensure!(
            (MIN_MEMBERS..=MAX_MEMBERS).contains(&roster.len()),
            "a joint total needs {MIN_MEMBERS} to {MAX_MEMBERS} members, not {}",
            roster.len()
        );
        let digest = ROUND.digest(&(context, question, &roster));
        Ok(Self {
            question: question.clone(),
            roster,
            digest,
        })
    }

    /// Adds up one share from each member. Groups come in the order in which they were declared.
    pub fn total(&self, shares: &[(PublicKey, Vec<u8>)]) -> Result<Vec<Total>> {
        let mut sums = vec![0i128; self.question.figures() + 1];
        for share in one_from_each(&self.roster, shares, "share")? {
            let (digest, figures): Share = SHARE.decode(share)?;
            if digest != self.digest || figures.len() != sums.len() {
                return Err(SHARE.error("it is for another round, roster or question"));
            }
            for (sum, figure) in sums.iter_mut().zip(figures) {
                *sum = sum.wrapping_add(i128::from_le_bytes(figure));
            }
        }
        if sums.pop() != Some(0) {
            return Err(SHARE.error("the masks do not cancel, so the members had different offers"));
        }
        let groups = sums.chunks(self.question.0.measures.len()).enumerate();
        Ok(groups
            .map(|(group, sums)| self.describe(group, sums))
            .collect())
    }

    fn describe(&self, group: usize, sums: &[i128]) -> Total {
        let terms = &self.question.0;
        let measures = terms.measures.iter();
        let noise = measures.clone().map(|measure| {
            let each = self
                .question
                .noise(measure)
                .map_or(0.0, |noise| noise.variance());
            (each * self.roster.len() as f64).sqrt() / measure.scale()
        });
        Total {
            group: terms
                .groups
                .as_ref()
                .map(|(_, groups)| groups[group].clone()),
            values: measures
                .zip(sums)
                .map(|(measure, &sum)| sum as f64 / measure.scale())
                .collect(),
            noise: noise.collect(),
        }
    }
}

/// The messages in the order of `senders`, if there is just one from each.
pub(super) fn one_from_each<'a>(
    senders: &[PublicKey],
    messages: &'a [(PublicKey, Vec<u8>)],
    what: &str,
) -> Result<Vec<&'a [u8]>> {
    let from = |sender: &PublicKey| match messages.iter().find(|(from, _)| from == sender) {
        Some((_, message)) => Ok(&message[..]),
        None => Err(Error::Invalid(format!("there is no {what} from {sender}"))),
    };
    let ordered = senders.iter().map(from).collect::<Result<Vec<_>>>()?;
    ensure!(
        messages.len() == senders.len(),
        "there is one {what} too many: a second, or a stranger's"
    );
    Ok(ordered)
}
