//! All the flows that a runtime can address by name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use dashmap::DashMap;
use flowact_actors::{Catalogue, journal::Source};
use parking_lot::{Mutex, RwLock};

use super::{
    Kinds,
    compile::{Bundle, Compiler},
    location::{CATALOGUE, Location, flow_files, folder_of, is_path, read_text},
};
use crate::{Code, Definition, Error, Flow, Id, Outline, Result, data::suggestion, model::Models, spec::File};

const PART: &str = "part";

/// A flow in a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FlowInfo {
    /// The name that it is addressed by.
    pub name: String,
    /// Its file, if it was read from one.
    pub path: Option<PathBuf>,
    /// Whether it is one of the flows that come with flowact.
    pub in_catalogue: bool,
    /// What it is made of, or the report of its mistakes.
    pub outline: Result<Outline>,
}

impl FlowInfo {
    /// Whether it is a building block of other flows, which says so with `category: part`.
    pub fn is_part(&self) -> bool {
        self.outline.as_ref().is_ok_and(|outline| outline.category == PART)
    }
}

/// A name is looked up among the program's own flows, then in the folders, then in the catalogue.
#[derive(Default)]
pub(crate) struct Library {
    pub kinds: Kinds,
    pub models: Models,
    #[cfg(feature = "mcp")]
    pub mcp: crate::mcp::Settings,
    pub remotes: crate::atomic::Remotes,
    /// Handed to the kernel at the start.
    pub cancellers: flowact_actors::Cancellers,
    pub rust: HashMap<String, Definition>,
    /// Put around every flow of a file, so that a test can reply in its place.
    pub wrap: Option<fn(crate::AnyFlow) -> crate::AnyFlow>,
    named: RwLock<HashMap<String, Location>>,
    folders: RwLock<Vec<Folder>>,
    loaded: DashMap<String, Loaded>,
    restored: DashMap<Id, Definition>,
    /// Each topic's subscribers. Finding them means loading every flow, so it waits for the first topic.
    topics: Mutex<Option<Topics>>,
}

type Listing = Vec<(String, PathBuf)>;
type Topics = BTreeMap<String, Vec<String>>;

#[derive(PartialEq)]
struct Folder {
    path: PathBuf,
    /// Whether it is a folder of flows. Any other is known for lying beside some flow, and serves only its messages.
    is_given: bool,
}

/// The last attempt to load a flow.
struct Loaded {
    /// The last good definition, or the mistakes if there never was one.
    definition: Result<Definition>,
    location: Location,
    files: Vec<File>,
    broken: bool,
    is_internal: bool,
}

impl Library {
    pub fn add_text(&self, name: &str, text: &str) {
        self.named.write().insert(name.to_owned(), Location::Text(format!("<{name}>"), text.into()));
    }

    /// Looks for flows in this folder too, after those that it knows.
    pub fn add_folder(&self, folder: &Path) {
        self.folders.write().push(Folder { path: folder.to_owned(), is_given: true });
    }

    /// Lets messages reach the flows in this folder too, after those that it knows.
    pub(super) fn reach_also(&self, folder: &Path) {
        let mut folders = self.folders.write();
        if !folders.iter().any(|known| known.path == folder) {
            folders.push(Folder { path: folder.to_owned(), is_given: false });
        }
    }

    /// Makes this file the flow of its name, and gives that. Messages reach the flows beside it before any others.
    pub fn add_file(&self, path: &Path) -> String {
        let beside = Folder { path: folder_of(path).to_owned(), is_given: false };
        self.folders.write().retain(|folder| *folder != beside);
        self.folders.write().insert(0, beside);
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        self.pin(&name, Location::File(path.to_owned()));
        name
    }

    fn pin(&self, name: &str, location: Location) {
        self.named.write().insert(name.to_owned(), location);
        self.loaded.remove(name);
        self.topics.lock().take();
    }

    /// Loads the flow that a name or a path stands for, and gives its name.
    pub fn load(&self, reference: &str) -> Result<String> {
        if is_path(reference) {
            let name = self.add_file(Path::new(reference));
            return self.current(&name).map(|_| name);
        }
        // A file that happens to lie beside another flow must not take the place of the one that is asked for.
        if !self.named.read().contains_key(reference)
            && let Some(given) = self.locate_given(reference)?
            && !self.locate(reference).ok().flatten().is_some_and(|reached| reached.is_same(&given))
        {
            self.pin(reference, given);
        }
        self.current(reference).map(|_| reference.to_owned())
    }

    /// The flow that a message to this name reaches. `None` may yet be a flow written in Rust.
    pub(super) fn locate(&self, name: &str) -> Result<Option<Location>> {
        self.locate_in(&self.listings(), name)
    }

    /// What the name means whichever files were loaded by their paths.
    pub(super) fn locate_given(&self, name: &str) -> Result<Option<Location>> {
        if self.rust.contains_key(name) {
            return Ok(None);
        }
        let text =
            self.named.read().get(name).filter(|location| matches!(location, Location::Text(..))).cloned().map(Ok);
        let folders = self.folders.read();
        let mut given = folders.iter().filter(|folder| folder.is_given);
        let in_folder = || given.find_map(|folder| Location::in_folder(&folder.path, name).transpose());
        text.or_else(in_folder).or_else(|| Location::in_catalogue(name).map(Ok)).transpose()
    }

    /// Whether the flow is there for other flows alone: as a part, or by lying beside one of them.
    #[cfg_attr(not(any(feature = "server", feature = "mcp")), expect(dead_code))]
    pub fn is_internal(&self, name: &str) -> bool {
        let _ = self.current(name);
        self.loaded.get(name).is_some_and(|loaded| loaded.is_internal)
    }

    /// Each folder's files. A pass over all flows reads them once.
    fn listings(&self) -> Vec<Listing> {
        self.folders.read().iter().map(|folder| flow_files(&folder.path)).collect()
    }

    fn locate_in(&self, listings: &[Listing], name: &str) -> Result<Option<Location>> {
        if self.rust.contains_key(name) {
            return Ok(None);
        }
        let named = self.named.read().get(name).cloned().map(Ok);
        let in_folder = || listings.iter().find_map(|files| Location::among(files, name).transpose());
        named.or_else(in_folder).or_else(|| Location::in_catalogue(name).map(Ok)).transpose()
    }

    /// The error for a stored run whose messages to this file's flow would now reach another of its name.
    fn hides(&self, receiver: &Path) -> Option<Error> {
        let name = receiver.file_stem()?.to_str().filter(|_| receiver.exists())?;
        let reached = self.loaded.get(name).map(|loaded| loaded.location.clone()).or_else(|| self.locate(name).ok()?);
        (!reached?.is_same(&Location::File(receiver.to_owned()))).then(|| {
            let (receiver, advice) = (receiver.display(), "Go on with this run alone, and load that file");
            let hidden = format_args!("the run sends to {receiver}, and here `{name}` is another flow");
            Error::new(Code::InvalidFlow, format_args!("{hidden}. {advice}: --load {receiver}"))
        })
    }

    pub(super) fn unknown(&self, name: &str) -> Error {
        let name = crate::data::excerpt(name, 80);
        Error::new(
            Code::NotFound,
            format_args!("unknown flow `{name}`{}", suggestion(&name, self.names().iter().map(String::as_str))),
        )
    }

    fn names(&self) -> BTreeSet<String> {
        let in_folders = self.listings().into_iter().flatten().map(|(name, _)| name);
        let own = self.rust.keys().cloned().chain(self.named.read().keys().cloned()).collect::<Vec<_>>();
        own.into_iter().chain(in_folders).chain(CATALOGUE.iter().map(|(name, _)| (*name).to_owned())).collect()
    }

    pub fn list(&self) -> Vec<FlowInfo> {
        let listings = self.listings();
        let info = |name: String| {
            let location = self.locate_in(&listings, &name).ok().flatten();
            let outline = self.current(&name).map(|definition| definition.flow().outline());
            let path = if let Some(Location::File(path)) = &location { Some(path.clone()) } else { None };
            FlowInfo { name, path, in_catalogue: matches!(location, Some(Location::Catalogue(..))), outline }
        };
        self.names().into_iter().map(info).collect()
    }

    /// Loads the flows that are not among `known` yet, adds them, and gives the mistakes of those that are broken.
    #[cfg(feature = "server")]
    pub fn load_new(&self, known: &mut BTreeSet<String>) -> Vec<(String, Error)> {
        let new = self.names().into_iter().filter(|name| known.insert(name.clone()));
        new.filter_map(|name| self.current(&name).err().map(|mistakes| (name, mistakes))).collect()
    }

    fn compile(&self, name: &str) -> Result<Loaded> {
        let location = self.locate(name)?.ok_or_else(|| self.unknown(name))?;
        let (definition, files) = Compiler::new(self).compile(location.read()?);
        let is_given = self.named.read().contains_key(name)
            || self.locate_given(name).ok().flatten().is_some_and(|given| given.is_same(&location));
        let is_internal = !is_given || definition.as_ref().is_ok_and(|it| it.flow().outline().category == PART);
        Ok(Loaded { broken: definition.is_err(), is_internal, definition, location, files })
    }

    /// Reads again the flows whose files have changed. One that is now broken keeps its last good definition, and its
    /// mistakes are returned, once.
    pub fn reload(&self) -> Vec<Error> {
        let (listings, mut mistakes) = (self.listings(), Vec::new());
        for name in self.loaded.iter().map(|loaded| loaded.key().clone()).collect::<Vec<_>>() {
            let location = self.locate_in(&listings, &name);
            let unchanged = |file: &File| {
                file.path.as_ref().is_none_or(|path| read_text(path).is_ok_and(|text| *text == *file.text))
            };
            let known = self.loaded.get(&name).map(|old| {
                (
                    location.as_ref().is_ok_and(|location| location.as_ref() == Some(&old.location))
                        && old.files.iter().all(unchanged),
                    old.broken,
                )
            });
            // A broken flow may be mended by a file that it could not find before.
            let Some((same, true) | (same @ false, _)) = known else { continue };
            match (self.compile(&name), self.loaded.get_mut(&name)) {
                (Ok(new), Some(mut old)) => {
                    mistakes.extend(new.definition.clone().err().filter(|_| !same));
                    let definition =
                        if new.broken { old.definition.clone().or(new.definition) } else { new.definition };
                    let is_internal = new.is_internal || (new.broken && old.is_internal);
                    *old = Loaded { definition, is_internal, ..new };
                }
                (Err(gone), old) if gone.code() == Code::NotFound => {
                    drop(old);
                    self.loaded.remove(&name);
                }
                (Err(unreadable), Some(mut old)) => {
                    mistakes.extend((!std::mem::replace(&mut old.broken, true)).then_some(unreadable))
                }
                (_, None) => {}
            }
        }
        self.topics.lock().take();
        mistakes
    }

    /// The flows that may have a schedule. One that only lies beside another is left out, and no other is loaded.
    pub fn scheduled(&self) -> Vec<(String, Definition)> {
        let listings = self.listings();
        let may_have_one = |name: &String| match self.locate_in(&listings, name) {
            Ok(Some(location)) => {
                let is_given = self.named.read().contains_key(name)
                    || self.locate_given(name).ok().flatten() == Some(location.clone());
                let mentions_one = || location.read().is_ok_and(|file| file.text.contains("schedule"));
                !matches!(location, Location::Catalogue(..))
                    && is_given
                    && (self.loaded.contains_key(name) || mentions_one())
            }
            _ => self.rust.contains_key(name),
        };
        let with_definition = |name: String| {
            let is_new = !self.loaded.contains_key(&name);
            let definition = self.current(&name).inspect_err(|error| {
                if is_new {
                    tracing::warn!("flow `{name}` is broken, so no schedule of it fires:\n{}", error.message());
                }
            });
            Some((name, definition.ok()?))
        };
        let has_none = |name: &String| {
            self.loaded.get(name).is_some_and(|it| it.definition.as_ref().is_ok_and(|it| it.schedules().is_empty()))
        };
        self.names()
            .into_iter()
            .filter(|name| !has_none(name) && may_have_one(name))
            .filter_map(with_definition)
            .collect()
    }

    fn find_subscribers(&self) -> Topics {
        let (listings, mut topics) = (self.listings(), Topics::new());
        let listens = |name: &String| match self.locate_in(&listings, name) {
            Ok(Some(Location::Catalogue(_, text))) => text.contains("subscribe"),
            _ => true,
        };
        for name in self.names().into_iter().filter(listens) {
            match self.current(&name) {
                Ok(definition) => BTreeSet::from_iter(definition.topics())
                    .into_iter()
                    .for_each(|topic| topics.entry(topic.clone()).or_default().push(name.clone())),
                Err(error) => {
                    tracing::warn!("flow `{name}` is broken, so its instances hear no topic:\n{}", error.message())
                }
            }
        }
        topics
    }
}

impl Catalogue for Library {
    fn current(&self, flow: &str) -> Result<Definition> {
        if let Some(definition) = self.rust.get(flow) {
            return Ok(definition.clone());
        }
        if let Some(loaded) = self.loaded.get(flow) {
            return loaded.definition.clone();
        }
        let loaded = self.compile(flow)?;
        self.loaded.entry(flow.to_owned()).or_insert(loaded).definition.clone()
    }

    fn restore(&self, flow: &str, source: &Source) -> Result<Definition> {
        if let Some(definition) = self.restored.get(&source.hash) {
            return Ok(definition.clone());
        }
        let unusable = |why: &dyn std::fmt::Display| {
            let advice = "Run it with the program that began it, or cancel it";
            Error::new(
                Code::InvalidFlow,
                format_args!("the definition of `{flow}` that a run began with cannot be built. {advice}.\n{why}"),
            )
        };
        let bundle: Bundle = serde_json::from_str(&source.text).map_err(|cause| unusable(&cause))?;
        bundle.folders.iter().for_each(|folder| self.reach_also(folder));
        let obstacle = bundle.neighbours.iter().find_map(|receiver| self.hides(receiver));
        let definition = Compiler::restore(self, flow, bundle).map_err(|mistakes| unusable(&mistakes.message()))?;
        let definition = definition.with_obstacle(obstacle);
        Ok(self.restored.entry(source.hash).or_insert(definition).clone())
    }

    fn subscribers(&self, topic: &str) -> Vec<String> {
        self.topics.lock().get_or_insert_with(|| self.find_subscribers()).get(topic).cloned().unwrap_or_default()
    }
}
