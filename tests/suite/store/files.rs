//! The SQLite store's files: who may open them, and what is left in them.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use flowact::store::Sqlite;
use flowact_actors::{
    Code, Error,
    journal::{Commit, Journal, RunFilter},
};
use futures_util::future::join_all;
use serde_json::json;
use tempfile::TempDir;

use super::records::*;

pub fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a store ?#%é.db");
    (folder, path)
}

/// A closed store in which `/chat/a` has said "kept".
pub async fn filled() -> (TempDir, PathBuf) {
    let (folder, path) = place();
    keep(&Sqlite::open(&path).unwrap(), everything(&address("/chat/a"), 1, "kept")).await.unwrap();
    (folder, path)
}

pub async fn assert_kept(store: &Sqlite) {
    assert_eq!(store.load(&address("/chat/a")).await.unwrap().entries, [said(1, "kept")]);
}

#[track_caller]
pub fn assert_says(error: &Error, path: &Path, words: &str) {
    let names_file = error.message().contains(path.file_name().unwrap().to_str().unwrap());
    assert!(error.code() == Code::Store && names_file && error.message().contains(words), "{error}");
}

/// Reading a file drops this process's SQLite locks on it, which matters only if another process has it open.
pub fn contents(folder: &TempDir) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

pub fn size(folder: &TempDir) -> usize {
    contents(folder).values().map(Vec::len).sum()
}

#[tokio::test]
async fn a_second_writer_is_busy_until_the_first_closes_or_is_dropped() {
    let (_folder, path) = filled().await;
    let first = Sqlite::open(&path).unwrap();
    let busy = Sqlite::open(&path).unwrap_err();
    assert!(busy.code() == Code::Busy && busy.message().contains("use another store"), "{busy}");
    first.close().await.unwrap();
    first.close().await.unwrap();
    assert_says(&first.run(id(1)).await.unwrap_err(), &path, "is closed");
    assert_says(&first.erase(&address("/chat/a"), 0).await.unwrap_err(), &path, "is closed");
    drop(Sqlite::open(&path).unwrap());
    assert_kept(&Sqlite::open(&path).unwrap()).await;
}

#[tokio::test]
async fn closing_finishes_commits_and_leaves_all_in_one_file() {
    let (folder, path) = place();
    let store = Sqlite::open(&path).unwrap();
    store.run(id(1)).await.unwrap();
    let commit = store.commit(everything(&address("/chat/a"), 1, "kept").into());
    store.close().await.unwrap();
    commit.await.unwrap();
    assert_eq!(contents(&folder).len(), 2, "the store and its lock");
    fs::copy(&path, folder.path().join("copy.db")).unwrap();
    assert_kept(&Sqlite::open(folder.path().join("copy.db")).unwrap()).await;
}

#[cfg(unix)]
#[tokio::test]
async fn new_files_and_folders_are_private_and_a_link_shares_the_lock() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("new/deep");
    let _store = Sqlite::open(inner.join("store.db")).unwrap();
    let files: Vec<_> = fs::read_dir(&inner).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 4);
    for path in files.iter().chain([&inner]) {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    symlink(inner.join("store.db"), folder.path().join("link.db")).unwrap();
    let busy = Sqlite::open(folder.path().join("link.db")).unwrap_err();
    assert!(busy.message().contains(&format!("process {}", std::process::id())), "{busy}");
}

#[tokio::test]
async fn a_reader_creates_and_changes_nothing() {
    let (folder, path) = filled().await;
    let before = contents(&folder);
    let missing = Sqlite::open_read_only(folder.path().join("no/store.db")).unwrap();
    assert_eq!(missing.runs(&RunFilter::default()).await.unwrap(), []);
    let reader = Sqlite::open_read_only(&path).unwrap();
    assert_kept(&reader).await;
    assert_says(&keep(&reader, entries(&address("/chat/b"), 1..=1, "no")).await.unwrap_err(), &path, "read-only");
    assert_says(&reader.erase(&address("/chat/a"), 0).await.unwrap_err(), &path, "read-only");
    assert!(contents(&folder) == before);
}

#[tokio::test]
async fn a_reader_follows_writers_that_come_and_go() {
    let ((_folder, path), at) = (place(), address("/chat/a"));
    let reader = Sqlite::open_read_only(&path).unwrap();
    for seq in 1..=12 {
        let writer = Sqlite::open(&path).unwrap();
        keep(&writer, entries(&at, seq..=seq, "text")).await.unwrap();
        if seq < 9 {
            writer.close().await.unwrap();
        }
        for stored in join_all((0..6).map(|_| reader.load(&at))).await {
            assert_eq!(stored.unwrap().entries.len() as u64, seq);
        }
    }
}

#[tokio::test]
async fn erased_text_leaves_every_file_and_its_space_is_given_back() {
    let (folder, path) = place();
    let store = Sqlite::open(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let at = |number: usize| address(&format!("/chat/{number}"));
    // Records of many sizes, which grow and interleave, make SQLite move them between pages.
    let marks: Vec<_> = (0..200).map(|_| noise(&mut random, 16)).collect();
    for seq in 1..=8 {
        let commits = marks.iter().enumerate().map(|(number, mark)| {
            let bytes = random.usize(..if number % 10 == 0 { 6000 } else { 400 });
            let text = format!("{}{mark}{}", noise(&mut random, 8), noise(&mut random, bytes));
            let mut commit = everything(&at(number), number as u64 * 100 + seq / 2, &text);
            commit.runs.push(row(&at(number), number as u64 * 100 + 50 + seq, "done", json!({})));
            keep(&store, Commit { entries: vec![said(seq, &text)], ..commit })
        });
        join_all(commits.collect::<Vec<_>>()).await.into_iter().for_each(Result::unwrap);
    }
    let found = || {
        let (files, wanted) = (contents(&folder), marks.iter().map(String::as_bytes).collect::<HashSet<_>>());
        let windows = files.values().flat_map(|bytes| bytes.windows(16));
        let found: HashSet<_> = windows.filter(|bytes| wanted.contains(bytes)).collect();
        (0..marks.len()).filter(|number| found.contains(marks[*number].as_bytes())).collect::<Vec<_>>()
    };
    let mut left: Vec<_> = (0..marks.len()).collect();
    random.shuffle(&mut left);
    while !left.is_empty() {
        for number in left.split_off(left.len() - 50) {
            store.erase(&at(number), 0).await.unwrap();
        }
        let mut expected = left.clone();
        expected.sort_unstable();
        assert_eq!(found(), expected);
    }
    // A page for each table and index.
    assert!(size(&folder) < 225_000, "{} bytes", size(&folder));
}

#[tokio::test]
async fn reads_that_race_with_opening_and_closing_see_whole_commits() {
    let ((_folder, path), at) = (place(), address("/chat/a"));
    let reader = Sqlite::open_read_only(&path).unwrap();
    let writers = std::thread::spawn({
        let (path, at) = (path.clone(), at.clone());
        move || {
            for turn in 1..=40 {
                let writer = Sqlite::open(&path).unwrap();
                drop(writer.commit(entries(&at, turn * 2 - 1..=turn * 2, "text").into()));
            }
        }
    });
    let mut seen = 0;
    while !writers.is_finished() {
        let fresh = Sqlite::open_read_only(&path).unwrap();
        for reader in [&reader, &fresh] {
            let count = reader.load(&at).await.unwrap().entries.len();
            assert!(count >= seen && count % 2 == 0, "{count} after {seen}");
            seen = count;
        }
    }
    writers.join().unwrap();
    assert_eq!(reader.load(&at).await.unwrap().entries.len(), 80);
}

#[tokio::test]
async fn a_backup_taken_beside_the_writer_is_a_store() {
    let (folder, path) = place();
    let (store, backup) = (Sqlite::open(&path).unwrap(), folder.path().join("backup.db"));
    keep(&store, everything(&address("/chat/a"), 1, "kept")).await.unwrap();
    rusqlite::Connection::open(&path).unwrap().execute("VACUUM INTO ?1", [backup.to_str()]).unwrap();
    assert_kept(&Sqlite::open_read_only(&backup).unwrap()).await;
    assert_kept(&Sqlite::open(&backup).unwrap()).await;
}
