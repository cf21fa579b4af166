//! Which strategy a query gets.

use harken_shedding::Strategy::{AllOrNothing, Partners, Sample, Scaled};
use harken_shedding::{Lane, Unfit, classify};

use crate::stream::compile;

#[test]
fn each_shape_has_its_strategy_or_its_reason() {
    for (query, wanted) in [
        ("from a where not (v > 1) throttle 1s", Ok(Sample)),
        ("from a join b within 1s by k", Ok(Partners)),
        ("from a then no b within 1s by k", Ok(Partners)),
        (
            "from a as x where not exists (from b within 1s after x)",
            Ok(Partners),
        ),
        (
            "from a as x where not exists (from b within 1s before x)",
            Ok(AllOrNothing),
        ),
        (
            "from a as x where not exists (from b before x)",
            Err(Unfit::UnboundedPast),
        ),
        (
            "from a window session 1s select count()",
            Err(Unfit::UnboundedWindow),
        ),
        (
            "from a window rows 5 select count()",
            Err(Unfit::UnboundedWindow),
        ),
        (
            "from a window while v > 1 select count()",
            Err(Unfit::UnboundedWindow),
        ),
        ("from topic other", Err(Unfit::ReadsTopic)),
        ("view latest = from a select k, v by k;", Err(Unfit::Mines)),
    ] {
        assert_eq!(classify(&compile("q", query)), wanted, "{query}");
        assert_eq!(
            Lane::new(0).add(compile("q", query), 0, 0),
            wanted,
            "{query}"
        );
    }
}

#[test]
fn a_window_is_scaled_unless_unseen_events_could_make_it_report() {
    let scaled = [
        "having n >= 10 and k != 3",
        "having 10 < n or sum(v) / 1000 > 2",
        "having not (n < 10)",
        "having max(v) > 9 and min(v) < 0",
        "having avg(v) < 3 and median(v) between 1 and 2",
        "having 100 * count() filter (where v > 5) / n > 20",
        "having count(distinct v) > 5",
        "order by n desc limit 3",
    ];
    let complete = [
        "having n < 10",
        "having n = 10",
        "having n != 10",
        "having n between 5 and 10",
        "having not (n > 10)",
        "having 0 - n > -5",
        "having n * -1 > -5",
        "having n > 10 and count() filter (where v > 5) = 0",
        "having n > sum(v)",
        "having max(v) < 9",
        "having min(v) > 0",
        "having avg(v) is null",
        "having not (avg(v) > 0)",
        "having count() filter (where v > 5) / n < 0.1",
        "having last(v) > 1",
        "having if(n > 3, 0, 1) > 0",
        ", count() > 10 as busy",
        "order by n asc limit 3",
    ];
    for (endings, wanted) in [(&scaled[..], Scaled), (&complete, AllOrNothing)] {
        for ending in endings {
            let query = format!("from a window tumbling 1s by k select k, count() as n {ending}");
            assert_eq!(classify(&compile("q", &query)), Ok(wanted), "{ending}");
        }
    }
}
