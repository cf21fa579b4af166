//! The `a-tree` crate. It reads no JSON, so it gets the scan's reader, and with it whole numbers
//! in place of strings and decimals, which can only help it.

use a_tree::{ATree, AttributeDefinition};

use super::slots::{Reader, members};
use super::{Ids, Matcher};
use crate::Outcome;
use crate::workload::{Attribute, Kind, Test, Workload};

pub(super) struct Tree {
    tree: ATree<u32>,
    attributes: Vec<Attribute>,
    reader: Reader,
}

impl Tree {
    pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Outcome<Tree> {
        let attributes = workload.attributes();
        let define = |attribute: &Attribute| match attribute.kind {
            Kind::Labels(_) => AttributeDefinition::integer_list(&attribute.name),
            _ => AttributeDefinition::integer(&attribute.name),
        };
        let definitions: Vec<_> = attributes.iter().map(define).collect();
        let mut tree = ATree::new(&definitions).map_err(|error| error.to_string())?;
        for id in ids {
            let text = workload.condition(id).text(attributes, spell);
            let added = tree.insert(&id, &text);
            added.map_err(|error| format!("refused a subscription: {error}"))?;
        }
        Ok(Tree {
            tree,
            attributes: attributes.to_vec(),
            reader: Reader::new(attributes),
        })
    }
}

fn spell(Attribute { name, .. }: &Attribute, test: &Test) -> String {
    match test {
        Test::Equals(value) => format!("{name} = {value}"),
        Test::Between(low, high) => format!("({name} >= {low} and {name} <= {high})"),
        Test::In(values) => format!("{name} in {values:?}"),
        Test::Overlaps(values) => format!("{name} one of {values:?}"),
    }
}

impl Matcher for Tree {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let mut builder = self.tree.make_event();
        for (Attribute { name, kind, .. }, slot) in
            self.attributes.iter().zip(self.reader.read(event))
        {
            match kind {
                Kind::Labels(_) => builder.with_integer_list(name, &Vec::from_iter(members(slot))),
                _ => builder.with_integer(name, slot),
            }
            .expect("the attribute was defined");
        }
        let event = builder.build().expect("the attributes were defined");
        let report = self.tree.search(&event).expect("it made the event");
        ids.extend(report.matches().iter().copied());
    }
}
