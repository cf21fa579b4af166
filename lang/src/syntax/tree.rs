//! The syntax tree: a statement as written, before names mean anything.

use crate::diagnostic::Span;
use crate::ir::{Arithmetic, Comparison, Side};
use crate::text::TextOp;
use crate::{Duration, Path, Text, Value};

pub(crate) struct Statement {
    pub name: Option<Word>,
    /// Of a subscription, its query. Of any other, the whole statement.
    pub span: Span,
    pub body: Body,
}

pub(crate) enum Body {
    Query(Query),
    /// With the path of its key.
    View(Query, Path),
    Trigger(Box<Trigger>),
    Declaration(Declared),
}

#[derive(Clone)]
pub(crate) struct Word {
    pub text: Text,
    pub span: Span,
}

pub(crate) struct Query {
    pub span: Span,
    pub first: Step,
    pub shape: Shape,
    pub select: Option<Vec<Column>>,
    pub having: Option<Node>,
    pub top: Option<Top>,
    pub throttle: Option<(Node, Vec<Node>)>,
    pub run: Option<Box<Run>>,
}

pub(crate) struct Step {
    pub span: Span,
    pub mode: crate::ir::Mode,
    pub sources: Vec<Source>,
    pub name: Option<Word>,
    pub each: Option<(Node, Word)>,
    pub condition: Option<Node>,
    pub times: Option<Times>,
}

pub(crate) struct Times {
    pub span: Span,
    pub count: Node,
    pub or_more: bool,
}

pub(crate) enum Source {
    Subject(Word),
    Topic { owner: Option<Word>, name: Word },
    Table(Word),
}

pub(crate) enum Shape {
    Single,
    Window(Box<Window>),
    Sequence(Box<Pattern>),
    Join(Box<Pattern>),
}

pub(crate) struct Window {
    pub span: Span,
    pub kind: WindowKind,
    pub keys: Vec<Key>,
}

pub(crate) enum WindowKind {
    Tumbling(Node, Option<Node>),
    Hopping(Node, Node),
    Sliding(Node),
    Session(Node),
    Rows(Node, Option<Node>),
    While(Node, Option<Node>),
}

pub(crate) struct Key {
    pub each: bool,
    pub value: Node,
    pub name: Option<Word>,
}

/// What follows the first step of a sequence or a join.
pub(crate) struct Pattern {
    pub steps: Vec<Step>,
    pub within: Node,
    pub keys: Vec<Node>,
    pub once: bool,
}

pub(crate) enum Column {
    Star(Span),
    Value(Node, Option<Word>),
}

pub(crate) struct Top {
    pub span: Span,
    pub by: Node,
    pub descending: bool,
    pub limit: Node,
}

pub(crate) struct Node {
    pub span: Span,
    pub kind: Kind,
}

pub(crate) enum Kind {
    Literal(Value),
    Duration(Duration),
    Parameter(Text),
    Path(Path),
    /// A path after a call, a parameter or a subquery.
    Access(Box<Node>, Path),
    /// `base[key, …]`, where the key is not one whole number.
    Entry(Box<Node>, Vec<Node>),
    List(Vec<Node>),
    /// One with no name is `*`.
    Object(Vec<(Option<Text>, Node)>),
    Table(Word),
    Negate(Box<Node>),
    /// A run of operators of one precedence, kept flat so that a long one is not deep.
    Chain(Box<Node>, Vec<(Arithmetic, Node)>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
    Test(Box<Test>),
    Call(Box<Call>),
    Quantified(Box<Quantified>),
    Subquery(Box<Subquery>),
}

pub(crate) struct Test {
    pub operand: Node,
    pub negated: bool,
    pub kind: TestKind,
}

pub(crate) enum TestKind {
    Compare(Comparison, Node),
    Between(Node, Node),
    IsNull,
    InList(Vec<Node>),
    /// A path, a parameter, a table or `cidr(…)`.
    In(Node),
    Text(TextOp, Node),
    Near(Node, Node, Node),
}

pub(crate) struct Call {
    pub name: Word,
    pub distinct: bool,
    pub arguments: Vec<Node>,
    pub filter: Option<Node>,
}

pub(crate) struct Quantified {
    pub all: bool,
    pub name: Word,
    pub list: Node,
    pub condition: Node,
}

pub(crate) struct Subquery {
    pub sources: Vec<Source>,
    pub name: Option<Word>,
    pub range: Range,
    pub range_span: Span,
    pub condition: Option<Node>,
    pub question: Question,
}

pub(crate) enum Range {
    Around(Side, Option<Node>, Word),
    During(Node, Node),
}

pub(crate) enum Question {
    Exists,
    Forall(Node),
    Select(Node),
}

/// `name = value`.
pub(crate) type Setting = (Word, Node);

pub(crate) struct Run {
    pub span: Span,
    pub model: Word,
    pub task: Word,
    pub keys: Vec<Key>,
    pub using: Vec<Setting>,
}

pub(crate) struct Trigger {
    pub cue: Cue,
    /// `subscribe for`, and not `query over`.
    pub subscribes: bool,
    pub length: Node,
    pub query: Query,
}

pub(crate) enum Cue {
    Each(Box<Step>),
    Every(Node),
}

pub(crate) enum Declared {
    /// With its arguments.
    Aggregate(Vec<Word>, Vec<Member>),
    /// With its parameters and their defaults.
    ModelType(Vec<(Word, Option<Node>)>, Vec<Member>),
    Model(Word, Vec<Setting>),
}

/// What stands between the braces of an aggregate, a task or a model type.
pub(crate) enum Member {
    State(Vec<(Word, Option<Node>)>),
    Tables(Vec<Word>),
    /// With its keyword.
    Block(Phase, Span, Vec<Action>),
    Task(Word, Vec<Member>),
    /// Its name, and the type and the task that it stands for.
    Borrowed(Word, Word, Word),
    Flow(Word, Flow, Vec<Setting>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Initialize,
    Iterate,
    Expire,
    Terminate,
}

pub(crate) enum Flow {
    Named(Word),
    And(Vec<Flow>),
    Then(Vec<Flow>),
}

pub(crate) enum Action {
    Let(Word, Node),
    /// The name, the parts of a key if it is a table's, the operator of `+=`, and the value.
    Assign(Word, Vec<Node>, Option<Arithmetic>, Node),
    If(Vec<(Option<Node>, Vec<Action>)>),
    For(Vec<Binder>, Node, Vec<Action>),
    Return(Span, Option<Node>),
    Emit(Span, Node),
    Skip(Span, Node),
}

pub(crate) enum Binder {
    Whole(Word),
    Parts(Span, Vec<Word>),
}
