//! Turns a model's name into the model.

use std::collections::HashMap;
use std::fmt;
use std::io::Write;
use std::sync::{Arc, Once};

use dashmap::DashMap;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::fallback::Fallback;
use super::preset_params::with_params;
use super::remote::{self, Provider, RemoteModel};
use super::{Completion, EXAMPLE, Listener, Model, ModelError, ModelsConfig, Request};

const LOCAL: &str = "local";
const DEMONSTRATION: &str = "local/HuggingFaceTB/SmolLM2-360M-Instruct";
/// So small a model often never comes to an end, and it writes on the CPU.
const DEMONSTRATION_TOKENS: u32 = 256;
const EMBEDDER: &str = "local/sentence-transformers/all-MiniLM-L6-v2";
const HOW_TO_CHOOSE: &str = "with --model PROVIDER/NAME, FLOWACT_MODEL, or `model` in flowact.toml";
/// Names can come from templates. Those beyond this many are resolved afresh each time.
const MOST_CACHED: usize = 4096;

/// The models that flows can name. Clones share connections, rate limits and loaded weights.
///
/// A name is an alias, one given to [`with_model`](Self::with_model), or `PROVIDER/NAME`.
#[derive(Clone, Default)]
pub struct Models {
    default: Option<Arc<str>>,
    own: Arc<HashMap<String, Arc<dyn Model>>>,
    resolved: Arc<DashMap<String, Arc<dyn Model>>>,
    shared: Arc<Shared>,
    pub(crate) understudy: Option<Arc<dyn Understudy>>,
}

/// Answers in place of every model in a test.
pub(crate) trait Understudy: Send + Sync {
    /// The model for this request of the flow at `path`. `real` gives the one that was meant.
    fn model(&self, path: &str, request: &Request, real: &dyn Fn() -> Resolved) -> Resolved;
}

pub(crate) type Resolved = Result<Arc<dyn Model>, ModelError>;

#[derive(Default)]
struct Shared {
    config: ModelsConfig,
    providers: DashMap<String, Arc<Provider>>,
    #[cfg(feature = "local")]
    local: DashMap<String, Arc<dyn Model>>,
}

/// Where a name leads, once aliases are followed.
enum Target<'a> {
    Own(&'a Arc<dyn Model>),
    Local(&'a str),
    Remote { provider: &'a str, model: &'a str },
}

impl Models {
    /// The built-in providers and those of `config`. Keys are read when a provider is first used. Fails if `config` has
    /// a mistake.
    pub fn new(config: ModelsConfig) -> Result<Self, ModelError> {
        for (name, provider) in &config.providers {
            if name == LOCAL || name.is_empty() || name.contains('/') {
                return Err(ModelError::setup(format!(
                    "a provider cannot be named `{name}`: choose a name without `/`, other than `{LOCAL}`"
                )));
            }
            remote::check(name, provider)?;
        }
        let models = Self { shared: Arc::new(Shared { config, ..Shared::default() }), ..Self::default() };
        let aliases = &models.shared.config.aliases;
        if let Some(alias) = aliases.keys().find(|alias| models.names_of(alias).nth(aliases.len() + 1).is_some()) {
            return Err(ModelError::setup(format!("the alias `{alias}` goes round in a circle: point it at a model")));
        }
        Ok(models)
    }

    /// Sets the model of every flow that names none.
    #[must_use]
    pub fn with_default(mut self, name: impl Into<String>) -> Self {
        self.default = Some(name.into().into());
        self
    }

    /// Adds a model of your own. It takes the place of any alias or provider's model of that name.
    #[must_use]
    pub fn with_model(mut self, name: impl Into<String>, model: impl Model) -> Self {
        Arc::make_mut(&mut self.own).insert(name.into(), Arc::new(model));
        self.resolved = Arc::default();
        self
    }

    /// The name of the model that serves flows that name none.
    pub fn default_name(&self) -> &str {
        self.default.as_deref().unwrap_or(DEMONSTRATION)
    }

    /// The model of that name with its fallbacks, or the default one for `None`. Fails for an unknown provider, or one
    /// that cannot be set up.
    pub fn resolve(&self, name: Option<&str>) -> Result<Arc<dyn Model>, ModelError> {
        let Some(name) = name.or(self.default.as_deref()) else { return self.demonstration() };
        if let Some(model) = self.resolved.get(name) {
            return Ok(model.clone());
        }
        let first = self.build(name)?;
        let others = self.fallbacks_of(name).iter().map(|other| Ok((other.clone(), self.build(other)?)));
        let others = others.collect::<Result<Vec<_>, ModelError>>()?;
        let model = if others.is_empty() { first } else { Arc::new(Fallback { first, others }) };
        if self.resolved.len() < MOST_CACHED {
            self.resolved.insert(name.to_owned(), model.clone());
        }
        Ok(model)
    }

    /// The model of that name, or for `None` the usual one for embeddings, which runs in the process. Fails for an
    /// unknown provider, or one that cannot be set up.
    pub fn resolve_embedder(&self, name: Option<&str>) -> Result<Arc<dyn Model>, ModelError> {
        self.resolve(name.or(Some(EMBEDDER)))
    }

    /// The name of the model that [`resolve_embedder`](Self::resolve_embedder) gives, with aliases followed.
    pub(crate) fn embedder_name<'a>(&'a self, name: Option<&'a str>) -> &'a str {
        self.names_of(name.unwrap_or(EMBEDDER)).last().unwrap_or(EMBEDDER)
    }

    /// Whether the name and its fallbacks are well formed and their providers known. Needs no key and no server.
    pub fn check(&self, name: &str) -> Result<(), ModelError> {
        self.target(name)?;
        self.fallbacks_of(name).iter().try_for_each(|other| self.target(other).map(drop))
    }

    /// What a name, or for `None` the default one, stands for once its aliases are followed.
    pub(crate) fn full_name<'a>(&'a self, name: Option<&'a str>) -> &'a str {
        self.names_of(name.unwrap_or(self.default_name())).last().unwrap_or_default()
    }

    /// Differs for two names unless they reach one model with the same params.
    pub(crate) fn identity(&self, name: Option<&str>) -> String {
        let (model, params) = (self.full_name(name), self.params_of(name.unwrap_or(self.default_name())));
        if params.is_empty() { model.into() } else { format!("{model} {}", Value::from(params)) }
    }

    /// For each provider in use: its name, how many outages it has had, and whether one lasts.
    #[cfg(feature = "server")]
    pub(crate) fn outages(&self) -> Vec<(String, (u64, bool))> {
        self.shared.providers.iter().map(|provider| (provider.key().clone(), provider.outage.tally())).collect()
    }

    /// `name`, then each name that its alias leads to.
    fn names_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(name), |name| {
            self.shared.config.aliases.get(*name).filter(|_| !self.own.contains_key(*name)).map(String::as_str)
        })
    }

    fn fallbacks_of(&self, name: &str) -> &[String] {
        self.names_of(name).find_map(|name| self.shared.config.fallbacks.get(name)).map_or(&[], Vec::as_slice)
    }

    fn target<'a>(&'a self, name: &'a str) -> Result<Target<'a>, ModelError> {
        let name = self.names_of(name).last().unwrap_or(name);
        if let Some(model) = self.own.get(name) {
            return Ok(Target::Own(model));
        }
        match name.split_once('/').filter(|(_, model)| !model.trim().is_empty()) {
            Some((LOCAL, source)) => Ok(Target::Local(source)),
            Some((provider, model)) if self.providers().any(|known| known == provider) => {
                Ok(Target::Remote { provider, model })
            }
            Some((provider, _)) => Err(ModelError::setup(format!(
                "the model `{name}` has an unknown provider: use one of {}, or add [providers.{provider}] to flowact.toml",
                self.providers().collect::<Vec<_>>().join(", ")
            ))),
            None => {
                let short = self.shared.config.aliases.keys().chain(self.own.keys());
                let mut short: Vec<_> = short.map(|known| format!(", or `{known}`")).collect();
                short.sort();
                Err(ModelError::setup(format!(
                    "`{name}` is not a model's name: write PROVIDER/NAME, such as `{EXAMPLE}`{}",
                    short.concat()
                )))
            }
        }
    }

    fn providers(&self) -> impl Iterator<Item = &str> {
        let added = self.shared.config.providers.keys().map(String::as_str);
        let added = added.filter(|name| remote::built_in().all(|known| known != *name));
        remote::built_in().chain([LOCAL]).map(|name| -> &str { name }).chain(added)
    }

    /// Those of its provider, then those of its aliases, of which the nearest wins.
    fn params_of(&self, name: &str) -> Map<String, Value> {
        let (config, names) = (&self.shared.config, Vec::from_iter(self.names_of(name)));
        let provider = names.last().and_then(|model| config.providers.get(model.split_once('/')?.0));
        let of_aliases = names.iter().rev().filter_map(|alias| config.alias_params.get(*alias));
        provider.map(|provider| &provider.params).into_iter().chain(of_aliases).flat_map(Map::clone).collect()
    }

    fn build(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let model = match self.target(name)? {
            Target::Own(model) => model.clone(),
            Target::Local(source) => self.local(source)?,
            Target::Remote { provider, model } => {
                let open = || Provider::new(provider, self.shared.config.providers.get(provider)).map(Arc::new);
                let provider = self.shared.providers.entry(provider.to_owned()).or_try_insert_with(open)?.clone();
                Arc::new(RemoteModel::new(provider, model)?)
            }
        };
        Ok(with_params(model, self.params_of(name)))
    }

    /// One for each source, whatever names and fallbacks lead to it, so that its weights are loaded once.
    #[cfg(feature = "local")]
    fn local(&self, source: &str) -> Result<Arc<dyn Model>, ModelError> {
        let entry = self.shared.local.entry(source.to_owned());
        Ok(entry.or_insert_with(|| Arc::new(super::local::LocalModel::new(source))).clone())
    }

    #[cfg(not(feature = "local"))]
    fn local(&self, source: &str) -> Result<Arc<dyn Model>, ModelError> {
        Err(ModelError::setup(format!(
            "this build of flowact cannot run `{LOCAL}/{source}`: turn on the cargo feature `local`, \
             or choose another model {HOW_TO_CHOOSE} (in Rust, with Models::with_default)"
        )))
    }

    fn demonstration(&self) -> Result<Arc<dyn Model>, ModelError> {
        match self.resolve(Some(DEMONSTRATION)) {
            Ok(model) => {
                let cap = Map::from_iter([("max_tokens".into(), DEMONSTRATION_TOKENS.into())]);
                Ok(Arc::new(Demonstration(with_params(model, cap))))
            }
            Err(error) => Err(ModelError::setup(format!("no model is chosen, and {error}"))),
        }
    }
}

impl fmt::Debug for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Models").field("default", &self.default_name()).finish_non_exhaustive()
    }
}

/// The model that nobody chose, which says so once.
struct Demonstration(Arc<dyn Model>);

impl Model for Demonstration {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Completion, ModelError>> {
        static NOTICE: Once = Once::new();
        NOTICE.call_once(|| {
            // A closed standard error is no reason to fail the request.
            let _ = writeln!(
                std::io::stderr(),
                "Using {DEMONSTRATION}, a small demonstration model. Choose a stronger one {HOW_TO_CHOOSE}."
            );
        });
        self.0.complete(request, listener)
    }
}
