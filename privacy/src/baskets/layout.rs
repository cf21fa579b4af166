//! A report as bytes: a bit for each item of the catalogue, or a list of places if that is
//! shorter. All reports of a scheme have one width, and blanks are not told apart.

use super::Item;

const BLANK: Item = Item::MAX;

#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    items: usize,
    shown: usize,
}

impl Layout {
    pub(super) fn new(items: usize, shown: usize) -> Self {
        Self { items, shown }
    }

    pub(super) fn width(self) -> usize {
        self.items.div_ceil(8).min(self.shown * size_of::<Item>())
    }

    fn is_bitset(self) -> bool {
        self.width() == self.items.div_ceil(8)
    }

    fn is_item(self, place: Item) -> bool {
        usize::from(place) < self.items
    }

    /// Appends a sorted report.
    pub(super) fn write(self, report: &[Item], out: &mut Vec<u8>) {
        if self.is_bitset() {
            let start = out.len();
            out.resize(start + self.width(), 0);
            for &item in report.iter().filter(|&&place| self.is_item(place)) {
                out[start + usize::from(item / 8)] |= 1 << (item % 8);
            }
        } else {
            let places = report
                .iter()
                .map(|&place| if self.is_item(place) { place } else { BLANK });
            out.extend(places.flat_map(Item::to_le_bytes));
        }
    }

    /// Reads a report's items in rising order, and says whether it is well formed.
    pub(super) fn read(self, bytes: &[u8], report: &mut Vec<Item>) -> bool {
        report.clear();
        if self.is_bitset() {
            for (index, mut byte) in bytes.iter().copied().enumerate() {
                while byte != 0 {
                    report.push(index as Item * 8 + byte.trailing_zeros() as Item);
                    byte &= byte - 1;
                }
            }
        } else {
            let places = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| Item::from_le_bytes(pair));
            report.extend(places.filter(|&place| place != BLANK));
        }
        report.len() <= self.shown
            && report.is_sorted_by(|a, b| a < b)
            && report.last().is_none_or(|&last| self.is_item(last))
    }
}
