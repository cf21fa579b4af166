//! Writes the chosen bundles as a file for the asker.
//!
//! Invariant: the file changes nothing that she has, since each statement takes a name that is free.
//! Each has been compiled against her declarations. Others' words stand only in comments of one line.

use std::collections::BTreeMap;

use harken_lang::{Library, Name, Part, Pattern, Script, Statement, Topic, rewrite, spelt};

use super::choice::Choice;
use super::snapshot::statement;
use super::text::{self, Spans, harmless};
use super::{Advice, Asker, Definition, Kind, Offer, Omission};

/// So that the advice fits one message.
const FILE_BYTES: usize = 192 << 10;
const PARAMETER_BYTES: usize = 200;
const MOST_PARAMETERS: usize = 16;
const MOST_CITED: usize = 5;
const MOST_OMITTED: usize = 50;
/// After `late` come `late_2` and so on.
const MOST_NAMES: usize = 100;

/// Whether it is a declaration's, and the name.
type Key = (bool, Name);

/// The file so far.
#[derive(Clone)]
struct Draft<'a> {
    asker: &'a Asker<'a>,
    /// Hers, with what the file declares.
    library: Library,
    /// The file's statements, in their plain form.
    written: BTreeMap<Key, String>,
    /// By project and place: the name that a definition has for her.
    names: BTreeMap<(String, usize), Name>,
    /// The statements of the bundle in hand.
    new: Vec<String>,
}

pub(super) fn write(asker: &Asker<'_>, choices: &[Choice<'_>], most: usize) -> Advice {
    let mut advice = Advice::default();
    let mut draft = Draft {
        asker,
        library: asker.library.clone(),
        written: BTreeMap::new(),
        names: BTreeMap::new(),
        new: Vec::new(),
    };
    for choice in choices {
        if advice.offers.len() == most || advice.omitted.len() == MOST_OMITTED {
            break;
        }
        let root = &choice.precedent.definitions()[choice.bundle.root];
        let room = FILE_BYTES.saturating_sub(advice.file.len());
        match draft.with(choice, room) {
            Ok((next, name)) => {
                let offer = offer(choice, root, &name);
                draft = next;
                advice.file += &paragraph(&offer, &std::mem::take(&mut draft.new));
                advice.offers.push(offer);
            }
            Err(reason) => advice.omitted.push(Omission {
                name: root.name.clone(),
                project: choice.precedent.title(),
                reason,
            }),
        }
    }
    advice.file.truncate(advice.file.len().saturating_sub(1));
    advice
}

impl Draft<'_> {
    /// The draft with this bundle too, and the name of its root; or why there is none.
    fn with(&self, choice: &Choice<'_>, room: usize) -> Result<(Self, Name), String> {
        let all = choice.precedent.definitions();
        let mut members = choice.bundle.members.iter();
        members.try_for_each(|at| self.check_input(&all[*at]))?;
        let mut next = self.clone();
        // A model of hers must not get a trainer that she did not give it.
        if next.add(choice, true)? && !next.new.is_empty() {
            next = self.clone();
            next.add(choice, false)?;
        }
        let root = choice.bundle.root;
        let name = next.names[&(choice.precedent.title(), root)].clone();
        if !next
            .written
            .contains_key(&(all[root].kind.is_declaration(), name.clone()))
        {
            return Err(format!("you have it already, as `{name}`"));
        }
        match next.new.iter().map(String::len).sum::<usize>() <= room {
            true => Ok((next, name)),
            false => Err("the file has no room for it".into()),
        }
    }

    fn check_input(&self, definition: &Definition) -> Result<(), String> {
        if let Some(table) = definition
            .tables
            .iter()
            .find(|it| !self.asker.tables.contains(*it))
        {
            return Err(format!("it needs a table `{table}`, and you have none"));
        }
        for subject in &definition.reads {
            let is_read =
                |it: Pattern| self.asker.sources.iter().any(|source| source.overlaps(&it));
            match Topic::from_subject(subject) {
                Some(Topic { owner, name }) if owner == *self.asker.owner => {
                    let held = (self.asker.subscription)(&name);
                    held.ok_or_else(|| format!("it reads your topic `{name}`, which is gone"))?;
                }
                Some(Topic { owner, name }) => {
                    return Err(format!(
                        "it reads the topic `{owner}.{name}`, which is not the project's"
                    ));
                }
                None if subject.parse().is_ok_and(is_read) => {}
                None => return Err(format!("it reads `{subject}`, which no source captures")),
            }
        }
        Ok(())
    }

    /// Says whether it has taken a model that was there for one of the bundle's.
    fn add(&mut self, choice: &Choice<'_>, may_share_models: bool) -> Result<bool, String> {
        let mut shares_model = false;
        for &at in &choice.bundle.members {
            let place = (choice.precedent.title(), at);
            if !self.names.contains_key(&place) {
                let definition = &choice.precedent.definitions()[at];
                let (is_model, count) = (definition.kind == Kind::Model, self.new.len());
                let name = self.place(choice, definition, may_share_models || !is_model)?;
                shares_model |= is_model && self.new.len() == count;
                self.names.insert(place, name);
            }
        }
        Ok(shares_model)
    }

    /// Writes the definition under a free name, unless one that is the same is there to be shared.
    fn place(
        &mut self,
        choice: &Choice<'_>,
        definition: &Definition,
        may_share: bool,
    ) -> Result<Name, String> {
        let forms = [Spans::AsTexts, Spans::AsDurations]
            .map(|it| text::bound(&definition.text, &definition.parameters, it));
        let unfit = || format!("`{}` cannot be written out for you", definition.name);
        for number in 1..=MOST_NAMES {
            let name: Name = match number {
                1 => definition.name.parse(),
                _ => format!("{}_{number}", definition.name).parse(),
            }
            .map_err(|_| unfit())?;
            let key = (definition.kind.is_declaration(), name.clone());
            let mut texts = forms
                .iter()
                .flatten()
                .filter_map(|it| self.renamed(it, &name, choice, definition));
            match self.holder(&key) {
                Some(held) if may_share && texts.any(|it| plain(&it) == held) => return Ok(name),
                Some(_) => {}
                None => {
                    let found = texts.find_map(|it| Some((self.compiled(&it)?, it)));
                    let (compiled, text) = found.ok_or_else(unfit)?;
                    match compiled {
                        Statement::Declaration(it) => self.library.declare(it),
                        Statement::Subscription(it) => self.library.set_view(&name, it.is_view()),
                    }
                    self.written.insert(key, plain(&text));
                    self.new.push(text);
                    return Ok(name);
                }
            }
        }
        Err(unfit())
    }

    /// The plain form of what has this name, in the file or among her own.
    fn holder(&self, key: &Key) -> Option<String> {
        if let Some(written) = self.written.get(key) {
            return Some(written.clone());
        }
        let (text, parameters) = match key {
            (true, name) => {
                let declared = self.library.get(name.as_str())?;
                (declared.text().to_owned(), declared.parameters().to_vec())
            }
            // A view would clash with it.
            (false, name) if self.asker.tables.contains(name.as_str()) => {
                return Some(String::new());
            }
            (false, name) => {
                let (text, parameters) = (self.asker.subscription)(name)?;
                (statement(name, &text), parameters)
            }
        };
        let bound = text::bound(&text, &text::as_json(&parameters), Spans::AsTexts);
        Some(bound.map(|it| plain(&it)).unwrap_or_default())
    }

    fn renamed(
        &self,
        bound: &str,
        own: &Name,
        choice: &Choice<'_>,
        definition: &Definition,
    ) -> Option<String> {
        let all = choice.precedent.definitions();
        rewrite(bound, |part, _| {
            if matches!(part, Part::OwnName) {
                return Some(spelt(own));
            }
            let at = named_by(&part, definition, all, choice.precedent.owner)?;
            let name = self.names.get(&(choice.precedent.title(), at))?;
            match part {
                Part::Topic(..) => Some(format!("topic {}", spelt(name))),
                _ if name.as_str() == all[at].name => None,
                Part::Setting(_) => Some(text::literal(&name.as_str().into())),
                _ => Some(spelt(name)),
            }
        })
    }

    /// Nothing unless it is one statement that she could apply, and print as it is.
    fn compiled(&self, text: &str) -> Option<Statement> {
        if text.contains(|c| c != '\n' && text::is_harmful(c)) {
            return None;
        }
        let script = Script::new("advice", text.as_bytes()).owner(self.asker.owner.clone());
        let mut statements = script.library(self.library.clone()).statements();
        let first = statements.next()?.ok()?;
        statements.next().is_none().then_some(first)
    }
}

/// The place of the definition that a part of `definition` names, in a snapshot of `owner`'s.
pub(super) fn named_by(
    part: &Part,
    definition: &Definition,
    all: &[Definition],
    owner: &str,
) -> Option<usize> {
    let is_named = |it: &Definition| match (part, it.kind) {
        (Part::Topic(of, name), Kind::Subscription | Kind::Trigger) => {
            *name == it.name && of.as_ref().is_none_or(|of| of == owner)
        }
        (Part::Table(name), Kind::View)
        | (Part::Model(name), Kind::Model | Kind::ModelType)
        | (Part::Setting(name), Kind::ModelType) => *name == it.name,
        (Part::Call(name), Kind::Aggregate) => name.eq_ignore_ascii_case(&it.name),
        _ => false,
    };
    definition
        .needs
        .iter()
        .copied()
        .find(|at| is_named(&all[*at]))
}

/// For telling whether two statements of one name are the same.
fn plain(statement: &str) -> String {
    let without_name = |part: &Part, _: &str| matches!(part, Part::OwnName).then(|| "_".to_owned());
    text::plain(statement, without_name).unwrap_or_else(|| statement.to_owned())
}

fn offer(choice: &Choice<'_>, root: &Definition, name: &Name) -> Offer {
    let all = choice.precedent.definitions();
    let parameters = choice
        .bundle
        .members
        .iter()
        .flat_map(|at| &all[*at].parameters);
    let short = parameters.filter(|it| it.0.len() + it.1.len() <= PARAMETER_BYTES);
    let first_few = |all: &[String]| all.iter().take(MOST_CITED).cloned().collect();
    Offer {
        name: name.to_string(),
        kind: root.kind,
        score: choice.score,
        worked_in: first_few(&choice.worked_in),
        failed_in: first_few(&choice.failed_in),
        parameters: short
            .take(MOST_PARAMETERS)
            .map(|it| (it.0.clone(), it.1.clone()))
            .collect(),
        variants: choice.variants.clone(),
    }
}

/// Ends in an empty line. An offer that an earlier one needed has no statement of its own.
fn paragraph(offer: &Offer, statements: &[String]) -> String {
    if statements.is_empty() {
        return String::new();
    }
    let mut remarks = vec![format!(
        "{} worked in {}",
        offer.name,
        offer.worked_in.join(", ")
    )];
    if !offer.failed_in.is_empty() {
        remarks[0] += &format!(", but not in {}", offer.failed_in.join(", "));
    }
    let parameters = offer
        .parameters
        .iter()
        .map(|(name, value)| format!("${name} = {value}"));
    if !offer.parameters.is_empty() {
        remarks.push(format!("with {}", Vec::from_iter(parameters).join(", ")));
    }
    remarks.extend(offer.variants.iter().cloned());
    let comments = remarks.iter().map(|it| format!("-- {}\n", harmless(it)));
    let statements = statements.iter().map(|it| format!("{it};\n"));
    comments
        .chain(statements)
        .chain(["\n".to_owned()])
        .collect()
}
