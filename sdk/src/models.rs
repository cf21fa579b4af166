//! Models, model types and aggregates. [`Client::apply`] declares them.

use bytes::Bytes;

use crate::wire::model::{MODEL, MODELS, Models, REMOVE_MODEL};
use crate::wire::reply::Done;
use crate::wire::request::Named;
use crate::{Client, ModelInfo, Result};

impl Client {
    /// The owner's declarations by name, and then the first thousand private models.
    pub async fn models(&self) -> Result<Vec<ModelInfo>> {
        let Models { models } = self.send(MODELS, Bytes::new()).await?;
        Ok(models)
    }

    /// A declaration, or the model that the subscription of this name runs, with what it has learnt.
    pub async fn model(&self, name: impl Into<String>) -> Result<ModelInfo> {
        self.call(MODEL, &Named { name: name.into() }).await
    }

    /// Removes a declaration, and all that a model has learnt. This is refused while anything names it.
    pub async fn remove_model(&self, name: impl Into<String>) -> Result<()> {
        let Done {} = self
            .call(REMOVE_MODEL, &Named { name: name.into() })
            .await?;
        Ok(())
    }
}
