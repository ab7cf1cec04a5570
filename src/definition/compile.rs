//! Builds a definition from a flow file and the files that it uses.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    path::PathBuf,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Library,
    common::Common,
    location::{Location, folder_of, is_in_catalogue, is_path},
    merge::Merger,
    survey::Survey,
};
use crate::{
    AnyFlow, Code, Definition, Error, Result, Schedule, Spec,
    data::alternatives,
    spec::{Content, Element, File, Reading, Resolver, Shape},
};

const MAX_FLOWS: usize = 10_000;
const MAX_DEPTH: usize = 64;

/// All that is needed to build a definition again once its files have changed. It is stored, as JSON.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bundle {
    /// The root file's text first.
    texts: Vec<Arc<str>>,
    /// For each `use` of a file: the text that it is written in, what it says, and the text that it stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    uses: Vec<(usize, String, usize)>,
    /// The folders in which flows that it sends to were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<PathBuf>,
    /// The files of those among them that were found only by lying beside another.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub neighbours: BTreeSet<PathBuf>,
}

pub(super) struct Compiler<'a> {
    library: &'a Library,
    /// Whether the bundle was stored, and is all that may be read.
    restoring: bool,
    bundle: RefCell<Bundle>,
    /// Each file's tree, unless it is not even YAML.
    trees: RefCell<Vec<Option<Element>>>,
    flows: Cell<usize>,
    depth: Cell<usize>,
    /// The used files that are being read, each with the depth of its root.
    entered: RefCell<Vec<(usize, usize)>>,
    survey: Option<&'a Survey<'a>>,
}

/// A compiled flow, or why there is none, with the files that this depends on.
pub(super) type Compiled = (Result<Definition>, Vec<File>);

impl<'a> Compiler<'a> {
    pub fn new(library: &'a Library) -> Self {
        let (bundle, trees, flows, depth, entered) = Default::default();
        Self { library, restoring: false, bundle, trees, flows, depth, entered, survey: None }
    }

    pub fn surveyed(self, survey: &'a Survey<'a>) -> Self {
        Self { survey: Some(survey), ..self }
    }

    pub fn compile(self, root: File) -> Compiled {
        self.compile_files(vec![root])
    }

    pub fn restore(library: &'a Library, name: &str, bundle: Bundle) -> Result<Definition> {
        let file = |text: &Arc<str>| File { name: format!("<stored>/{name}"), text: text.clone(), path: None };
        let files = bundle.texts.iter().map(file).collect();
        Self { restoring: true, bundle: bundle.into(), ..Self::new(library) }.compile_files(files).0
    }

    fn compile_files(&self, files: Vec<File>) -> Compiled {
        let mut reading = Reading::new(self);
        self.trees.replace(files.into_iter().map(|file| reading.add_file(file)).collect());
        let (root, anything) =
            (self.trees.borrow().first().cloned().flatten(), reading.names.new_set(None::<[&str; 0]>));
        let definition = root.and_then(|root| reading.read_map(&root, anything, read_root));
        let definition = reading.check().and_then(|()| {
            let mut bundle = self.bundle.take();
            bundle.texts = reading.files.iter().map(|file| file.text.clone()).collect();
            let source = serde_json::to_string(&bundle).map_err(|cause| Error::new(Code::InvalidFlow, cause))?;
            Ok(definition.ok_or_else(|| Error::new(Code::InvalidFlow, "the definition is empty"))?.with_source(source))
        });
        (definition, reading.files)
    }

    /// Lays the flow's keys over those of the file that it uses, until it names a kind or a flow written in Rust.
    fn follow_uses(&self, spec: &mut Spec) -> Option<Option<AnyFlow>> {
        while let Some(reference) = spec.value::<String>("use") {
            if spec.has("kind") {
                spec.mistake("kind", "a flow has `kind` or `use`, not both");
                return None;
            }
            let from = spec.entry("use")?.value.place.file;
            let tree = match self.find(spec.reading, from, &reference) {
                Ok(Used::Rust(flow)) => return Some(Some(flow)),
                Ok(Used::File(file)) => {
                    self.entered.borrow_mut().push((file, self.depth.get()));
                    self.trees.borrow().get(file).cloned().flatten()?
                }
                Err(why) => {
                    spec.mistake("use", why);
                    return None;
                }
            };
            let Content::Map(mut base) = tree.content else {
                spec.mistake_at(tree.place, "a flow file holds keys and values, such as `kind: chat`");
                return None;
            };
            // A flow that is built on a part is no part itself, unless it takes that part's place.
            let replaces = self.depth.get() == 1 && has_name(&spec.reading.files[from], &reference);
            base.retain(|entry| replaces || *entry.key != *"category");
            // A flow that builds on another would otherwise do that one's work a second time.
            base.retain(|entry| *entry.key != *"schedule");
            // These concern a flow only as the root of its own instances.
            if self.depth.get() > 1 {
                base.retain(|entry| !["subscribe", "when_busy", "$schema"].contains(&&*entry.key));
            }
            spec.entries.retain(|entry| *entry.key != *"use");
            let mut merger = Merger { kinds: &self.library.kinds, mistakes: &mut spec.reading.mistakes };
            merger.merge(&mut base, std::mem::take(&mut spec.entries));
            spec.entries = base;
        }
        (!spec.has("use")).then_some(None)
    }

    fn find(&self, reading: &mut Reading<'_>, from: usize, reference: &str) -> Result<Used, String> {
        let known = self
            .bundle
            .borrow()
            .uses
            .iter()
            .find(|(file, said, _)| (*file, &**said) == (from, reference))
            .map(|link| link.2);
        if let Some(file) = known {
            return Ok(Used::File(file));
        }
        let location = if self.restoring { None } else { self.locate(&reading.files[from], reference)? };
        let Some(location) = location else {
            let rust = self.library.rust.get(reference).map(|definition| Used::Rust(definition.flow().clone()));
            return rust.ok_or_else(|| self.library.unknown(reference).message().to_owned());
        };
        if let (Some(survey), Location::File(path)) = (self.survey, &location) {
            survey.admit(path)?;
        }
        let file = location.read().map_err(|cause| cause.message().to_owned())?;
        let canonical = |file: &File| {
            file.path.as_ref().and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| file.name.clone().into())
        };
        let is_same = |known: &File| known.text == file.text && canonical(known) == canonical(&file);
        let to = reading.files.iter().position(is_same).unwrap_or_else(|| {
            self.trees.borrow_mut().push(reading.add_file(file));
            reading.files.len() - 1
        });
        if let Some(way_back) = self.way(to, from) {
            let files = [from].into_iter().chain(way_back).map(|file| reading.files[file].name.as_str());
            return Err(format!("these files use each other: {}", files.collect::<Vec<_>>().join(" -> ")));
        }
        self.bundle.borrow_mut().uses.push((from, reference.to_owned(), to));
        Ok(Used::File(to))
    }

    /// A name is first looked for beside the file that it is written in. `None` may yet be a flow written in Rust.
    fn locate(&self, from: &File, reference: &str) -> Result<Option<Location>, String> {
        let folder = from.path.as_deref().map(folder_of);
        if is_path(reference) {
            let path = folder.unwrap_or(".".as_ref()).join(reference.trim_start_matches("./"));
            let name = path.file_name().and_then(|name| name.to_str()).filter(|_| !path.exists());
            let without_extension = name.and_then(|name| Location::in_folder(folder_of(&path), name).ok().flatten());
            return Ok(Some(without_extension.unwrap_or(Location::File(path))));
        }
        // A file that uses its own name builds on the catalogue's flow of that name.
        let is_own_name = has_name(from, reference);
        let beside = match (Location::in_catalogue(reference).filter(|_| is_own_name || is_in_catalogue(from)), folder)
        {
            (None, Some(folder)) => Location::in_folder(folder, reference),
            (in_catalogue, _) => Ok(in_catalogue),
        };
        let found =
            beside.and_then(|beside| if beside.is_some() { Ok(beside) } else { self.library.locate_given(reference) });
        found.map_err(|cause| cause.message().to_owned())
    }

    /// A chain of `use` from one file to another, both included.
    fn way(&self, from: usize, to: usize) -> Option<Vec<usize>> {
        let (bundle, mut ways, mut seen) = (self.bundle.borrow(), vec![vec![from]], vec![from]);
        while let Some(way) = ways.pop() {
            if way.last() == Some(&to) {
                return Some(way);
            }
            for (.., next) in bundle.uses.iter().filter(|(file, ..)| way.last() == Some(file)) {
                if !seen.contains(next) {
                    seen.push(*next);
                    ways.push(way.iter().chain([next]).copied().collect());
                }
            }
        }
        None
    }

    fn read_flow(&self, spec: &mut Spec) -> Option<Common> {
        if let Some(rust) = self.follow_uses(spec)? {
            return Common::read(spec, None, |_| Some(rust));
        }
        let kinds = &self.library.kinds;
        if !spec.has("kind") {
            let near =
                spec.entries.iter().find(|entry| !crate::data::suggestion(&entry.key, ["kind", "use"]).is_empty());
            let hint = near.map(|entry| format!("; `{}` is not one of them", entry.key)).unwrap_or_default();
            spec.mistake("kind", format!("a flow needs `kind`, or `use`{hint}"));
        }
        let kind: String = spec.value("kind")?;
        let Some(read) = kinds.get(&kind) else {
            spec.mistake("kind", format!("unknown kind `{kind}`{}", alternatives(&kind, "kinds", kinds.names())));
            return None;
        };
        self.survey.inspect(|survey| survey.see(&kind, spec));
        Common::read(spec, Some(kind), read)
    }
}

fn has_name(file: &File, name: &str) -> bool {
    file.path.as_ref().is_some_and(|path| path.file_stem().is_some_and(|stem| stem == name))
}

enum Used {
    File(usize),
    Rust(AnyFlow),
}

impl Resolver for Compiler<'_> {
    fn flow(&self, spec: &mut Spec) -> Option<AnyFlow> {
        self.flows.update(|flows| flows + 1);
        if self.flows.get() > MAX_FLOWS || self.depth.get() >= MAX_DEPTH {
            if self.flows.get() <= MAX_FLOWS + 1 {
                spec.mistake(
                    "kind",
                    format!("a definition has at most {MAX_FLOWS} flows, nested at most {MAX_DEPTH} deep"),
                );
            }
            return None;
        }
        self.depth.update(|depth| depth + 1);
        let mut flow = self.read_flow(spec);
        if let Some(flow) = &mut flow {
            // A path in a used file starts at that file's root, wherever the file is used.
            let levels_within = |file| {
                self.entered.borrow().iter().rfind(|(it, _)| *it == file).map(|(_, root)| self.depth.get() - root)
            };
            flow.was = super::was::read(spec, levels_within);
        }
        self.entered.borrow_mut().retain(|(_, root)| *root < self.depth.get());
        self.depth.update(|depth| depth - 1);
        flow.map(AnyFlow::new).map(self.library.wrap.unwrap_or(std::convert::identity))
    }

    fn check_receiver(&self, name: &str, from: &File) -> Result<(), String> {
        match self.locate(from, name)?.or_else(|| self.library.locate(name).ok()?) {
            _ if self.restoring || self.library.rust.contains_key(name) => {}
            Some(Location::File(path)) => {
                let (folder, mut bundle) = (folder_of(&path), self.bundle.borrow_mut());
                self.library.reach_also(folder);
                // An address names one flow throughout the runtime, so the one beside the file cannot win over another.
                if let Ok(Some(Location::File(other))) = self.library.locate(name)
                    && other.canonicalize().ok() != path.canonicalize().ok()
                {
                    return Err(format!(
                        "{} and {} are both the flow `{name}`; rename one",
                        path.display(),
                        other.display()
                    ));
                }
                let folder = std::path::absolute(folder)
                    .ok()
                    .filter(|folder| folder.to_str().is_some() && !bundle.folders.contains(folder));
                bundle.folders.extend(folder);
                let given = self.library.locate_given(name).ok().flatten();
                if !given.is_some_and(|given| given.is_same(&Location::File(path.clone()))) {
                    bundle.neighbours.extend(std::path::absolute(&path).ok().filter(|path| path.to_str().is_some()));
                }
            }
            Some(_) => {}
            None => return Err(self.library.unknown(name).message().to_owned()),
        }
        Ok(())
    }

    fn check_model(&self, name: &str) -> Result<(), String> {
        // A stored run may never reach the model whose provider has gone since.
        if self.restoring { Ok(()) } else { self.library.models.check(name).map_err(|cause| cause.message) }
    }

    fn check_remote(&self, name: &str) -> Result<(), String> {
        if self.restoring { Ok(()) } else { self.library.remotes.check_name(name) }
    }

    #[cfg(feature = "mcp")]
    fn check_mcp_server(&self, name: &str) -> Result<(), String> {
        if self.restoring { Ok(()) } else { self.library.mcp.check_name(name) }
    }
}

/// Reads the flow, and the keys that only the root of an instance has.
pub(super) fn read_root(spec: &mut Spec) -> Definition {
    let mut definition = Definition::new(spec.flow());
    spec.take("$schema", Shape::Any);
    definition = definition.when_busy(spec.value("when_busy").unwrap_or_default());
    definition = Schedule::read_all(spec, definition.flow()).into_iter().fold(definition, Definition::schedule);
    let is_one = spec.entry("subscribe").is_some_and(|topics| topics.value.as_str().is_some());
    let topics =
        if is_one { spec.value("subscribe").map(|topic| vec![topic]) } else { spec.value::<Vec<String>>("subscribe") };
    topics.into_iter().flatten().fold(definition, Definition::subscribe)
}
