use harken_privacy::channel::{Identity, PublicKey};
use harken_privacy::joint::{Epsilon, Ledger, Measure, Member, Question, Round, Subtotals, Total};
use harken_privacy::{Error, Result};
use serde_json::{Value, json};

use crate::{assert_rate, refusal};

type Post = Vec<(PublicKey, Vec<u8>)>;

fn epsilon(epsilon: f64) -> Epsilon {
    Epsilon::new(epsilon).unwrap()
}

fn sum(min: f64, max: f64, decimals: u8) -> Measure {
    Measure::Sum {
        field: "loss".into(),
        min,
        max,
        decimals,
    }
}

fn count() -> Question {
    Question::new(vec![Measure::Count]).unwrap()
}

fn numbered(groups: usize) -> Vec<String> {
    (0..groups).map(|group| group.to_string()).collect()
}

struct Consortium {
    banks: Vec<Identity>,
    question: Question,
    round: Round,
}

impl Consortium {
    fn new(members: usize, question: Question) -> Self {
        let banks: Vec<_> = (0..members).map(|_| Identity::generate()).collect();
        let round = Round::new(b"1", &question, banks.iter().map(Identity::public)).unwrap();
        Self {
            banks,
            question,
            round,
        }
    }

    /// Each member, with the offers that were made to it.
    fn join(&self) -> Vec<(Member, Post)> {
        let joined = self
            .banks
            .iter()
            .map(|bank| Member::join(bank, &self.round).unwrap());
        let (members, sent): (Vec<_>, Vec<Post>) = joined.unzip();
        let received = self.banks.iter().map(|me| {
            let to_me = |(from, offers): (&Identity, &Post)| {
                let (_, offer) = offers.iter().find(|(to, _)| *to == me.public())?;
                Some((from.public(), offer.clone()))
            };
            self.banks.iter().zip(&sent).filter_map(to_me).collect()
        });
        members.into_iter().zip(received).collect()
    }

    /// `rows` has a list for each member, or null for none.
    fn contribute(&self, joined: Vec<(Member, Post)>, rows: &Value) -> Result<Post> {
        let share = |(index, (member, offers)): (usize, (Member, Post))| {
            let mut subtotals = Subtotals::new(&self.question);
            rows[index]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|row| subtotals.add(row));
            let bank = &self.banks[index];
            Ok((bank.public(), member.contribute(bank, &offers, &subtotals)?))
        };
        joined.into_iter().enumerate().map(share).collect()
    }

    fn shares(&self, rows: &Value) -> Post {
        self.contribute(self.join(), rows).unwrap()
    }

    fn total(&self, rows: Value) -> Vec<Total> {
        self.round.total(&self.shares(&rows)).unwrap()
    }
}

#[test]
fn totals_are_exact_clamped_and_by_declared_group() {
    let question = Question::new(vec![Measure::Count, sum(-50.0, 100.0, 2)]).unwrap();
    let question = question
        .group_by("kind", vec!["card".into(), "7".into(), "none".into()])
        .unwrap();
    let totals = Consortium::new(5, question).total(json!([
        [{"kind": "card", "loss": 0.1}, {"kind": "card", "loss": 1e300}],
        [{"kind": "card", "loss": 0.2}, {"kind": "card", "loss": "9"}, {"kind": "other", "loss": 5}],
        [{"kind": 7.0, "loss": -80}, {"loss": 5}],
    ]));
    let totals: Vec<_> = totals
        .iter()
        .map(|it| (it.group.as_deref().unwrap(), &it.values[..], it.noise[1]))
        .collect();
    assert_eq!(
        totals,
        [
            ("card", &[4.0, 100.3][..], 0.0),
            ("7", &[1.0, -50.0], 0.0),
            ("none", &[0.0, 0.0], 0.0)
        ]
    );
}

#[test]
fn sums_past_64_bits_do_not_overflow() {
    let most = 2f64.powi(53);
    let rows = vec![json!({"loss": -most}); 4096];
    let banks = Consortium::new(3, Question::new(vec![sum(-most, most, 0)]).unwrap());
    assert_eq!(
        banks.total(json!([rows, rows, rows]))[0].values,
        [-3.0 * 4096.0 * most]
    );
}

#[test]
fn a_person_counts_only_so_often() {
    let banks = Consortium::new(3, count().per_person("id", 2).unwrap());
    let rows = json!([[{"id": 1}, {"id": 1.0}, {"id": "1"}, {"id": 2}, {}]]);
    assert_eq!(banks.total(rows)[0].values, [3.0]);
}

#[test]
fn shares_look_random_alone_in_pairs_and_across_repeats() {
    const GROUPS: usize = 500;
    let banks = Consortium::new(3, count().group_by("kind", numbered(GROUPS)).unwrap());
    let figures = |(_, share): &(PublicKey, Vec<u8>)| -> Vec<u128> {
        share
            .as_rchunks()
            .1
            .iter()
            .rev()
            .take(GROUPS)
            .map(|it| u128::from_le_bytes(*it))
            .collect()
    };
    let first: Vec<_> = banks.shares(&Value::Null).iter().map(figures).collect();
    let again: Vec<_> = banks.shares(&Value::Null).iter().map(figures).collect();
    let combine = |a: &[u128], b: &[u128], op: fn(u128, u128) -> u128| -> Vec<u128> {
        a.iter().zip(b).map(|(a, b)| op(*a, *b)).collect()
    };
    let pair = combine(&first[0], &first[1], u128::wrapping_add);
    assert_eq!(combine(&pair, &first[2], u128::wrapping_add), [0; GROUPS]);

    let repeat = combine(&first[0], &again[0], u128::wrapping_sub);
    let neighbours = combine(&first[0], &first[0][1..], u128::wrapping_sub);
    for view in first.iter().chain([&pair, &repeat, &neighbours]) {
        assert_rate(
            view.iter().map(|it| it.count_ones() as usize).sum(),
            view.len() * 128,
            0.5,
        );
    }
}

#[test]
fn a_replayed_offer_or_share_gives_no_total() {
    let banks = Consortium::new(3, count());
    let mut joined = banks.join();
    joined[0].1[0] = banks.join().remove(0).1.remove(0);
    let shares = banks.contribute(joined, &Value::Null).unwrap();
    assert!(refusal(banks.round.total(&shares)).contains("do not cancel"));

    let mut shares = banks.shares(&Value::Null);
    shares[0] = banks.shares(&Value::Null).remove(0);
    assert!(refusal(banks.round.total(&shares)).contains("do not cancel"));
}

#[test]
fn members_who_disagree_on_the_round_give_no_share() {
    let banks = Consortium::new(3, count());
    let roster = || banks.banks.iter().map(Identity::public);
    let others = [
        Round::new(b"2", &count(), roster()),
        Round::new(b"1", &count().with_noise(epsilon(1.0)), roster()),
        Round::new(
            b"1",
            &count(),
            roster().chain([Identity::generate().public()]),
        ),
    ];
    for other in others.map(Result::unwrap) {
        let mut joined = banks.join();
        let (_, offers) = Member::join(&banks.banks[0], &other).unwrap();
        let to_second = offers
            .into_iter()
            .find(|(to, _)| *to == banks.banks[1].public());
        joined[1].1[0].1 = to_second.unwrap().1;
        assert!(refusal(banks.contribute(joined, &Value::Null)).contains("did not make it for"));
        assert!(other.total(&banks.shares(&Value::Null)).is_err());
    }
}

#[test]
fn every_member_is_needed_just_once() {
    let banks = Consortium::new(3, count());
    let mut joined = banks.join();
    joined[1].1.pop();
    assert!(refusal(banks.contribute(joined, &Value::Null)).contains("there is no offer from"));

    let shares = banks.shares(&Value::Null);
    assert!(refusal(banks.round.total(&shares[1..])).contains("there is no share from"));
    assert!(refusal(banks.round.total(&[&shares[..], &shares[..1]].concat())).contains("too many"));
    assert!(refusal(Member::join(&Identity::generate(), &banks.round)).contains("not on the"));

    let [a, b] = [0, 1].map(|index| banks.banks[index].public());
    assert!(refusal(Round::new(b"", &count(), [a, b])).contains("3 to 64 members"));
    assert!(refusal(Round::new(b"", &count(), [a, b, a])).contains("same key"));
}

#[test]
fn noise_is_as_large_as_epsilon_demands_and_as_the_answer_says() {
    let question = Question::new(vec![Measure::Count, sum(-20.0, 5.0, 1)]).unwrap();
    let question = question
        .group_by("kind", numbered(1000))
        .unwrap()
        .per_person("id", 3)
        .unwrap();
    let banks = Consortium::new(3, question.with_noise(epsilon(0.5)));
    let totals: Vec<_> = (0..5).flat_map(|_| banks.total(Value::Null)).collect();
    for (measure, reach) in [1.0, 20.0].into_iter().enumerate() {
        // A person has three rows, two measures share epsilon, and three members add noise.
        let scale = reach * 3.0 / (0.5 / 2.0);
        let expected = (3.0 * 2.0f64).sqrt() * scale;
        let squares = totals.iter().map(|total| total.values[measure].powi(2));
        let seen = (squares.sum::<f64>() / totals.len() as f64).sqrt();
        assert!(
            (seen / expected - 1.0).abs() < 0.08,
            "{seen}, not {expected}"
        );
        assert!((totals[0].noise[measure] / expected - 1.0).abs() < 0.001);
    }
}

#[test]
fn the_widest_noise_does_not_overflow() {
    let question = Question::new(vec![sum(0.0, 2f64.powi(53), 0); 16]).unwrap();
    let question = question
        .per_person("id", 1_000_000)
        .unwrap()
        .with_noise(epsilon(1e-6));
    let total = Consortium::new(3, question).total(Value::Null).remove(0);
    assert!(
        total
            .values
            .iter()
            .all(|value| *value != 0.0 && value.abs() < 20.0 * total.noise[0])
    );
}

#[test]
fn a_budget_is_spent_exactly_and_stays_spent() {
    let mut ledger = Ledger::default();
    for _ in 0..10 {
        ledger.charge("losses", epsilon(0.1), epsilon(1.0)).unwrap();
        ledger = Ledger::from_bytes(&ledger.to_bytes()).unwrap();
    }
    for budget in [1.0, 0.5] {
        let refused = ledger.charge("losses", epsilon(1e-6), epsilon(budget));
        assert_eq!(
            refused,
            Err(Error::OverBudget {
                cost: 1e-6,
                left: 0.0
            })
        );
    }
    ledger.charge("cases", epsilon(0.25), epsilon(1.0)).unwrap();
    assert_eq!(
        ["losses", "cases", "new"].map(|it| ledger.spent(it)),
        [1.0, 0.25, 0.0]
    );
}

#[test]
fn senseless_questions_are_refused() {
    let cases = [
        (Question::new(vec![]), "1 to 16 measures"),
        (Question::new(vec![sum(1.0, f64::NAN, 0)]), "minimum below"),
        (Question::new(vec![sum(0.0, f64::INFINITY, 0)]), "too wide"),
        (Question::new(vec![sum(0.0, 1e9, 9)]), "too wide"),
        (Question::new(vec![sum(0.0, 0.1, 0)]), "rounded to 0"),
        (Question::new(vec![sum(0.0, 1.0, 200)]), "9 decimals"),
        (count().group_by("kind", vec![]), "1 to 1024 groups"),
        (count().group_by("kind", vec!["a".into(); 2]), "twice"),
        (count().per_person("id", 0), "1 to 1000000 rows"),
    ];
    for (question, expected) in cases {
        assert!(refusal(question).contains(expected), "{expected}");
    }
    assert!(
        [0.0, -1.0, f64::NAN, 1e7]
            .into_iter()
            .all(|it| Epsilon::new(it).is_err())
    );
    assert!(serde_json::from_value::<Question>(json!({"measures": []})).is_err());
}
