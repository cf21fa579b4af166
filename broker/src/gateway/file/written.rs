//! The file as it is written, with the place of whatever may turn out to be wrong.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use harken_lang::{Duration, Name, Time};
use harken_privacy::baskets::Cut;
use harken_privacy::channel::PublicKey;
use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

pub(super) type Text = Spanned<String>;
pub(super) type Sections<T> = BTreeMap<Text, T>;

/// A value that is written as text.
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let parsed = String::deserialize(from)?.trim().parse();
        parsed.map(Self).map_err(de::Error::custom)
    }
}

pub(super) type Length = Spanned<Parsed<Duration>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) name: Text,
    pub(super) shared: Spanned<Shared>,
    pub(super) peers: Sections<Parsed<PublicKey>>,
    #[serde(default)]
    pub(super) export: Sections<Export>,
    #[serde(default)]
    pub(super) import: Sections<Import>,
    #[serde(default)]
    pub(super) question: Sections<Question>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Shared {
    pub(super) url: Text,
    pub(super) user: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    pub(super) creds: Option<PathBuf>,
    pub(super) tlsca: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Export {
    pub(super) purpose: String,
    pub(super) owner: Parsed<Name>,
    pub(super) query: Text,
    pub(super) to: Spanned<Vec<Text>>,
    pub(super) records: Option<Spanned<Records>>,
    pub(super) baskets: Option<Spanned<Baskets>>,
    pub(super) total: Option<Spanned<Total>>,
    pub(super) watchlist: Option<Spanned<Watchlist>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Records {
    pub(super) k: usize,
    pub(super) identifying: Sections<Vec<Level>>,
    #[serde(default)]
    pub(super) other: Sections<Level>,
    pub(super) person: Option<Text>,
    pub(super) batch: Option<Spanned<usize>>,
    pub(super) wait: Option<Length>,
    pub(super) since: Option<Parsed<Time>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Level {
    Exact,
    Round(f64),
    Bands(f64),
    Intervals(Vec<f64>),
    Time(Parsed<Duration>),
    Month,
    Year,
    Prefix(usize),
    Taxonomy(Vec<Vec<String>>),
    Suppress,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Baskets {
    pub(super) field: String,
    pub(super) catalogue: Option<Vec<String>>,
    pub(super) catalogue_file: Option<Spanned<PathBuf>>,
    pub(super) prior: f64,
    pub(super) posterior: f64,
    pub(super) max_items: Option<usize>,
    pub(super) itemsets_up_to: Option<usize>,
    #[serde(default)]
    pub(super) cut: Cut,
    pub(super) batch: Option<Spanned<usize>>,
    pub(super) wait: Option<Length>,
    pub(super) since: Option<Parsed<Time>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Total {
    pub(super) with: Spanned<Vec<Text>>,
    #[serde(default)]
    pub(super) count: bool,
    #[serde(default)]
    pub(super) sum: BTreeMap<String, Sum>,
    pub(super) by: Option<String>,
    pub(super) groups: Option<Vec<String>>,
    pub(super) person: Option<String>,
    pub(super) rows_per_person: Option<u32>,
    pub(super) epsilon: Option<Spanned<f64>>,
    pub(super) budget: Option<Spanned<f64>>,
    pub(super) step: Option<Length>,
    pub(super) limit: Spanned<u64>,
    pub(super) per: Length,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sum {
    pub(super) min: f64,
    pub(super) max: f64,
    pub(super) decimals: u8,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Watchlist {
    pub(super) field: String,
    pub(super) within: Option<Length>,
    pub(super) limit: Spanned<u64>,
    pub(super) per: Length,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Import {
    pub(super) owner: Parsed<Name>,
    pub(super) peer: Text,
    pub(super) export: Text,
    pub(super) min_support: Option<Spanned<f64>>,
    pub(super) min_confidence: Option<Spanned<f64>>,
    pub(super) limit: Option<Spanned<u64>>,
    pub(super) per: Option<Length>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Question {
    pub(super) owner: Parsed<Name>,
    pub(super) peer: Option<Text>,
    pub(super) export: Text,
    pub(super) patience: Option<Length>,
}
