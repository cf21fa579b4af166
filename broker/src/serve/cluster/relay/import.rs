//! Fetches the exports of higher shards, a parcel at a time.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

use super::{Label, Place, Relay};
use crate::serve::Connections;
use crate::serve::cluster::Shard;
use crate::serve::jetstream::{RETRY, Reader, Stored};

pub(in crate::serve) struct Importer {
    control: async_nats::Client,
    reading: async_nats::Client,
    inlets: BTreeMap<Shard, Inlet>,
}

struct Inlet {
    reader: Reader,
    unread: VecDeque<Stored>,
    /// The pieces so far of the next parcel, and how many they are.
    parcel: (Vec<u8>, u64),
    reached: Place,
}

impl Importer {
    pub(in crate::serve) fn new(nats: &Connections) -> Self {
        Self {
            control: nats.control.clone(),
            reading: nats.reading.clone(),
            inlets: BTreeMap::new(),
        }
    }

    /// The first of the shards in `mask` whose parcels do not reach `place` yet.
    pub(in crate::serve) fn awaited(&mut self, mask: u64, place: Place) -> Option<Shard> {
        let is_read = |shard: &Shard| mask >> shard.0 & 1 == 1;
        self.inlets.retain(|shard, _| is_read(shard));
        let is_behind = |shard: &Shard| self.inlets.get(shard).is_none_or(|it| it.reached < place);
        let shards = Shard::all((u64::BITS - mask.leading_zeros()) as u16);
        shards.filter(is_read).find(is_behind)
    }

    /// The exports in the shard's next parcel. The first is the one that reaches `place`.
    pub(in crate::serve) async fn next(
        &mut self,
        shard: Shard,
        place: Place,
    ) -> Result<Vec<Vec<u8>>> {
        loop {
            if let Some(inlet) = self.inlets.get_mut(&shard) {
                return inlet.next().await;
            }
            let relay = Relay::of(&self.control, shard);
            let Ok(start) = relay.start_of(place).await else {
                tokio::time::sleep(RETRY).await;
                continue;
            };
            let inlet = Inlet {
                reader: Reader::new(relay.stream, &self.reading, None, start),
                unread: VecDeque::new(),
                parcel: Default::default(),
                reached: Place::default(),
            };
            self.inlets.insert(shard, inlet);
        }
    }
}

impl Inlet {
    async fn next(&mut self) -> Result<Vec<Vec<u8>>> {
        loop {
            let Some(message) = self.unread.pop_front() else {
                self.unread = self.reader.next_chunk().await.into();
                continue;
            };
            let Some(label) = Label::of(&message)? else {
                continue;
            };
            // A leader that dies may leave a parcel unfinished.
            if label.piece == 1 {
                self.parcel = Default::default();
            }
            let (bytes, pieces) = &mut self.parcel;
            bytes.extend_from_slice(&message.payload);
            *pieces += 1;
            if label.piece == label.pieces && *pieces == label.pieces {
                self.reached = label.through;
                return Ok(postcard::from_bytes(&std::mem::take(bytes))?);
            }
        }
    }
}
