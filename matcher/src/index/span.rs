//! Ranges in eight bytes, which a block keeps beside each row.
//!
//! Keys are cut to 24 bits, in their order. A key strictly inside or outside a span is so for the
//! range too, and only one that ties with an end needs the range itself.

use super::atom::Scale;
use super::literal::Range;

/// What an event has on one axis: a cut key in the upper three bytes, which is zero if it has none.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot(u32);

impl Spot {
    /// No span can tell anything from this.
    pub(super) const SEVERAL: Spot = Spot(1);

    #[inline(always)]
    pub(super) fn of(axis: u32, key: u64) -> Spot {
        Spot(cut(axis, key) << 8)
    }

    /// Where an axis has its spot. The first place is no axis's, and stays empty.
    #[inline(always)]
    pub(super) fn place(axis: u32) -> usize {
        axis as usize + 1
    }
}

/// From the lowest bits up: the place of a spot, the low end, and the width, which may wrap around.
#[derive(Clone, Copy)]
pub(super) struct Span(u64);

const LAST: u32 = (1 << 24) - 1;

impl Span {
    /// The empty first place lies inside it.
    pub(super) const ALWAYS: Span = Span::new(0, LAST, 2);

    const fn new(place: u16, low: u32, width: u32) -> Span {
        Span(place as u64 | (low as u64) << 16 | ((width & LAST) as u64) << 40)
    }

    /// The span of `range`, or of all outside it.
    pub(super) fn of(range: Range, is_inside: bool) -> Option<Span> {
        let place = Spot::place(range.axis).try_into().ok()?;
        let (low, high) = (cut(range.axis, range.low), cut(range.axis, range.high));
        Some(match is_inside {
            true => Span::new(place, low, high - low),
            false if low == high => Span::new(place, high, LAST),
            false => Span::new(place, high, low.wrapping_sub(high)),
        })
    }

    /// Whether the event may meet the range, and whether it does for certain.
    #[inline(always)]
    pub(super) fn judge(self, spots: &[Spot]) -> (bool, bool) {
        let Spot(key) = spots[usize::from(self.0 as u16)];
        let (low, width) = ((self.0 >> 8) as u32 & !0xFF, (self.0 >> 32) as u32 & !0xFF);
        let (offset, are_several) = (key.wrapping_sub(low), key == Spot::SEVERAL.0);
        (
            (offset <= width) | are_several,
            (offset != 0) & (offset < width) & !are_several,
        )
    }
}

/// From 1 to [`LAST`]. A number keeps 16 bits of its fraction, from 2^-64 to 2^64.
#[inline(always)]
fn cut(axis: u32, key: u64) -> u32 {
    const SMALLEST: u64 = (1023 - 64) << 52;
    const MIDDLE: u32 = 1 << 23;
    if axis % 2 == Scale::Texts as u32 {
        return ((key >> 40) as u32).max(1);
    }
    let is_positive = key >> 63 == 1;
    let magnitude = if is_positive {
        key << 1 >> 1
    } else {
        !key << 1 >> 1
    };
    let steps = (magnitude.saturating_sub(SMALLEST) >> 36).min(u64::from(MIDDLE) - 1) as u32;
    if is_positive {
        MIDDLE + steps
    } else {
        MIDDLE - steps
    }
}

#[cfg(test)]
mod tests {
    use harken_lang::Number;

    use super::super::atom::number_key;
    use super::*;

    #[test]
    fn a_span_never_contradicts_its_range_and_decides_most_keys() {
        let sizes = [0.0, 1e-300, 1e-9, 0.5, 1.0, 1.000_001, 99.99, 1e15, 1e300];
        let numbers = sizes.iter().flat_map(|size| [*size, -size]);
        let mut keys = Vec::from_iter(numbers.map(|it| number_key(Number::from_f64(it).unwrap())));
        keys.extend([1, u64::MAX]);
        let (mut cases, mut decided) = (0, 0);
        for (&low, &high) in keys.iter().flat_map(|a| keys.iter().map(move |b| (a, b))) {
            for (axis, is_inside) in [(0, true), (0, false), (1, true), (1, false)] {
                let range = Range { low, high, axis };
                let Some(span) = (low <= high).then(|| Span::of(range, is_inside).unwrap()) else {
                    continue;
                };
                let judge = |spot| span.judge(&[Spot::default(), spot, spot]);
                assert_eq!(judge(Spot::default()).0, !is_inside);
                assert_eq!(judge(Spot::SEVERAL), (true, false));
                for &key in &keys {
                    let (may, does) = judge(Spot::of(axis, key));
                    let truth = range.contains_any(&[key]) == is_inside;
                    assert!((may || !truth) && (truth || !does), "{low} {high} {key}");
                    (cases, decided) = (cases + 1, decided + usize::from(may == does));
                }
            }
        }
        assert!(3 * decided > 2 * cases, "{decided} of {cases}");
        assert_eq!(Span::ALWAYS.judge(&[Spot::default()]), (true, true));
    }
}
