//! The views that the API gives of models, model types and aggregates, and their removal.

use harken_lang::{Declaration, Library, Name, Object, Topic, Value};
use harken_matcher::ModelState;
use harken_sdk::wire::model::Models;
use harken_sdk::{ModelDetail, ModelInfo, Refusal};
use serde_json::value::to_raw_value;

use super::catalog::{Catalog, bad_request, conflict, not_found};
use super::{Handle, clip, on_own_thread};

const MOST_PRIVATE: usize = 1000;
const MOST_USERS: usize = 100;
/// For the states of all keys together.
const LEARNT_BYTES: usize = 256 << 10;

impl Handle {
    /// What `owner` has declared by now.
    pub(in crate::serve) async fn library(&self, owner: &Name) -> Result<Library, Refusal> {
        let owner = owner.clone();
        self.glance(move |it| it.engine.library(&owner)).await
    }

    pub(in crate::serve) async fn models(&self, owner: Name) -> Result<Models, Refusal> {
        self.inspect(move |catalog| {
            let library = catalog.engine.library(&owner);
            let private = catalog.engine.private_models(&owner);
            let private = private.iter().take(MOST_PRIVATE).map(|name| (name, None));
            let all = library
                .declarations()
                .map(|it| (it.name(), Some(it)))
                .chain(private);
            let models = all.map(|(name, declared)| catalog.model(&owner, name, declared).0);
            Models {
                models: models
                    .map(|mut it| {
                        it.detail = None;
                        it
                    })
                    .collect(),
            }
        })
        .await
    }

    /// What it has learnt is put into words beside the matching.
    pub(in crate::serve) async fn model(
        &self,
        owner: Name,
        name: Name,
    ) -> Result<ModelInfo, Refusal> {
        let look = self.inspect(move |catalog| {
            let library = catalog.engine.library(&owner);
            let user = catalog
                .engine
                .subscription(&Topic::new(owner.clone(), name.clone()));
            let uses = user.map(|it| it.uses()).unwrap_or_default();
            let declared = library.get(name.as_str()).or(uses.models().next());
            match catalog.model(&owner, declared.map_or(&name, Declaration::name), declared) {
                (_, None) if declared.is_none() => {
                    Err(not_found(format!("model `{name}` of `{owner}`")))
                }
                found => Ok(found),
            }
        });
        let (mut info, state) = look.await??;
        let describe = move || {
            if let Some((detail, state)) = info.detail.as_mut().zip(state) {
                describe(&state, detail);
            }
            info
        };
        on_own_thread(describe).await.map_err(bad_request)
    }
}

impl Catalog {
    pub(super) fn remove_model(&mut self, owner: &Name, name: &Name) -> Result<(), Refusal> {
        if self.engine.library(owner).get(name.as_str()).is_none() {
            return Err(match self.engine.model(owner, name) {
                Some(_) => conflict(format!(
                    "`{name}` is a subscription; `harken sub rm` removes it"
                )),
                None => not_found(format!("model `{name}` of `{owner}`")),
            });
        }
        self.engine
            .remove_declaration(owner, name)
            .map_err(conflict)
    }

    /// One that is not `declared` is a subscription's own.
    fn model(
        &self,
        owner: &Name,
        name: &Name,
        declared: Option<&Declaration>,
    ) -> (ModelInfo, Option<ModelState>) {
        let (mut info, mut detail) = (ModelInfo::default(), ModelDetail::default());
        (info.kind, detail.text, detail.users) = match declared {
            Some(it) => (
                it.kind().to_string(),
                clip(it.text()),
                self.engine.users(it),
            ),
            None => {
                let user = self
                    .engine
                    .subscription(&Topic::new(owner.clone(), name.clone()));
                let query = user.map(|it| clip(it.text())).unwrap_or_default();
                (
                    "private model".into(),
                    query,
                    vec![format!("subscription {name}")],
                )
            }
        };
        let is_model = declared.is_none_or(|it| it.kind() == harken_lang::DeclarationKind::Model);
        let state = is_model.then(|| self.engine.model(owner, name)).flatten();
        if let Some(state) = &state {
            info.model_type = Some(state.kind().into());
            (info.keys, info.entries) = (state.keys() as u64, state.entries() as u64);
        }
        (info.name, info.used_by) = (name.to_string(), detail.users.len() as u64);
        detail.users.truncate(MOST_USERS);
        info.detail = Some(detail);
        (info, state)
    }
}

fn describe(state: &ModelState, detail: &mut ModelDetail) {
    detail.parameters = to_raw_value(state.parameters()).ok();
    let mut room = LEARNT_BYTES;
    for (key, learnt) in state.describe() {
        let entry = |learnt| {
            let key = Value::from_iter(key.iter().cloned());
            let entry = Object::from_iter([("key".into(), key), ("state".into(), learnt)]);
            to_raw_value(&Value::Object(entry.into()))
                .ok()
                .filter(|it| it.get().len() <= room)
        };
        if let Some(json) = entry(learnt).or_else(|| entry(Value::Null)) {
            room -= json.get().len();
            detail.learnt.push(json);
        }
    }
}
