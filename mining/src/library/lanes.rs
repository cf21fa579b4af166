//! Makes a model of an algorithm whose whole state belongs to one window.

use std::collections::BTreeMap;

use harken_lang::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::object;
use crate::{Call, Fault, Lane, Model, RestoreError, state};

/// The calls of [`Model`], for one lane.
pub(super) trait Miner:
    Clone + Serialize + DeserializeOwned + Send + Sync + 'static
{
    fn new(call: &Call<'_>) -> Self;

    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault>;

    fn leave(&mut self, _call: &mut Call<'_>, _event: &Value) {}

    fn report(&mut self, _call: &mut Call<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn resume(&mut self, _call: &mut Call<'_>, _outcome: &[u8]) -> Result<(), RestoreError> {
        Ok(())
    }

    fn entries(&self) -> usize;

    fn describe(&self) -> Value;
}

#[derive(Clone)]
pub(super) struct Lanes<M>(BTreeMap<Lane, M>);

impl<M> Lanes<M> {
    pub(super) fn new() -> Lanes<M> {
        Lanes(BTreeMap::new())
    }
}

impl<M: Miner> Model for Lanes<M> {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if let Some(miner) = self.0.get_mut(&call.lane()) {
            return miner.enter(call, event);
        }
        let mut miner = M::new(call);
        miner.enter(call, event)?;
        self.0.insert(call.lane(), miner);
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if let Some(miner) = self.0.get_mut(&call.lane()) {
            miner.leave(call, event);
        }
        Ok(())
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        let miner = self.0.get_mut(&call.lane());
        miner.map_or(Ok(()), |miner| miner.report(call))
    }

    fn resume(&mut self, call: &mut Call<'_>, outcome: &[u8]) -> Result<(), Fault> {
        let miner = self.0.get_mut(&call.lane());
        let done = miner.map_or(Ok(()), |miner| miner.resume(call, outcome));
        done.map_err(|_| Fault::Unfit("the outcome of a job is damaged".into()))
    }

    fn close(&mut self, lane: Lane) {
        self.0.remove(&lane);
    }

    fn entries(&self) -> usize {
        self.0.values().map(M::entries).sum()
    }

    fn describe(&self) -> Value {
        object([("runs", self.0.values().map(M::describe).collect())])
    }

    fn save(&self) -> Vec<u8> {
        state::encode(&self.0)
    }

    fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        state::decode(saved).map(|lanes| self.0 = lanes)
    }
}
