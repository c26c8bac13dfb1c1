//! The records on disk: a line of JSON is appended for each change, the last line of a record
//! counts, and the file is rewritten from memory once most of it is out of date.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{
    Handle,
    handle::{Backlog, Destination},
    record::{Identity, Record},
};
use crate::domain::Timestamp;

pub(super) const FILE_NAME: &str = "conversations.jsonl";
const HEADER: &[u8] = br#"{"format":"shift-router conversations","version":1}"#;
/// Below this many spare lines, a rewrite is not worth its cost.
const SLACK: usize = 4096;

pub(super) struct Journal {
    pub backlog: Backlog,
    path: PathBuf,
    file: Mutex<FileState>,
}

#[derive(Default)]
struct FileState {
    /// How many more lines may be appended. Zero if the file cannot be trusted.
    room: usize,
    is_failing: bool,
}

impl Journal {
    /// With the records that are still of use, least recently used first.
    pub fn open(data_dir: &Path, now: Timestamp) -> (Self, Vec<(Identity, Record)>) {
        let path = data_dir.join(FILE_NAME);
        let mut latest = HashMap::new();
        let lines = read(&path, |identity, record| {
            latest.insert(identity.id, (identity, record));
        });
        let mut records: Vec<_> = latest.into_values().filter(|it| !it.1.is_expired(now)).collect();
        records.sort_by_key(|(_, record)| record.seen);
        let room = match lines {
            Ok(lines) => (2 * records.len() + SLACK).saturating_sub(lines),
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            Err(error) => {
                tracing::warn!(?path, %error, "some saved conversations could not be read");
                0
            }
        };
        let file = Mutex::new(FileState { room, is_failing: false });
        (Self { backlog: Backlog::new(Destination::Disk), path, file }, records)
    }

    pub fn is_up_to_date(&self) -> bool {
        self.backlog.is_empty() && self.file.try_lock().is_some_and(|file| !file.is_failing)
    }

    /// Blocks until the backlog is written. `everything` lists the records for a rewrite.
    pub fn write(&self, everything: impl FnOnce() -> Vec<Handle>) {
        let mut file = self.file.lock();
        let changed = self.backlog.take();
        if changed.is_empty() && !file.is_failing {
            return;
        }
        let written = match file.room.checked_sub(changed.len()) {
            Some(room) if !file.is_failing && self.append(&changed).is_ok() => Ok(room),
            _ => {
                let all = everything();
                self.rewrite(&all).map(|()| all.len() + SLACK)
            }
        };
        if let (Err(error), false) = (&written, file.is_failing) {
            tracing::warn!(path = ?self.path, %error, "conversations are not being saved");
        }
        *file = FileState { is_failing: written.is_err(), room: written.unwrap_or(0) };
    }

    fn append(&self, handles: &[Handle]) -> io::Result<()> {
        write_lines(&File::options().append(true).open(&self.path)?, handles)
    }

    fn rewrite(&self, handles: &[Handle]) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // It is made readable by its owner alone.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(HEADER)?;
        write_lines(file.as_file(), handles)?;
        file.as_file().sync_data()?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// The line break comes first, so that a line cut short by a crash spoils no other.
fn write_lines(file: &File, handles: &[Handle]) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, file);
    for handle in handles {
        // No request should wait on a record's lock while the disk is slow.
        let line = handle.view(|record| serde_json::to_vec(&(&handle.0.identity, record)))?;
        out.write_all(b"\n")?;
        out.write_all(&line)?;
    }
    out.flush()
}

/// Passes on every line that can be read, and returns how many there were if all could.
fn read(path: &Path, mut take: impl FnMut(Identity, Record)) -> io::Result<usize> {
    let mut lines = BufReader::new(File::open(path)?).split(b'\n');
    if lines.next().transpose()?.as_deref() != Some(HEADER) {
        return Err(io::Error::other("the file is damaged, or from another version"));
    }
    let (mut count, mut damaged) = (0, 0);
    for line in lines {
        match serde_json::from_slice(&line?) {
            Ok((identity, record)) => take(identity, record),
            Err(_) => damaged += 1,
        }
        count += 1;
    }
    match damaged {
        0 => Ok(count),
        _ => Err(io::Error::other(format!("{damaged} of {count} lines are damaged"))),
    }
}
