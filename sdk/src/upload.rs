//! Sends a file of any size to the broker, in pieces that each fit a NATS message.

use bytes::Bytes;

use crate::wire::reply::Uploaded;
use crate::wire::request::verb;
use crate::{Client, Result};

const PIECE_BYTES: usize = 1 << 20;

/// A file on its way. Holds less than one piece between calls.
pub(crate) struct Upload<'a> {
    client: &'a Client,
    unsent: Vec<u8>,
    parts: Vec<String>,
}

impl<'a> Upload<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Self {
            client,
            unsent: Vec::new(),
            parts: Vec::new(),
        }
    }

    pub(crate) async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.unsent.extend_from_slice(bytes);
        let piece = PIECE_BYTES.min(self.client.nats.max_payload());
        while self.unsent.len() >= piece {
            self.send(piece).await?;
        }
        Ok(())
    }

    /// The names of all pieces, for the request that commits them.
    pub(crate) async fn finish(mut self) -> Result<Vec<String>> {
        if !self.unsent.is_empty() {
            self.send(self.unsent.len()).await?;
        }
        Ok(self.parts)
    }

    async fn send(&mut self, length: usize) -> Result<()> {
        let piece = Bytes::copy_from_slice(&self.unsent[..length]);
        self.unsent.drain(..length);
        let Uploaded { part } = self.client.send(verb::UPLOAD, piece).await?;
        self.parts.push(part);
        Ok(())
    }
}
