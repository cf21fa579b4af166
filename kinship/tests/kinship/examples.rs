//! Pairs whose relation is known, flows, rarity, and the words.

use harken_kinship::Relation::{self, Narrower, Overlap, Same, Wider};
use harken_kinship::{Account, Entry};
use harken_lang::Tables;
use harken_lang::policy::Policy;

use crate::{compile, compile_all, index_of, topic};

/// What the second is to the first.
fn relation(first: &str, second: &str) -> Option<Relation> {
    let links = index_of(&compile_all(&[first, second])).similar(&topic("ann.s0"), &|_| true);
    links.first().map(|it| it.relation)
}

fn account(first: &str, second: &str) -> Account {
    let (index, asked) = (index_of(&compile_all(&[first, second])), topic("ann.s0"));
    (index.accounts(&asked, &index.similar(&asked, &|_| true))).remove(0)
}

#[test]
fn lists_nulls_and_types_keep_some_conditions_apart() {
    for (first, second, expected) in [
        ("x >= 1 and x <= 5", "x between 1 and 5", Some(Narrower)),
        ("x != 2", "x = 1", None),
        ("x <= 5", "not x > 5", None),
        ("x != 2", "not x = 2", Some(Wider)),
        ("x = 42", "x = '42'", None),
        ("x > 5", "x >= 6", Some(Narrower)),
        ("x > -1", "x > 18446744073709551615", Some(Narrower)),
        (
            "x > 9007199254740992",
            "x > 9007199254740993",
            Some(Narrower),
        ),
        ("x > 1", "x = 1 and x is null", None),
    ] {
        let [first, second] = [first, second].map(|it| format!("from e where {it}"));
        assert_eq!(relation(&first, &second), expected, "{first}; {second}");
    }
}

#[test]
fn a_wildcard_reaches_no_topic() {
    assert_eq!(relation("from >", "from topic bob.late"), None);
    assert_eq!(relation("from *.b", "from a.b"), Some(Narrower));
    assert_eq!(relation("from a.*", "from a.>"), Some(Wider));
}

#[test]
fn state_is_narrower_only_where_results_are_dropped() {
    let guessing =
        "from auth where not ok window sliding 5m by ip select ip, count() as n having n >= 10";
    let unpaid =
        "from orders as o where total > 5 then payments as p where p.order = o.id within 30m";
    for (first, from, to, expected) in [
        (
            guessing,
            "as n having n >= 10",
            "as tries having tries > 9",
            Same,
        ),
        (guessing, "5m", "300s", Same),
        (guessing, ">= 10", ">= 20", Narrower),
        (guessing, ">= 10", ">= 10 throttle 1m", Narrower),
        (guessing, "not ok", "not ok and port = 22", Overlap),
        (
            unpaid,
            "p where p.order = o.id",
            "paid where o.id = order",
            Same,
        ),
        (unpaid, "30m", "1h", Wider),
        (unpaid, "> 5", "> 50", Narrower),
        (unpaid, "o.id", "o.id and late", Overlap),
    ] {
        let second = first.replace(from, to);
        assert_eq!(relation(first, &second), Some(expected), "{second}");
    }
}

#[test]
fn flows_are_compared_through_their_models_and_topics() {
    let flow = "subscription wet = from games where sky = 'rain';
        model m = naive_bayes(label = 'play');
        subscription train = from topic wet window rows 100 run m.learn;
        model k = naive_bayes(label = 'play');
        subscription learn = from games window rows 100 run k.learn;
        subscription guess = from forecasts run k.classify;";
    let of_bob = |name: &str, from: &str, to: &str| {
        let all = [
            compile("ann", flow),
            compile("bob", &flow.replace(from, to)),
        ]
        .concat();
        let links = index_of(&all).similar(&topic(&format!("ann.{name}")), &|_| true);
        let link = links
            .iter()
            .find(|it| it.topic == topic(&format!("bob.{name}")));
        link.map(|it| it.relation)
    };
    assert_eq!(of_bob("train", "sky = 'rain'", "'rain' in sky"), Some(Same));
    assert_eq!(of_bob("train", "'rain'", "'sunny'"), Some(Overlap));
    assert_eq!(
        of_bob("train", "'rain'", "'rain' select sky"),
        Some(Overlap)
    );
    assert_eq!(of_bob("train", "'play'", "'won'"), Some(Overlap));
    assert_eq!(of_bob("guess", "'rain'", "'sunny'"), Some(Same));
    assert_eq!(
        of_bob("guess", "games window", "matches window"),
        Some(Overlap)
    );
}

#[test]
fn a_term_is_rare_among_what_the_asker_sees() {
    let own = "subscription mine = from trades where sym = 'ACME';";
    let others = |count| {
        let one = |at| format!("subscription s{at} = from news where body mentions 'acme';");
        String::from_iter((0..count).map(one))
    };
    let (ann, bob) = (compile("ann", own), compile("bob", &others(8)));
    let index = index_of(&[ann, bob, compile("eve", &others(1))].concat());
    let is_not_eves = |it: &Entry| it.definition().topic().owner.as_str() != "eve";
    assert_eq!(index.similar(&topic("ann.mine"), &is_not_eves).len(), 8);
    assert_eq!(index.similar(&topic("ann.mine"), &|_| true), []);
}

#[test]
fn a_definition_is_open_only_if_all_that_it_names_is() {
    let rules = "admin root; allow ann on staff.* hide pay.base; allow ann on news;";
    let policy = Policy::parse("policy", rules).unwrap();
    let ann = policy.clearance(&"ann".parse().unwrap(), &Tables::new());
    for (query, is_open) in [
        ("from staff.eu where id = 1 select id, pay.bonus", true),
        (
            "from staff.* window tumbling 1d by team select team, count()",
            true,
        ),
        ("from news run naive_bayes.learn using label = 'x'", true),
        ("from staff.>", false),
        ("from (news, vault)", false),
        ("from topic bob.other", false),
        ("from staff.eu where pay.base > 1 or true", false),
        ("from staff.eu where any p in pay (p.base > 1)", false),
        ("from staff.eu as e where get(e, 'pay.base') > 1", false),
        ("from staff.eu select pay.base", false),
        (
            "from staff.eu select id run naive_bayes.learn using label = 'pay.base'",
            false,
        ),
        (
            "from staff.eu run naive_bayes.learn using label = 'pay.base'",
            false,
        ),
        (
            "from news as n where exists (from vault within 1h of n)",
            false,
        ),
    ] {
        let index = index_of(&compile("bob", query));
        let entry = index.get(&topic("bob.query")).unwrap();
        assert_eq!(entry.is_open_to(&ann), is_open, "{query}");
    }
}

#[test]
fn an_account_says_what_is_shared_and_what_differs() {
    let told = account(
        "from news where body mentions 'OPEC' and words > 100",
        "from (news, wires) where 'opec' in tags and 100 < words select title",
    );
    let shares = [
        "both look for \"opec\", which few others do",
        "both read `news`",
        "both test `words > 100`",
    ];
    assert_eq!(told.shares, shares);
    let differs = [
        "only s0 tests `body mentions \"OPEC\"`",
        "only s1 reads `wires`",
        "only s1 tests `tags = \"opec\"`",
        "only s1 selects `title`",
    ];
    assert_eq!(told.differs, differs);
    let told = account(
        "from e where x >= 1 and x <= 5",
        "from e where x between 1 and 5",
    );
    assert_eq!(
        told.differs[0],
        "s1 would be the same if no field were ever a list"
    );
}

#[test]
fn a_pair_that_is_too_hard_is_given_up_and_not_claimed() {
    // That no hole has two of eleven pigeons takes exponential time to refute.
    let at = |pigeon: usize, hole: usize| format!("p{pigeon}h{hole}");
    let any_hole = |pigeon| Vec::from_iter((0..10).map(|hole| at(pigeon, hole))).join(" or ");
    let housed = Vec::from_iter((0..11).map(|it| format!("({})", any_hole(it))));
    let pairs =
        (0..11).flat_map(|a| (0..a).flat_map(move |b| (0..10).map(move |hole| (a, b, hole))));
    let shared = pairs.map(|(a, b, hole)| format!("{} and {}", at(a, hole), at(b, hole)));
    let first = format!("from e where {}", housed.join(" and "));
    let second = format!("from e where {}", Vec::from_iter(shared).join(" or "));
    assert_eq!(relation(&first, &second), None);
}
