//! The owner's profile, and her ranked inbox.

use bytes::Bytes;

use crate::arguments::texts;
use crate::wire::inbox::{
    self, DISMISS_ITEM, DismissItem, INBOX, OPEN_ITEM, OpenItem, PROFILE, RESET_INBOX, SET_PROFILE,
};
use crate::wire::reply::Done;
use crate::{Client, Inbox, InboxItem, Profile, Result};

impl Client {
    /// What the owner's ranking starts from.
    pub async fn profile(&self) -> Result<Profile> {
        self.send(PROFILE, Bytes::new()).await
    }

    /// Begins a change to that.
    pub fn set_profile(&self) -> SetProfile {
        SetProfile {
            client: self.clone(),
            request: inbox::SetProfile::default(),
        }
    }

    /// Begins a listing of the best of her newest results.
    pub fn inbox(&self) -> ListInbox {
        ListInbox {
            client: self.clone(),
            request: inbox::ListInbox::default(),
        }
    }

    /// Gives an item, and teaches the ranking that she prefers it to those above it in her last
    /// listing. `key` is the item's, or its place there from 1.
    pub async fn open_item(&self, key: impl Into<String>) -> Result<InboxItem> {
        let (key, above) = (key.into(), None);
        self.call(OPEN_ITEM, &OpenItem { key, above }).await
    }

    /// Like [`Client::open_item`], with the keys that she was shown above it, from the top.
    pub async fn open_item_below(
        &self,
        key: impl Into<String>,
        above: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<InboxItem> {
        let (key, above) = (key.into(), Some(texts(above)));
        self.call(OPEN_ITEM, &OpenItem { key, above }).await
    }

    /// Takes an item out of the inbox, and teaches the ranking that she wants fewer like it.
    pub async fn dismiss_item(&self, key: impl Into<String>) -> Result<()> {
        let Done {} = (self.call(DISMISS_ITEM, &DismissItem { key: key.into() })).await?;
        Ok(())
    }

    /// Forgets all that she has opened and dismissed. Her profile stays.
    pub async fn reset_inbox(&self) -> Result<()> {
        let Done {} = self.send(RESET_INBOX, Bytes::new()).await?;
        Ok(())
    }
}

/// A change to a profile, made by [`Client::set_profile`]. A list that it does not name stays.
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct SetProfile {
    client: Client,
    request: inbox::SetProfile,
}

impl SetProfile {
    /// The words or phrases that she looks for.
    pub fn keywords(mut self, all: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.keywords = Some(texts(all));
        self
    }

    /// The fields that she knows. They weigh less than keywords.
    pub fn expertise(mut self, all: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.expertise = Some(texts(all));
        self
    }

    /// Makes the change.
    pub async fn send(self) -> Result<Profile> {
        self.client.call(SET_PROFILE, &self.request).await
    }
}

/// A listing of an inbox, made by [`Client::inbox`].
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct ListInbox {
    client: Client,
    request: inbox::ListInbox,
}

impl ListInbox {
    /// How many items to give: 20 unless set, and 100 at most.
    pub fn limit(mut self, most: usize) -> Self {
        self.request.limit = Some(most);
        self
    }

    /// Keeps to the results of this subscription, and of up to 15 others that are named so.
    pub fn topic(mut self, name: impl Into<String>) -> Self {
        self.request.topics.push(name.into());
        self
    }

    /// Whether to put the newest first, whatever their scores.
    pub fn newest(mut self, newest: bool) -> Self {
        self.request.newest = newest;
        self
    }

    /// Whether to include what she has opened or dismissed.
    pub fn all(mut self, all: bool) -> Self {
        self.request.all = all;
        self
    }

    /// Ranks her results.
    pub async fn send(self) -> Result<Inbox> {
        self.client.call(INBOX, &self.request).await
    }
}
