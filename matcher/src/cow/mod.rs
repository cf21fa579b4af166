//! Containers that a checkpoint can share without copying them.
//!
//! They come in pages. Sharing one costs a count for each page; a page is copied only if it is
//! changed while the checkpoint still holds it. Unlike `Arc::make_mut`, a change to a page that is
//! not shared costs no atomic operation.

mod queue;
mod slots;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

pub(crate) use queue::Queue;
pub(crate) use slots::{Frozen, Slots};

/// One page: a value that is copied on writing, once it has been shared.
pub(crate) enum Page<T> {
    Own(T),
    Shared(Arc<T>),
}

impl<T: Default> Default for Page<T> {
    fn default() -> Page<T> {
        Page::Own(T::default())
    }
}

impl<T: Clone + Default> Page<T> {
    /// A copy that later changes do not reach.
    pub(crate) fn share(&mut self) -> Page<T> {
        let shared = match self {
            Page::Shared(shared) => return Page::Shared(shared.clone()),
            Page::Own(own) => Arc::new(std::mem::take(own)),
        };
        *self = Page::Shared(shared.clone());
        Page::Shared(shared)
    }

    /// Whether it has not been written to since it was last shared.
    pub(crate) fn is_unchanged(&self) -> bool {
        matches!(self, Page::Shared(_))
    }

    pub(crate) fn into_inner(self) -> T {
        match self {
            Page::Own(own) => own,
            Page::Shared(shared) => Arc::unwrap_or_clone(shared),
        }
    }

    #[cold]
    fn reclaim(&mut self) {
        *self = Page::Own(std::mem::take(self).into_inner());
    }
}

impl<T> Deref for Page<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Page::Own(own) => own,
            Page::Shared(shared) => shared,
        }
    }
}

impl<T: Clone + Default> DerefMut for Page<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        if let Page::Shared(_) = self {
            self.reclaim();
        }
        match self {
            Page::Own(own) => own,
            Page::Shared(_) => unreachable!("it was reclaimed"),
        }
    }
}
