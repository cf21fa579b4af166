//! Checks a window's kind and keys.

use super::call::zone;
use super::{Checked, Checker, Role};
use crate::diagnostic::{Code, Problem};
use crate::ir::{Grid, Key, Reach, Var, Window, WindowKind};
use crate::syntax::tree::{self, Node};
use crate::{Duration, limits};

impl Checker<'_> {
    pub(super) fn window(&mut self, written: &tree::Window) -> Checked<Window> {
        let kind = self.kind(&written.kind)?;
        let values = written.keys.iter().map(|key| self.settled(&key.value));
        let values: Vec<_> = values.collect::<Checked<_>>()?;
        let keys = written.keys.iter().zip(values).map(|(key, value)| {
            let var = match &key.name {
                Some(name) => self.declare(Some(name), Role::Value),
                None => {
                    let shown = value.shown(&self.names).to_string();
                    self.fresh(shown)
                }
            };
            Key {
                var,
                value,
                each: key.each,
            }
        });
        let keys = keys.collect();
        let window = self.window_of(kind, keys);
        self.enter_report(&window);
        Ok(window)
    }

    pub(super) fn window_of(&mut self, kind: WindowKind, keys: Vec<Key>) -> Window {
        Window {
            kind,
            keys,
            start: self.fresh("window_start()"),
            end: self.fresh("window_end()"),
            ended: self.fresh("ended()"),
        }
    }

    pub(super) fn kind(&mut self, kind: &tree::WindowKind) -> Checked<WindowKind> {
        use tree::WindowKind as Written;
        Ok(match kind {
            Written::Tumbling(length, name) => {
                let length = self.positive(length)?;
                let zone = name
                    .as_ref()
                    .map(|node| match self.literal(node)? {
                        _ if self.is_open(node) => zone(&"UTC".into(), node.span),
                        name => zone(&name, node.span),
                    })
                    .transpose()?;
                WindowKind::Fixed(Grid {
                    length,
                    step: length,
                    zone,
                })
            }
            Written::Hopping(length, every) => {
                let (length, step) = (self.positive(length)?, self.positive(every)?);
                if (length.nanos() - 1) / step.nanos() >= limits::HOPS {
                    let message =
                        format!("a hopping window may have {} hops at most", limits::HOPS);
                    return Err(Problem::new(Code::Limit, every.span, message)
                        .help("take longer steps, or use a sliding window"));
                }
                WindowKind::Fixed(Grid {
                    length,
                    step,
                    zone: None,
                })
            }
            Written::Sliding(length) => WindowKind::Sliding(self.duration(length)?),
            Written::Session(gap) => WindowKind::Session(self.duration(gap)?),
            Written::Rows(size, every) => WindowKind::Rows {
                size: self.count(size, 1)?.into(),
                every: every
                    .as_ref()
                    .map_or(Ok(1), |every| self.count(every, 1))?
                    .into(),
            },
            Written::While(condition, length) => WindowKind::While(
                self.filter(Some(condition))?,
                length.as_ref().map(|it| self.duration(it)).transpose()?,
            ),
        })
    }

    pub(super) fn positive(&mut self, node: &Node) -> Checked<Duration> {
        match self.duration(node)? {
            Duration::ZERO => Err(Problem::new(
                Code::BadWindow,
                node.span,
                "this duration must be longer than zero",
            )
            .help("try `1s`")),
            length => Ok(length),
        }
    }

    /// Notes where the bounds and the newest event lie, as seen from the moment of a report.
    fn enter_report(&mut self, window: &Window) {
        let past = |back| Reach {
            back,
            ..Reach::default()
        };
        let exactly = |ahead: Duration| Reach {
            back: -ahead,
            ahead,
            waits: false,
        };
        let (start, end) = match &window.kind {
            // A local day may be an hour longer or shorter, and once was a day longer.
            WindowKind::Fixed(Grid {
                length,
                zone: Some(_),
                ..
            }) => (
                past(*length + Duration::WEEK),
                exactly(Duration::NANOSECOND),
            ),
            WindowKind::Fixed(grid) => (
                exactly(Duration::NANOSECOND + -grid.length),
                exactly(Duration::NANOSECOND),
            ),
            WindowKind::Sliding(length) => (past(*length), past(Duration::ZERO)),
            WindowKind::Session(gap) => (
                Reach {
                    back: Duration::FOREVER,
                    ..exactly(-*gap)
                },
                exactly(-*gap),
            ),
            WindowKind::Rows { .. } => (past(Duration::FOREVER), past(Duration::ZERO)),
            WindowKind::While(..) => (past(Duration::FOREVER), past(Duration::FOREVER)),
        };
        self.reach
            .extend([(window.start, start), (window.end, end)]);
        if matches!(window.kind, WindowKind::While(..)) {
            self.reach.insert(Var::FIRST, end);
        }
        self.place.at_deadline = window.kind.reports_at_deadlines();
        self.window = Some(window.clone());
    }
}
