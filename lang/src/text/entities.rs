//! Finds addresses, links, money, dates and names in running text, by their shape alone.
//!
//! Cost: linear in the text. Every repetition in the expressions is bounded or ends the match.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::sync::LazyLock;

use linkify::{LinkFinder, LinkKind};
use regex::Regex;

use crate::{Object, Value};

const MONTH: &str = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";
const DAY: &str = "(?:3[01]|[12][0-9]|0?[1-9])";
const EDGE: &str = r"(?-u:\b)";

fn compiled(source: &str) -> Regex {
    Regex::new(source).expect("it is a regular expression")
}

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        format!("[0-9]{{4}}-(?:0[1-9]|1[0-2])-{DAY}"),
        format!(r"{DAY}/{DAY}/(?:[0-9]{{4}}|[0-9]{{2}})"),
        format!(r"{DAY}\.{DAY}\.[0-9]{{4}}"),
        format!(r"{DAY}(?:st|nd|rd|th)?[ -]{MONTH}(?:\.?,?[ -][0-9]{{4}})?"),
        format!(r"{MONTH}\.? [0-9]{{4}}"),
        format!(r"{MONTH}\.? {DAY}(?:st|nd|rd|th)?(?:,? [0-9]{{4}})?"),
    ];
    let clock = r"T[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?";
    compiled(&format!("{EDGE}(?:{})(?:{clock})?{EDGE}", forms.join("|")))
});

static MONEY: LazyLock<Regex> = LazyLock::new(|| {
    let scale = "(?: ?(?i-u:thousand|million|billion|trillion|mln|bn|[kmb]))?";
    let amount = format!("[0-9]{{1,18}}(?:[.,][0-9]{{1,6}}){{0,6}}{scale}");
    let (sign, code) = ("[$€£¥₹₩₽]", "(?:USD|EUR|GBP|JPY|CHF|CNY|CAD|AUD|INR)");
    let word = "(?:dollars?|dlrs?|euros?|pounds?|stg|yen|francs?|yuan|rupees?|cents?|cts)";
    compiled(&format!(
        "(?:{sign} ?|{EDGE}{code} ?){amount}{EDGE}|{EDGE}{amount} ?(?:{sign}|(?:{code}|{word}){EDGE})"
    ))
});

/// Small words that may stand inside a name, as in "Bank of England".
const PARTICLES: [&str; 8] = ["of", "de", "del", "da", "van", "von", "der", "al"];

/// An object of lists. Each holds what was found, as it was written, once and in order.
pub(crate) fn entities(text: &str) -> Value {
    let links: Vec<_> = LinkFinder::new().links(text).collect();
    let of_kind = |kind| {
        let found = links.iter().filter(|link| *link.kind() == kind);
        found.map(|it| it.start()..it.end()).collect::<Vec<_>>()
    };
    let (urls, emails) = (of_kind(LinkKind::Url), of_kind(LinkKind::Email));
    let mut taken = vec![false; text.len()];
    let mut claim = |found: &mut dyn Iterator<Item = Range<usize>>| {
        let is_free = |it: &Range<usize>| {
            let is_free = !taken[it.clone()].contains(&true);
            taken[it.clone()].iter_mut().for_each(|it| *it |= is_free);
            is_free
        };
        distinct(found.filter(is_free).map(|it| &text[it]))
    };
    let urls = claim(&mut urls.into_iter());
    let emails = claim(&mut emails.into_iter());
    let money = claim(&mut MONEY.find_iter(text).map(|it| it.range()));
    let dates = claim(&mut DATE.find_iter(text).map(|it| it.range()));
    let kinds = [
        ("ips", distinct(addresses(text))),
        ("urls", urls),
        ("emails", emails),
        ("money", money),
        ("dates", dates),
        ("names", distinct(names(text, &taken).into_iter())),
    ];
    Object::from_iter(kinds.map(|(kind, found)| (kind.into(), found))).into()
}

fn distinct<'a>(found: impl Iterator<Item = &'a str>) -> Value {
    let mut seen = foldhash::HashSet::default();
    found.filter(|it| seen.insert(*it)).collect()
}

fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|c: char| !c.is_alphanumeric() && c != '.' && c != ':');
    runs.filter_map(|run| {
        let run = run.trim_matches('.');
        let is_address = |it: &&str| it.len() > 2 && it.parse::<IpAddr>().is_ok();
        // Or one between a label and a port, as in `from:192.0.2.1:80`.
        let inside = || run.split(':').find(|it| it.parse::<Ipv4Addr>().is_ok());
        let whole = [run, run.strip_suffix(':').unwrap_or(run)];
        whole.into_iter().find(is_address).or_else(inside)
    })
}

/// Runs of capitalised words. One that opens a sentence is no name by itself, and a common word
/// there, such as "The", is no part of one.
fn names<'a>(text: &'a str, taken: &[bool]) -> Vec<&'a str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        compiled(r"(?:\p{Lu}\.){2,6}|[\pL\pM\pN]+(?:[-&][\pL\pM\pN]+|['’]\p{Lu}\pL*)*")
    });
    let mut names = Vec::new();
    // With whether it is only a sentence's first word so far.
    let mut open: Option<(Range<usize>, bool)> = None;
    let mut close = |open: &mut Option<(Range<usize>, bool)>| {
        let name = open
            .take()
            .filter(|(it, is_first)| !is_first && it.len() > 1);
        names.extend(name.map(|(name, _)| &text[name]));
    };
    let mut end = 0;
    for word in WORD.find_iter(text) {
        let (gap, spelled) = (&text[end..word.start()], word.as_str());
        let opens_sentence = end == 0 || gap.contains(['.', '!', '?']) || gap.contains("\n\n");
        end = word.end();
        if opens_sentence || !gap.trim().is_empty() {
            close(&mut open);
        }
        let is_capitalised = spelled.starts_with(char::is_uppercase) && !taken[word.start()];
        let is_acronym = spelled.chars().filter(|c| c.is_uppercase()).count() > 1;
        match &mut open {
            Some((name, is_first)) if is_capitalised => (name.end, *is_first) = (end, false),
            Some(_) if PARTICLES.contains(&spelled) => {}
            Some(_) => close(&mut open),
            None if !is_capitalised => {}
            None if opens_sentence && super::language::is_common_in_english(spelled) => {}
            None => open = Some((word.range(), opens_sentence && !is_acronym)),
        }
    }
    close(&mut open);
    names
}
