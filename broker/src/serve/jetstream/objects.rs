//! A bucket of objects that never change, in the layout of NATS's object store.
//!
//! The store of `async_nats` does not do on a cluster: it reads through a consumer, which may be
//! given to a server that is gone, and it removes by a purge, which a replica may replay wrongly.

use anyhow::Result;
use async_nats::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use bytes::Bytes;
use harken_lang::Time;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Stored, Stream};

const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(in crate::serve) struct Objects {
    stream: Stream,
    bucket: &'static str,
}

pub(in crate::serve) struct Object {
    meta: Meta,
    /// That of its `meta`.
    sequence: u64,
    /// When it was last put or touched.
    pub(in crate::serve) stamp: Time,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Meta {
    name: String,
    bucket: String,
    /// Names its chunks.
    nuid: String,
    size: usize,
    chunks: usize,
    digest: String,
    deleted: bool,
}

impl Object {
    fn of(message: Stored) -> Result<Self> {
        Ok(Self {
            meta: serde_json::from_slice(&message.payload)?,
            sequence: message.sequence,
            stamp: message.stamp,
        })
    }

    pub(in crate::serve) fn size(&self) -> usize {
        self.meta.size
    }
}

impl Objects {
    pub(in crate::serve) async fn open(
        nats: &async_nats::Client,
        bucket: &'static str,
        description: &str,
        replicas: u8,
    ) -> Result<Self> {
        let config = json!({
            "description": description,
            "subjects": [format!("$O.{bucket}.C.>"), format!("$O.{bucket}.M.>")],
            "storage": "file",
            "discard": "new",
            "allow_rollup_hdrs": true,
        });
        let stream = Stream::new(nats, &format!("OBJ_{bucket}"));
        stream.ensure(config, replicas).await?;
        Ok(Self { stream, bucket })
    }

    pub(in crate::serve) async fn find(&self, name: &str) -> Result<Option<Object>> {
        let message = self.stream.last_on(&self.meta_subject(name)).await?;
        let object = message.map(Object::of).transpose()?;
        Ok(object.filter(|it| !it.meta.deleted))
    }

    /// The object that was put next after `previous`, or the oldest.
    pub(in crate::serve) async fn after(
        &self,
        previous: Option<&Object>,
    ) -> Result<Option<Object>> {
        let (next, all) = (
            previous.map_or(0, |it| it.sequence) + 1,
            format!("$O.{}.M.>", self.bucket),
        );
        let message = self.stream.next_from(next, &all).await?;
        message.map(Object::of).transpose()
    }

    pub(in crate::serve) async fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let chunks = bytes.chunks(CHUNK_BYTES.min(self.stream.nats.max_payload()));
        let meta = Meta {
            name: name.to_owned(),
            bucket: self.bucket.to_owned(),
            nuid: nuid::next().to_string(),
            size: bytes.len(),
            chunks: chunks.len(),
            digest: format!("SHA-256={}", URL_SAFE.encode(Sha256::digest(bytes))),
            deleted: false,
        };
        for chunk in chunks.map(Bytes::copy_from_slice) {
            let subject = self.chunk_subject(&meta);
            if let Err(error) = self.stream.publish(subject, HeaderMap::new(), chunk).await {
                // With no meta, nothing would find the earlier chunks again.
                let _ = self.remove_chunks(&meta).await;
                return Err(error);
            }
        }
        self.put_meta(&meta).await
    }

    /// Makes it as young as a new one.
    pub(in crate::serve) async fn touch(&self, object: &Object) -> Result<()> {
        self.put_meta(&object.meta).await
    }

    /// For an object that is known to have been put. If a chunk is gone, so are all bytes after it.
    pub(in crate::serve) async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let stream = &self.stream;
        let Some(object) = stream.insist(|| self.find(name), Option::is_some).await? else {
            return Ok(None);
        };
        let (subject, mut next) = (self.chunk_subject(&object.meta), 1);
        let mut bytes = Vec::new();
        while bytes.len() < object.meta.size {
            let look = || stream.next_from(next, &subject);
            let Some(chunk) = stream.insist(look, Option::is_some).await? else {
                break;
            };
            bytes.extend_from_slice(&chunk.payload);
            next = chunk.sequence + 1;
        }
        Ok(Some(bytes))
    }

    pub(in crate::serve) async fn remove(&self, object: &Object) -> Result<()> {
        self.stream.delete(object.sequence).await?;
        if self
            .find(&object.meta.name)
            .await?
            .is_some_and(|it| it.meta.nuid == object.meta.nuid)
        {
            // It has just been touched.
            return Ok(());
        }
        self.remove_chunks(&object.meta).await
    }

    async fn remove_chunks(&self, meta: &Meta) -> Result<()> {
        let (subject, mut next) = (self.chunk_subject(meta), 1);
        while let Some(chunk) = self.stream.next_from(next, &subject).await? {
            self.stream.delete(chunk.sequence).await?;
            next = chunk.sequence + 1;
        }
        Ok(())
    }

    async fn put_meta(&self, meta: &Meta) -> Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Rollup", "sub");
        let (subject, payload) = (self.meta_subject(&meta.name), serde_json::to_vec(meta)?);
        let stored = self.stream.publish(subject, headers, payload.into());
        stored.await.map(drop)
    }

    fn meta_subject(&self, name: &str) -> String {
        format!("$O.{}.M.{}", self.bucket, URL_SAFE.encode(name))
    }

    fn chunk_subject(&self, meta: &Meta) -> String {
        format!("$O.{}.C.{}", self.bucket, meta.nuid)
    }
}
