//! The catalog in a checkpoint: blocks of definitions, each in its slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use harken_lang::{Library, Name, Subscription, Text, Topic, Value};

use super::{Body, Catalog, Entry, Info, Pause, compile};
use crate::checkpoint::{Codec, Part, Read, Reader, Revision, Writer, damaged, decode, require};
use crate::target::{Taker, Target};

/// A saved subscription, compiled again.
pub(crate) struct Definition {
    pub subscription: Subscription,
    pub target: Target,
    pub pause: Option<Pause>,
    pub shard: u8,
    /// If it is dormant: its domain.
    pub dormant: Option<u32>,
    tag: u64,
}

impl Codec for Pause {
    fn write(&self, out: &mut Writer) {
        match self {
            Pause::ByUser => out.variant(0, &()),
            Pause::Overgrown => out.variant(1, &()),
            Pause::Overtaken => out.variant(2, &()),
            Pause::OverQuota => out.variant(3, &()),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Pause> {
        match input.get::<u8>()? {
            0 => Ok(Pause::ByUser),
            1 => Ok(Pause::Overgrown),
            2 => Ok(Pause::Overtaken),
            3 => Ok(Pause::OverQuota),
            _ => input.unknown(),
        }
    }
}

fn write_definition(info: Info<'_>, out: &mut Writer) {
    out.put(&(info.entry.target, info.pause(), info.tag()));
    out.put(info.owner());
    out.bytes(info.name().as_bytes());
    out.bytes(info.text().as_bytes());
    out.list(info.parameters().iter());
    let uses = info.uses();
    out.put(&(!uses.is_empty()).then(|| uses.names()));
    let dormant = match info.entry.body {
        Body::Dormant { domain, .. } => Some(domain),
        _ => None,
    };
    out.put(&(info.entry.shard, dormant));
}

fn read_definition(
    input: &mut Reader<'_>,
    libraries: &BTreeMap<Name, Library>,
) -> Read<Definition> {
    let ((target, pause, tag), topic): (_, Topic) = input.get()?;
    let (text, parameters) = (input.text()?, input.get::<Vec<(Text, Value)>>()?);
    let uses = input
        .get_since::<Option<_>>(2)?
        .zip(libraries.get(&topic.owner));
    let uses = uses
        .map(|(names, library)| library.only(&names))
        .unwrap_or_default();
    let (shard, dormant) = input.get_since(3)?;
    let subscription = compile(topic.clone(), text, &parameters, uses)
        .map_err(|error| damaged(format_args!("the query of {topic} is refused: {error}")))?;
    Ok(Definition {
        subscription,
        target,
        pause,
        shard,
        dormant,
        tag,
    })
}

/// Hands over a block's slots, taken or free, for as long as `take` wants more.
pub(crate) fn compile_block(
    part: &[u8],
    libraries: &BTreeMap<Name, Library>,
    mut take: impl FnMut(Option<Definition>) -> bool,
) -> Read<()> {
    decode(part, |input| {
        for _ in 0..input.length()? {
            let is_taken: bool = input.get()?;
            let definition = is_taken
                .then(|| read_definition(input, libraries))
                .transpose()?;
            require(take(definition), "the rest was not needed")?;
        }
        Ok(())
    })
}

impl Catalog {
    pub(crate) fn save(&mut self) -> Vec<Part> {
        let known = self
            .revisions
            .iter()
            .copied()
            .map(Some)
            .chain(std::iter::repeat(None));
        let revisions = self
            .entries
            .unchanged_pages()
            .zip(known)
            .map(|(is_unchanged, known)| {
                known
                    .filter(|_| is_unchanged)
                    .unwrap_or_else(Revision::next)
            });
        self.revisions = revisions.collect();
        let owners = Arc::new(self.owners.to_vec());
        let pages = self.entries.share().0.into_iter().zip(&self.revisions);
        let parts = pages.map(|(page, revision)| {
            let owners = owners.clone();
            Part::new(*revision, move |out| {
                out.put(&page.len());
                for slot in page.iter() {
                    out.put(&slot.is_some());
                    if let Some(entry @ Entry { owner, .. }) = slot {
                        let owner = owners[*owner as usize].as_ref().expect("it is in use");
                        write_definition(Info { entry, owner }, out);
                    }
                }
            })
        });
        parts.collect()
    }

    /// Fills the next slot. A subscription in it is not yet served, nor known as a reader.
    pub(crate) fn restore(&mut self, definition: Option<&Definition>) -> Read<()> {
        let Some(Definition {
            subscription,
            target,
            pause,
            shard,
            tag,
            ..
        }) = definition
        else {
            self.entries.append(None);
            return Ok(());
        };
        let entry = Entry {
            body: pause.map_or(Body::STOPPED, Body::Paused),
            ..self.entry(subscription, *target, *shard)
        };
        let slot = self.entries.append(Some(entry));
        require(
            (target.taker(), target.slot()) == (Taker::Subscription, slot),
            "its parts are out of order",
        )?;
        self.list(slot);
        self.describe(slot, subscription, *tag);
        Ok(())
    }

    /// Once all are restored, finds who reads whom.
    pub(crate) fn link_all(&mut self) {
        let readers = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.links.is_some());
        for slot in readers.map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.link(slot);
        }
    }
}
