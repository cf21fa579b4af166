//! What is wrong with a type, an instance or a run.

use std::fmt;

use harken_lang::{Text, nearest};

/// Why a type, an instance or a run cannot be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError {
    pub(crate) message: String,
    pub(crate) help: Option<String>,
    /// Whether it is about a type or a task that does not exist.
    pub(crate) is_unknown_model: bool,
    parameter: Option<Text>,
}

impl SetupError {
    /// An error that says this.
    pub fn new(message: impl Into<String>) -> SetupError {
        SetupError {
            message: message.into(),
            help: None,
            is_unknown_model: false,
            parameter: None,
        }
    }

    /// Blames a parameter.
    pub fn about(mut self, parameter: &str) -> SetupError {
        self.parameter = Some(parameter.into());
        self
    }

    /// The parameter at fault, as the user spelt it.
    pub fn parameter(&self) -> Option<&str> {
        self.parameter.as_deref()
    }

    /// Says that `name` is not among `known`, and suggests the nearest or else lists them.
    pub(super) fn unknown<'a>(
        lead: &str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> SetupError {
        let known = Vec::from_iter(known);
        let help = match nearest(name, known.iter().copied()) {
            Some(near) => Some(format!("did you mean `{near}`?")),
            None => (!known.is_empty()).then(|| format!("choose from {}", known.join(", "))),
        };
        SetupError {
            help,
            ..SetupError::new(format!("{lead} `{name}`"))
        }
    }

    /// Says that what does not exist is a type or a task.
    pub(crate) fn of_model(mut self) -> SetupError {
        self.is_unknown_model = true;
        self
    }

    /// Puts what follows from it before its message.
    pub(crate) fn causing(mut self, outcome: &str) -> SetupError {
        self.message = format!("{outcome}: {}", self.message);
        self
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)?;
        self.help.iter().try_for_each(|it| write!(out, "; {it}"))
    }
}

impl std::error::Error for SetupError {}
