//! From the text of a policy to who has which rules.
//!
//! Statements may come in any order, except that a role must precede a role that includes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Policy, Rule};
use crate::check;
use crate::diagnostic::{Code, Problem, Source, nearest};
use crate::limits::{GRANTS, POLICY_BYTES};
use crate::script::Statements;
use crate::syntax::policy::{Statement, parse};
use crate::syntax::tree::{self, Word};
use crate::{Diagnostic, Name, Pattern};

const MOST_DIAGNOSTICS: usize = 20;
/// With more roles than this, none is suggested for a misspelt name.
const MOST_SUGGESTED: usize = 200;

type Written = Vec<(Arc<Source>, Statement)>;

#[derive(Default)]
struct Compiler {
    policy: Policy,
    /// Nothing for one whose statement has not been reached.
    roles: BTreeMap<Name, Option<Vec<Name>>>,
    grants: usize,
}

pub(super) fn compile(origin: &str, text: &str) -> Result<Policy, Vec<Diagnostic>> {
    let statements = Statements::new(origin, text.as_bytes());
    if text.len() > POLICY_BYTES {
        let message = format!("a policy takes {} MiB at most", POLICY_BYTES >> 20);
        let help = "put long lists of values in a table, and owners in roles";
        return Err(vec![statements.error(Code::Limit, message, help)]);
    }
    let no_admin = statements.error(
        Code::BadPolicy,
        "this policy names no admin, so nobody could ever change it".into(),
        "add a line such as `admin root;`",
    );
    let written = read(statements)?;
    let mut compiler = Compiler::default();
    compiler.pass(&written, Compiler::list_role)?;
    compiler.pass(&written, Compiler::define_role)?;
    compiler.pass(&written, Compiler::appoint)?;
    if compiler.policy.admins.is_empty() {
        return Err(vec![no_admin]);
    }
    compiler.pass(written, Compiler::allow)?;
    compiler.policy.warnings.truncate(MOST_DIAGNOSTICS);
    Ok(Policy {
        origin: origin.into(),
        text: text.into(),
        ..compiler.policy
    })
}

fn read(statements: Statements<&[u8]>) -> Result<Written, Vec<Diagnostic>> {
    let mut written = Vec::new();
    let failures = statements.filter_map(|source| {
        let parsed = source.map(Arc::new).and_then(|source| {
            let statement = parse(&source.text).map_err(|it| it.within(&source))?;
            written.push((source, statement));
            Ok(())
        });
        parsed.err()
    });
    first_few(failures).map(|()| written)
}

fn first_few(errors: impl Iterator<Item = Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    let errors = Vec::from_iter(errors.take(MOST_DIAGNOSTICS));
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}

impl Compiler {
    fn pass<S>(
        &mut self,
        statements: impl IntoIterator<Item = S>,
        step: fn(&mut Compiler, S) -> Result<(), Diagnostic>,
    ) -> Result<(), Vec<Diagnostic>> {
        first_few(statements.into_iter().filter_map(|it| step(self, it).err()))
    }

    fn list_role(&mut self, (source, it): &(Arc<Source>, Statement)) -> Result<(), Diagnostic> {
        let Statement::Role(word, _) = it else {
            return Ok(());
        };
        let name = check::name(word).map_err(|it| it.within(source))?;
        if self.roles.insert(name, None).is_some() {
            let message = format!("there already is a role `{}`", word.text);
            let problem = Problem::new(Code::NameTaken, word.span, message);
            return Err(problem.help("list all its members at once").within(source));
        }
        Ok(())
    }

    fn define_role(&mut self, (source, it): &(Arc<Source>, Statement)) -> Result<(), Diagnostic> {
        if let Statement::Role(word, members) = it {
            let members = self.owners(members, source)?;
            *self
                .roles
                .get_mut(word.text.as_str())
                .expect("it is listed") = Some(members);
        }
        Ok(())
    }

    fn appoint(&mut self, (source, it): &(Arc<Source>, Statement)) -> Result<(), Diagnostic> {
        if let Statement::Admins(words) = it {
            for admin in self.owners(words, source)? {
                let grants = self.policy.grants.entry(admin.clone()).or_default();
                if !std::mem::replace(&mut grants.is_admin, true) {
                    self.policy.admins.push(admin);
                }
            }
        }
        Ok(())
    }

    fn allow(&mut self, (source, it): (Arc<Source>, Statement)) -> Result<(), Diagnostic> {
        match it {
            Statement::Admins(_) | Statement::Role(..) => {}
            Statement::Publish(words, subjects) => {
                let subjects = subjects.iter().map(published);
                let subjects: Result<Vec<_>, _> = subjects.collect();
                let subjects = subjects.map_err(|it| it.within(&source))?;
                for owner in self.owners(&words, &source)? {
                    self.count(subjects.len(), &words[0], &source)?;
                    let grants = self.policy.grants.entry(owner).or_default();
                    grants.publishes.extend_from_slice(&subjects);
                }
            }
            Statement::Allow(allow) => {
                let owners = self.owners(&allow.owners, &source)?;
                self.warn_of_admins(&allow.owners, &source);
                let policy = &mut self.policy;
                let rule = Rule::check(source, *allow, owners, &policy.admins[0])?;
                for owner in rule.owners() {
                    let grants = policy.grants.entry(owner.clone()).or_default();
                    grants.rules.push(policy.rules.len());
                }
                policy.warnings.extend_from_slice(rule.warnings());
                policy.rules.push(Arc::new(rule));
            }
        }
        Ok(())
    }

    /// Those whom these names stand for, each once, in order.
    fn owners(&mut self, words: &[Word], source: &Arc<Source>) -> Result<Vec<Name>, Diagnostic> {
        let (mut owners, mut seen) = (Vec::new(), BTreeSet::new());
        for word in words {
            let name = check::name(word).map_err(|it| it.within(source))?;
            let members = match self.roles.get(&name) {
                Some(Some(members)) => members.clone(),
                Some(None) => {
                    let message = format!("the role `{name}` is not defined yet");
                    let help =
                        "a role can include only roles above it, and no owner of its own name";
                    let problem = Problem::new(Code::BadPolicy, word.span, message);
                    return Err(problem.help(help).within(source));
                }
                None => {
                    self.introduce(&name, word, source);
                    vec![name]
                }
            };
            self.count(members.len(), word, source)?;
            owners.extend(members.into_iter().filter(|it| seen.insert(it.clone())));
        }
        Ok(owners)
    }

    /// Any name is an owner's, so a misspelt role would silently give its members nothing.
    fn introduce(&mut self, owner: &Name, word: &Word, source: &Arc<Source>) {
        if self.policy.grants.contains_key(owner) {
            return;
        }
        self.policy.grants.entry(owner.clone()).or_default();
        let is_member = self.roles.values().any(Option::is_none);
        if !is_member
            && self.roles.len() <= MOST_SUGGESTED
            && let Some(role) = nearest(owner.as_str(), self.roles.keys().map(Name::as_str))
        {
            let message = format!("`{owner}` is no role, so it is taken for an owner");
            let problem = Problem::new(Code::Suspect, word.span, message);
            let warning = problem.help(format!("did you mean `{role}`?"));
            self.policy.warnings.push(warning.within(source));
        }
    }

    fn warn_of_admins(&mut self, words: &[Word], source: &Arc<Source>) {
        for word in words {
            let grants = self.policy.grants.get(word.text.as_str());
            if grants.is_some_and(|it| it.is_admin) {
                let message = format!("`{}` is an admin, whom no rule limits", word.text);
                let problem = Problem::new(Code::Suspect, word.span, message);
                let warning = problem.help("give her a second name for work under this rule");
                self.policy.warnings.push(warning.within(source));
            }
        }
    }

    fn count(&mut self, more: usize, word: &Word, source: &Arc<Source>) -> Result<(), Diagnostic> {
        self.grants += more;
        if self.grants <= GRANTS {
            return Ok(());
        }
        let message = format!("with its roles spelled out, a policy has {GRANTS} names at most");
        let problem = Problem::new(Code::Limit, word.span, message);
        Err(problem.help("merge rules with `or`").within(source))
    }
}

/// A subject that may be published on: none of the broker's own, or of NATS's.
fn published(source: &tree::Source) -> Result<Pattern, Problem> {
    const RESERVED: [&str; 6] = ["harken", "topics", "provisional", "*", ">", "_INBOX"];
    let refuse = |word: &Word, message: String| {
        let help = "name a source's subject, as in `orders` or `sensors.>`";
        Err(Problem::new(Code::BadPolicy, word.span, message).help(help))
    };
    let word = match source {
        tree::Source::Subject(word) => word,
        tree::Source::Topic { name, .. } | tree::Source::Table(name) => {
            return refuse(name, "only a source can be published on".into());
        }
    };
    let first = word.text.split('.').next().unwrap_or_default();
    if RESERVED.contains(&first) || first.starts_with('$') || first.starts_with("_INBOX_") {
        let message = format!("`{}` reaches subjects of the broker or NATS", word.text);
        return refuse(word, message);
    }
    check::subject(word)
}
