//! The encoding: whole numbers in base 128, lists after their lengths, and fields in a stated order.
//!
//! It is not serde's, because an event that many attempts and stores hold must be written once, and
//! be one again when it is read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::Tables;
use smallvec::SmallVec;

use super::{Read, damaged, require};
use crate::reader::Record;

/// What can stand in a checkpoint.
pub(crate) trait Codec: Sized {
    fn write(&self, out: &mut Writer);
    fn read(input: &mut Reader<'_>) -> Read<Self>;
}

/// Stores a struct as the fields listed. Any after `with` are not stored, and are read as given.
///
/// Fields that a later version added follow `since` and its number.
macro_rules! codec {
    ($name:ident $(<$any:ident>)? { $($field:tt),* } $(since $version:literal { $($newer:ident),* })* $(with { $($other:ident: $value:expr),* })?) => {
        impl$(<$any: $crate::checkpoint::Codec>)? $crate::checkpoint::Codec for $name$(<$any>)? {
            fn write(&self, out: &mut $crate::checkpoint::Writer) {
                $(out.put(&self.$field);)*
                $($(out.put(&self.$newer);)*)*
            }

            fn read(input: &mut $crate::checkpoint::Reader<'_>) -> $crate::checkpoint::Read<Self> {
                Ok($name {
                    $($field: input.get()?,)*
                    $($($newer: input.get_since($version)?,)*)*
                    $($($other: $value,)*)?
                })
            }
        }
    };
}
pub(crate) use codec;

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// By address, the number of each shared event that was written. All were alive at the cut, so
    /// no two have had one address.
    pub(super) records: HashMap<usize, usize>,
    /// The versions of the tables that a reader will know by now, with their numbers by address.
    pub(super) tables: Vec<Arc<Tables>>,
    pub(super) versions: HashMap<usize, usize>,
}

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    pub(super) version: u32,
    pub(super) records: Vec<Arc<Record>>,
    pub(super) tables: Vec<Arc<Tables>>,
}

impl Writer {
    #[inline]
    pub(crate) fn put(&mut self, thing: &impl Codec) {
        thing.write(self);
    }

    /// Says which of an enum's variants follows.
    pub(crate) fn variant(&mut self, number: u8, content: &impl Codec) {
        self.put(&number);
        self.put(content);
    }

    pub(crate) fn list<'a, T: Codec + 'a>(&mut self, all: impl ExactSizeIterator<Item = &'a T>) {
        self.put(&all.len());
        all.for_each(|thing| self.put(thing));
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.put(&bytes.len());
        self.raw(bytes);
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub(super) fn finish(self) -> Vec<u8> {
        self.bytes
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Reader<'a> {
        Reader {
            bytes,
            version: super::VERSION,
            records: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// The default, from a part that is older than `version`.
    pub(crate) fn get_since<T: Codec + Default>(&mut self, version: u32) -> Read<T> {
        match self.version < version {
            true => Ok(T::default()),
            false => self.get(),
        }
    }

    #[inline]
    pub(crate) fn get<T: Codec>(&mut self) -> Read<T> {
        T::read(self)
    }

    /// That of a list, each of whose elements takes a byte at least.
    pub(crate) fn length(&mut self) -> Read<usize> {
        let length = self.get()?;
        require(length <= self.bytes.len(), "a part is cut short").map(|()| length)
    }

    pub(crate) fn list<T: Codec, C: FromIterator<T>>(&mut self) -> Read<C> {
        Ok(self.get::<Vec<T>>()?.into_iter().collect())
    }

    pub(crate) fn bytes(&mut self) -> Read<&'a [u8]> {
        let length = self.get()?;
        self.raw(length)
    }

    pub(crate) fn text(&mut self) -> Read<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| damaged("a text is not UTF-8"))
    }

    /// For a variant's number that this release does not know.
    pub(crate) fn unknown<T>(&self) -> Read<T> {
        let kind = std::any::type_name::<T>();
        Err(damaged(format_args!("an unknown kind of `{kind}`")))
    }

    #[inline]
    fn raw(&mut self, length: usize) -> Read<&'a [u8]> {
        let taken = self.bytes.split_off(..length);
        taken.ok_or_else(|| damaged("a part is cut short"))
    }

    pub(crate) fn finish(self) -> Read<()> {
        require(self.bytes.is_empty(), "a part goes on past its end")
    }
}

impl Codec for u64 {
    #[inline]
    fn write(&self, out: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.bytes.push(rest as u8);
    }

    #[inline]
    fn read(input: &mut Reader<'_>) -> Read<u64> {
        let mut whole = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = input.raw(1)?[0];
            whole |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(whole);
            }
        }
        Err(damaged("a number is too long"))
    }
}

macro_rules! narrower {
    ($($whole:ty),*) => {$(
        impl Codec for $whole {
            #[inline]
            fn write(&self, out: &mut Writer) {
                out.put(&(*self as u64));
            }

            #[inline]
            fn read(input: &mut Reader<'_>) -> Read<Self> {
                input.get::<u64>()?.try_into().map_err(|_| damaged("a number is too large"))
            }
        }
    )*};
}
narrower!(u8, u32, usize);

/// The sign goes last, so that small numbers are short.
impl Codec for i64 {
    #[inline]
    fn write(&self, out: &mut Writer) {
        out.put(&((self << 1 ^ self >> 63) as u64));
    }

    #[inline]
    fn read(input: &mut Reader<'_>) -> Read<i64> {
        let folded: u64 = input.get()?;
        Ok((folded >> 1) as i64 ^ -((folded & 1) as i64))
    }
}

impl Codec for f64 {
    fn write(&self, out: &mut Writer) {
        out.raw(&self.to_le_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Read<f64> {
        let bytes = input.raw(8)?.try_into().expect("there are eight");
        Ok(f64::from_le_bytes(bytes))
    }
}

impl Codec for bool {
    fn write(&self, out: &mut Writer) {
        out.put(&u8::from(*self));
    }

    fn read(input: &mut Reader<'_>) -> Read<bool> {
        Ok(input.get::<u8>()? != 0)
    }
}

impl Codec for () {
    fn write(&self, _: &mut Writer) {}

    fn read(_: &mut Reader<'_>) -> Read<()> {
        Ok(())
    }
}

impl Codec for String {
    fn write(&self, out: &mut Writer) {
        out.bytes(self.as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Read<String> {
        input.text().map(String::from)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn write(&self, out: &mut Writer) {
        out.put(&self.is_some());
        self.iter().for_each(|thing| out.put(thing));
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        input.get::<bool>()?.then(|| input.get()).transpose()
    }
}

impl<T: Codec> Codec for Box<T> {
    fn write(&self, out: &mut Writer) {
        out.put(&**self);
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        input.get().map(Box::new)
    }
}

impl<T: Codec + Clone + Default> Codec for crate::cow::Page<T> {
    fn write(&self, out: &mut Writer) {
        out.put(&**self);
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        input.get().map(Self::Own)
    }
}

impl Codec for roaring::RoaringBitmap {
    fn write(&self, out: &mut Writer) {
        out.put(&self.len());
        self.iter().for_each(|number| out.put(&number));
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        input.list::<u32, _>()
    }
}

macro_rules! tuple {
    ($($any:ident $at:tt),*) => {
        impl<$($any: Codec),*> Codec for ($($any,)*) {
            fn write(&self, out: &mut Writer) {
                $(out.put(&self.$at);)*
            }

            fn read(input: &mut Reader<'_>) -> Read<Self> {
                Ok(($(input.get::<$any>()?,)*))
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);

impl<T: Codec> Codec for [T; 3] {
    fn write(&self, out: &mut Writer) {
        self.iter().for_each(|thing| out.put(thing));
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        Ok([input.get()?, input.get()?, input.get()?])
    }
}

impl<T: Codec> Codec for Vec<T> {
    fn write(&self, out: &mut Writer) {
        out.list(self.iter());
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        let length = input.length()?;
        let mut all = Vec::with_capacity(length.min(1024));
        for _ in 0..length {
            all.push(input.get()?);
        }
        Ok(all)
    }
}

/// All lists are stored alike, so that one container can be changed for another.
macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<$($generics)*> Codec for $list {
            fn write(&self, out: &mut Writer) {
                out.list(self.iter());
            }

            fn read(input: &mut Reader<'_>) -> Read<Self> {
                input.list()
            }
        }
    )*};
}
lists! {
    [T: Codec] VecDeque<T>;
    [T: Codec] Arc<[T]>;
    [T: Codec + Ord] BTreeSet<T>;
    [A: smallvec::Array<Item: Codec>] SmallVec<A>;
}

macro_rules! maps {
    ($($map:ident: [$($key:tt)*];)*) => {$(
        impl<K: Codec + $($key)*, V: Codec> Codec for $map<K, V> {
            fn write(&self, out: &mut Writer) {
                out.put(&self.len());
                for (key, value) in self {
                    out.put(key);
                    out.put(value);
                }
            }

            fn read(input: &mut Reader<'_>) -> Read<Self> {
                input.list::<(K, V), _>()
            }
        }
    )*};
}
maps! {
    BTreeMap: [Ord];
    HashMap: [Hash + Eq];
}
