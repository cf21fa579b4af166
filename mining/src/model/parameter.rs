//! Parameters: how a type declares them, and their checked values.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use harken_lang::{Object, Path, Text, Value};

use super::SetupError;

/// `name = value`, as the user wrote it.
pub type Argument = (Text, Value);

type Test = Arc<dyn Fn(&Value) -> bool + Send + Sync>;

#[derive(Clone)]
enum Sort {
    Field,
    Fields,
    Choice(Vec<Text>),
    Tested(Text, Test),
}

/// A parameter of a type. It is required unless it has a default.
#[derive(Clone)]
pub struct Parameter {
    name: Text,
    sort: Sort,
    default: Option<Value>,
    fixed: bool,
}

impl Parameter {
    fn new(name: &str, sort: Sort) -> Parameter {
        Parameter {
            name: name.into(),
            sort,
            default: None,
            fixed: false,
        }
    }

    /// Any value for which `test` holds. `expected` completes "must be …".
    pub fn tested(
        name: &str,
        expected: &str,
        test: impl Fn(&Value) -> bool + Send + Sync + 'static,
    ) -> Parameter {
        Parameter::new(name, Sort::Tested(expected.into(), Arc::new(test)))
    }

    /// Any value at all.
    pub fn any(name: &str) -> Parameter {
        Parameter::tested(name, "a value", |_| true)
    }

    /// The name of a field, as a text.
    pub fn field(name: &str) -> Parameter {
        Parameter::new(name, Sort::Field)
    }

    /// A list of names of fields, or one name.
    pub fn fields(name: &str) -> Parameter {
        Parameter::new(name, Sort::Fields)
    }

    /// One of a few texts.
    pub fn choice(name: &str, choices: &[&str]) -> Parameter {
        Parameter::new(name, Sort::Choice(choices.iter().map(Text::new).collect()))
    }

    /// A number for which `test` holds. `expected` completes "must be a number …".
    pub fn number(name: &str, expected: &str, test: fn(f64) -> bool) -> Parameter {
        Parameter::tested(name, &format!("a number {expected}"), move |value| {
            value.as_number().is_some_and(|it| test(it.to_f64()))
        })
    }

    /// A whole number in a range.
    pub fn whole(name: &str, range: RangeInclusive<u32>) -> Parameter {
        let (least, most) = (i64::from(*range.start()), i64::from(*range.end()));
        let expected = format!("a whole number from {least} to {most}");
        Parameter::tested(name, &expected, move |value| {
            value
                .as_i64()
                .is_some_and(|it| (least..=most).contains(&it))
        })
    }

    /// Gives it a default. Null makes it optional.
    pub fn or(mut self, default: impl Into<Value>) -> Parameter {
        self.default = Some(default.into());
        self
    }

    /// Says that it shapes the instance, so that `using` cannot change it for one task.
    pub fn fixed(mut self) -> Parameter {
        self.fixed = true;
        self
    }

    /// Its name.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its default, if it has one.
    pub(crate) fn default(&self) -> Option<&Value> {
        self.default.as_ref()
    }

    /// Whether it is [fixed](Parameter::fixed).
    pub(crate) fn is_fixed(&self) -> bool {
        self.fixed
    }

    fn check(&self, value: &Value) -> Result<Setting, SetupError> {
        let name = &self.name;
        let wrong = |expected: &str| {
            let found = value.to_string();
            SetupError::new(format!("`{name}` must be {expected}, not {found:.60}")).about(name)
        };
        let path = |value: &Value| value.as_str()?.parse::<Path>().ok();
        let paths = match &self.sort {
            _ if value.is_null() && self.default == Some(Value::Null) => Vec::new(),
            Sort::Field => vec![path(value).ok_or_else(|| wrong("a field's name in quotes"))?],
            Sort::Fields => (value.elements().iter().map(path))
                .collect::<Option<Vec<_>>>()
                .filter(|paths| !paths.is_empty())
                .ok_or_else(|| wrong("a list of field names in quotes"))?,
            Sort::Choice(choices) => {
                let text = value.as_str().ok_or_else(|| wrong("a text"))?;
                if !choices.iter().any(|choice| choice == text) {
                    let (lead, known) = (format!("`{name}` cannot be"), choices.iter());
                    let error = SetupError::unknown(&lead, text, known.map(Text::as_str));
                    return Err(error.about(name));
                }
                Vec::new()
            }
            Sort::Tested(expected, test) if !test(value) => return Err(wrong(expected)),
            Sort::Tested(..) => Vec::new(),
        };
        Ok(Setting {
            name: name.clone(),
            value: value.clone(),
            spellings: paths.iter().map(spell).collect(),
            paths,
        })
    }
}

/// A path as verticalization names it: keys joined by dots, with no quoting.
pub(crate) fn spell(path: &Path) -> String {
    let mut name = String::new();
    for segment in path.segments() {
        let dot = if name.is_empty() { "" } else { "." };
        let _ = match segment {
            harken_lang::Segment::Key(key) => write!(name, "{dot}{key}"),
            harken_lang::Segment::Index(at) => write!(name, "[{at}]"),
        };
    }
    name
}

#[derive(Clone, Debug)]
struct Setting {
    name: Text,
    value: Value,
    paths: Vec<Path>,
    spellings: Vec<String>,
}

/// The checked values of a type's parameters, defaults included.
///
/// A name that has no value reads as null, zero or nothing.
#[derive(Clone, Debug)]
pub struct Settings {
    values: Vec<Setting>,
    pub(crate) time_field: Option<String>,
}

impl Settings {
    pub(super) fn defaults(parameters: &[Parameter]) -> Result<Settings, SetupError> {
        let defaults = parameters
            .iter()
            .filter_map(|it| Some(it.check(it.default()?)));
        Ok(Settings {
            values: defaults.collect::<Result<_, _>>()?,
            time_field: Some("time".into()),
        })
    }

    /// Checks `arguments` against the parameters of the type `owner`, and lets them override.
    pub(super) fn apply(
        &mut self,
        owner: &str,
        parameters: &[Parameter],
        arguments: &[Argument],
    ) -> Result<(), SetupError> {
        for (at, (name, value)) in arguments.iter().enumerate() {
            let Some(parameter) = parameters.iter().find(|it| it.name == *name) else {
                let known = parameters.iter().map(Parameter::name);
                let lead = format!("`{owner}` has no parameter");
                return Err(SetupError::unknown(&lead, name, known).about(name));
            };
            if arguments[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(SetupError::new(format!("`{name}` is given twice")).about(name));
            }
            let setting = parameter.check(value)?;
            match self.values.iter_mut().find(|it| it.name == *name) {
                Some(old) => *old = setting,
                None => self.values.push(setting),
            }
        }
        Ok(())
    }

    #[inline]
    fn find(&self, name: &str) -> Option<&Setting> {
        self.values.iter().find(|it| it.name == name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The value as it was given.
    pub fn value(&self, name: &str) -> &Value {
        self.find(name).map_or(&Value::Null, |it| &it.value)
    }

    /// The value of a [`Parameter::number`].
    pub fn number(&self, name: &str) -> f64 {
        self.value(name).as_number().map_or(0.0, |it| it.to_f64())
    }

    /// The value of a [`Parameter::whole`].
    pub fn whole(&self, name: &str) -> usize {
        self.number(name) as usize
    }

    /// The value of a [`Parameter::choice`], or of any other text.
    pub fn text(&self, name: &str) -> &str {
        self.value(name).as_str().unwrap_or_default()
    }

    /// The paths of a [`Parameter::fields`] or a [`Parameter::field`].
    pub fn paths(&self, name: &str) -> &[Path] {
        self.find(name).map_or(&[], |it| &it.paths)
    }

    pub(crate) fn spelt_paths(&self, name: &str) -> (&[Path], &[String]) {
        self.find(name)
            .map_or((&[], &[]), |it| (&it.paths, &it.spellings))
    }

    /// What `event` holds in the field that a [`Parameter::field`] names.
    pub fn read(&self, name: &str, event: &Value) -> Value {
        match (self.paths(name).first(), event) {
            (Some(path), Value::Object(object)) => path.read_fields(|key| object.get(key)),
            _ => Value::Null,
        }
    }

    /// The field that holds the event's time, with its keys joined by dots.
    pub fn time_field(&self) -> Option<&str> {
        self.time_field.as_deref()
    }

    /// Every name and value, as an object.
    pub fn to_value(&self) -> Value {
        let entries = self
            .values
            .iter()
            .map(|it| (it.name.clone(), it.value.clone()));
        entries.collect::<Object>().into()
    }
}
