//! Adds a native algorithm: exponential smoothing, which says how far each value is from the trend.
//!
//! Run it with `cargo run -p harken-mining --example smoothing`.

use harken_mining::{
    Call, Fault, Model, ModelType, Object, Output, Parameter, Registry, RestoreError, Task, Time,
    Value, state,
};

#[derive(Clone, Default)]
struct Smoothing {
    level: Option<f64>,
}

impl Model for Smoothing {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let settings = call.settings();
        let Some(value) = settings.read("value", event).as_number() else {
            return Err(Fault::Unfit(format!(
                "`{}` is not a number",
                settings.text("value")
            )));
        };
        let level = self.level.get_or_insert(value.to_f64());
        let surprise = value.to_f64() - *level;
        *level += settings.number("rate") * surprise;
        let fields = [
            ("level".into(), (*level).into()),
            ("surprise".into(), surprise.into()),
        ];
        call.emit(Object::from_iter(fields).into());
        Ok(())
    }

    fn entries(&self) -> usize {
        1
    }

    fn describe(&self) -> Value {
        self.level.into()
    }

    fn save(&self) -> Vec<u8> {
        state::encode(&self.level)
    }

    fn restore(&mut self, _version: u32, saved: &[u8]) -> Result<(), RestoreError> {
        state::decode(saved).map(|level| self.level = level)
    }
}

fn smoothing() -> ModelType {
    ModelType::new("smoothing", |_, _| Ok(Smoothing::default()))
        .parameter(Parameter::field("value"))
        .parameter(Parameter::number("rate", "from 0 to 1", |it| (0.0..=1.0).contains(&it)).or(0.5))
        .task(Task::new("follow").using(&["value", "rate"]))
}

fn follow(prices: &[i64]) -> Result<Vec<Value>, Box<dyn std::error::Error>> {
    let mut registry = Registry::new();
    registry.add(smoothing())?;
    let mut model = registry.instance("smoothing", &[("value".into(), "price".into())])?;
    let (run, mut out) = (model.run("follow", &[])?, Output::default());
    for &price in prices {
        let tick = Object::from_iter([("price".into(), price.into())]).into();
        run.enter(&mut model, &tick, Time::default(), &mut out);
    }
    Ok(out.results)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    follow(&[10, 12, 11, 30])?
        .iter()
        .for_each(|result| println!("{result}"));
    Ok(())
}

#[test]
fn the_level_moves_half_way() {
    assert_eq!(
        follow(&[10, 12]).unwrap()[1].to_string(),
        r#"{"level":11.0,"surprise":2.0}"#
    );
}
