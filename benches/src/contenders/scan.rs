//! A tuned linear scan: each subscription is a short-circuit program of 12-byte steps over whole
//! numbers, and every event runs them all.

use super::slots::{Reader, Slots};
use super::{Ids, Matcher};
use crate::workload::{Attribute, Condition, Test, Workload};

const ACCEPT: u8 = 255;
const REJECT: u8 = 254;

#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// The operands are the low end and the width.
    Range,
    /// The operands are the halves of a set, which the slot's set must meet.
    SetOverlaps,
    /// The operands are the halves of a set.
    InSet,
    /// The operands are a start and a length in `lists`.
    InList,
}

#[derive(Clone, Copy)]
struct Step {
    operands: [u32; 2],
    attribute: u8,
    check: Check,
    /// A step of the same program, `ACCEPT` or `REJECT`.
    if_true: u8,
    if_false: u8,
}

pub(super) struct Scan {
    reader: Reader,
    /// Each subscription's first step.
    starts: Vec<u32>,
    steps: Vec<Step>,
    lists: Vec<u16>,
}

impl Scan {
    pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Scan {
        let mut scan = Scan {
            reader: Reader::new(workload.attributes()),
            starts: Vec::new(),
            steps: Vec::new(),
            lists: Vec::new(),
        };
        for id in ids {
            scan.starts.push(scan.steps.len() as u32);
            scan.compile(
                workload.attributes(),
                &workload.condition(id),
                ACCEPT,
                REJECT,
            );
        }
        scan
    }

    fn compile(
        &mut self,
        attributes: &[Attribute],
        condition: &Condition,
        if_true: u8,
        if_false: u8,
    ) {
        match condition {
            Condition::Test(attribute, test) => {
                let (check, operands) = self.encode(&attributes[*attribute], test);
                self.steps.push(Step {
                    operands,
                    attribute: *attribute as u8,
                    check,
                    if_true,
                    if_false,
                });
            }
            Condition::Not(inner) => self.compile(attributes, inner, if_false, if_true),
            Condition::And(parts) | Condition::Or(parts) => {
                let start = *self.starts.last().expect("a program was begun") as usize;
                let (last, earlier) = parts.split_last().expect("it has parts");
                for part in earlier {
                    let next = (self.steps.len() - start) as u8 + step_count(part);
                    match condition {
                        Condition::And(_) => self.compile(attributes, part, next, if_false),
                        _ => self.compile(attributes, part, if_true, next),
                    }
                }
                self.compile(attributes, last, if_true, if_false);
            }
        }
    }

    fn encode(&mut self, attribute: &Attribute, test: &Test) -> (Check, [u32; 2]) {
        let halves = |values: &[i64]| {
            let set = values.iter().fold(0u64, |set, value| set | (1 << value));
            [set as u32, (set >> 32) as u32]
        };
        match test {
            Test::Equals(value) => (Check::Range, [*value as u32, 0]),
            Test::Between(low, high) => (Check::Range, [*low as u32, (high - low) as u32]),
            Test::Overlaps(values) => (Check::SetOverlaps, halves(values)),
            Test::In(values) if attribute.cardinality <= 64 => (Check::InSet, halves(values)),
            Test::In(values) => {
                let start = self.lists.len() as u32;
                self.lists.extend(values.iter().map(|&value| value as u16));
                (Check::InList, [start, values.len() as u32])
            }
        }
    }

    #[inline(always)]
    fn accepts(&self, start: u32, slots: &Slots) -> bool {
        let mut next = 0;
        loop {
            let step = self.steps[start as usize + usize::from(next)];
            let value = slots[usize::from(step.attribute & 63)];
            let [first, second] = step.operands;
            let set = u64::from(first) | (u64::from(second) << 32);
            // The commonest check comes first, ahead of any jump table.
            let holds = if step.check == Check::Range {
                (value as u32).wrapping_sub(first) <= second
            } else if step.check == Check::SetOverlaps {
                value as u64 & set != 0
            } else if step.check == Check::InSet {
                (set >> (value & 63)) & 1 != 0
            } else {
                self.lists[first as usize..][..second as usize].contains(&(value as u16))
            };
            next = if holds { step.if_true } else { step.if_false };
            if next >= REJECT {
                return next == ACCEPT;
            }
        }
    }
}

fn step_count(condition: &Condition) -> u8 {
    match condition {
        Condition::Test(..) => 1,
        Condition::Not(inner) => step_count(inner),
        Condition::And(parts) | Condition::Or(parts) => parts.iter().map(step_count).sum(),
    }
}

impl Matcher for Scan {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let slots = self.reader.read(event);
        for (id, &start) in self.starts.iter().enumerate() {
            if self.accepts(start, &slots) {
                ids.push(id as u32);
            }
        }
    }
}
