//! Questions to other organisations.

use serde::Serialize;

use crate::error::to_json;
use crate::wire::gateway::{ASK_GATEWAY, AskGateway};
use crate::wire::reply::Done;
use crate::{Client, Result};

impl Client {
    /// Puts one of the questions that the gateway's file declares for this owner, and returns once
    /// it is stored. The answer comes on her topic `name`, with the question's `id`.
    pub async fn ask_gateway(
        &self,
        name: impl Into<String>,
        question: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        let request = AskGateway {
            name: name.into(),
            question: to_json("the question", question)?,
        };
        let Done {} = self.call(ASK_GATEWAY, &request).await?;
        Ok(())
    }
}
