//! What rows are made of: numbered atoms, each of which must hold or fail.

/// An atom that must hold or must fail. They sort cheapest kind first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Literal(pub u32);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Terms,
    Range,
    Residual,
}

impl Literal {
    /// Set 0 has no terms, so it never holds.
    pub(super) const FALSE: Literal = Literal(0);
    pub(super) const TRUE: Literal = Literal(1);

    pub(super) fn new(kind: Kind, id: u32) -> Literal {
        assert!(id < 1 << 29, "atoms fit in memory");
        Literal((kind as u32) << 30 | id << 1)
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self.0 >> 30 {
            0 => Kind::Terms,
            1 => Kind::Range,
            _ => Kind::Residual,
        }
    }

    #[inline]
    pub(super) fn id(self) -> u32 {
        self.0 << 2 >> 3
    }

    #[inline]
    pub(super) fn is_positive(self) -> bool {
        self.0 & 1 == 0
    }

    pub(super) fn with_sign(self, holds: bool) -> Literal {
        Literal(self.0 & !1 | u32::from(!holds))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C, packed(4))]
pub(super) struct Range {
    pub low: u64,
    pub high: u64,
    /// Twice its operand's number, plus its scale.
    pub axis: u32,
}

impl Range {
    #[inline(always)]
    pub(super) fn contains(&self, key: u64) -> bool {
        key.wrapping_sub(self.low) <= self.high - self.low
    }

    #[inline(always)]
    pub(super) fn contains_any(&self, keys: &[u64]) -> bool {
        keys.iter().any(|key| self.contains(*key))
    }
}
