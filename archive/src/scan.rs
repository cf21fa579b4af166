//! Merges files and loose rows into one stream, in the order of keys.
//!
//! Invariant: a file is opened only when the stream reaches its first time, and the open files
//! share one budget of memory. If so many overlap that a row group exceeds a file's share, the rest
//! of the group is dropped and read again later.
//!
//! Cost: a step of a heap for each row. Loose rows past the budget go to temporary files.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::file::{Effort, FileReader, FileWriter};
use crate::{File, Filter, Key, Kind, Partition, Row, Snapshot, Store};

const USUAL_MEMORY: usize = 64 << 20;

/// The rows of a snapshot that a filter wants, with any others that are added, in order.
///
/// It decodes on the thread that polls it, a few milliseconds at a time.
pub struct Scan {
    filter: Filter,
    memory: usize,
    runs: Vec<Run>,
    /// For each run that has not ended, a key that none of its remaining rows precedes.
    next: BinaryHeap<Reverse<(Key, usize)>>,
    /// The memory of one open file; known once reading has begun.
    share: Option<usize>,
    loose: Vec<Row>,
    loose_weight: usize,
    spill: Option<(Store, TempDir)>,
    progress: Progress,
}

/// How far a scan is, for other threads to see.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<(AtomicU64, AtomicU64)>);

impl Progress {
    /// How many rows have been given or passed over.
    pub fn done(&self) -> u64 {
        self.0.0.load(Ordering::Relaxed)
    }

    /// What `done` will be at the end: all rows of the files that cannot be skipped unopened.
    pub fn total(&self) -> u64 {
        self.0.1.load(Ordering::Relaxed)
    }

    fn advance(&self, rows: u64) {
        self.0.0.fetch_add(rows, Ordering::Relaxed);
    }

    fn expect(&self, rows: u64) {
        self.0.1.fetch_add(rows, Ordering::Relaxed);
    }
}

/// Rows in order: those in hand, and then the rest of a file.
#[derive(Default)]
struct Run {
    rows: std::vec::IntoIter<Row>,
    file: Option<(Store, Arc<File>)>,
    reader: Option<Box<FileReader>>,
    group: usize,
    /// How many of that row group's wanted rows have been in hand.
    taken: usize,
}

impl Scan {
    /// A scan of the archive in `store`. It fails with [`Error::Missing`] if a file is merged or
    /// expires before it is read; resume it then in a newer snapshot, with [`Filter::after`].
    pub fn new(store: &Store, snapshot: &Snapshot, filter: Filter) -> Scan {
        Scan::of_files(store, snapshot.files(), filter)
    }

    pub(crate) fn of_files<'a>(
        store: &Store,
        files: impl Iterator<Item = &'a Arc<File>>,
        filter: Filter,
    ) -> Scan {
        let mut scan = Scan {
            filter,
            memory: USUAL_MEMORY,
            runs: Vec::new(),
            next: BinaryHeap::new(),
            share: None,
            loose: Vec::new(),
            loose_weight: 0,
            spill: None,
            progress: Progress::default(),
        };
        for file in files {
            if scan.filter.may_want(file) {
                scan.progress.expect(file.rows());
                scan.add_file(store.clone(), file.clone());
            }
        }
        scan
    }

    /// The weight of rows that it may hold of files, and again of loose rows; 64 MiB unless set.
    pub fn memory(mut self, bytes: usize) -> Scan {
        self.memory = bytes;
        self
    }

    /// A view of how far it is.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Adds those of `rows` that the filter wants, in any order.
    ///
    /// # Panics
    ///
    /// If reading has begun.
    pub async fn add(&mut self, rows: &[Row]) -> Result<()> {
        assert!(self.share.is_none(), "rows were added to a running scan");
        for row in rows {
            if self.filter.matches(row) {
                // What the filter has passed over must not stay in memory for this one's sake.
                let mut row = row.clone();
                row.detach();
                self.progress.expect(1);
                self.loose_weight += row.weight();
                self.loose.push(row);
            }
            if self.loose_weight > self.memory {
                self.spill().await?;
            }
        }
        Ok(())
    }

    /// The next row. If the call is dropped before it ends, no row is lost.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        let share = match self.share {
            Some(share) => share,
            None => self.begin(),
        };
        while let Some(&Reverse((bound, at))) = self.next.peek() {
            let run = &mut self.runs[at];
            let row = run.rows.next();
            if row.is_none() {
                run.refill(&self.filter, share, &self.progress).await?;
            }
            self.next.pop();
            match run.rows.as_slice().first() {
                Some(first) => self.next.push(Reverse((first.key(), at))),
                None if run.file.is_some() => self.next.push(Reverse((bound, at))),
                None => *run = Run::default(),
            }
            if row.is_some() {
                self.progress.advance(1);
                return Ok(row);
            }
        }
        Ok(None)
    }

    fn begin(&mut self) -> usize {
        let mut edges = Vec::new();
        for (_, file) in self.runs.iter().filter_map(|run| run.file.as_ref()) {
            let times = file.summary.times;
            edges.extend([(times.0, false), (times.1, true)]);
        }
        edges.sort_unstable();
        let (mut open, mut most) = (0, 1);
        for (_, ends) in edges {
            open = if ends { open - 1 } else { open + 1 };
            most = most.max(open);
        }
        self.loose.sort_unstable_by_key(Row::key);
        if let Some(first) = self.loose.first() {
            self.next.push(Reverse((first.key(), self.runs.len())));
            self.runs.push(Run {
                rows: std::mem::take(&mut self.loose).into_iter(),
                ..Run::default()
            });
        }
        *self.share.insert(self.memory / most)
    }

    fn add_file(&mut self, store: Store, file: Arc<File>) {
        let first = Key::first_at(file.summary.times.0);
        self.next.push(Reverse((first, self.runs.len())));
        self.runs.push(Run {
            file: Some((store, file)),
            ..Run::default()
        });
    }

    async fn spill(&mut self) -> Result<()> {
        let store = match &self.spill {
            Some((store, _)) => store.clone(),
            None => {
                let folder = TempDir::with_prefix("harken-scan-").map_err(Error::store)?;
                let store = Store::local(folder.path().into(), false)?;
                self.spill.insert((store, folder)).0.clone()
            }
        };
        // Days need not be apart here: a file is found by the partition of its first row.
        fn origin(row: &Row) -> (Kind, &str) {
            (row.kind, &row.source)
        }
        let mut rows = std::mem::take(&mut self.loose);
        self.loose_weight = 0;
        rows.sort_unstable_by(|a, b| (origin(a), a.key()).cmp(&(origin(b), b.key())));
        for rows in rows.chunk_by(|a, b| origin(a) == origin(b)) {
            let mut writer = FileWriter::new(Partition::of(&rows[0]), Effort::Quick, 0);
            rows.iter().for_each(|row| writer.push(row));
            let (file, bytes) = writer.finish(self.runs.len().to_string());
            store.put(&file.path(), bytes).await?;
            self.add_file(store.clone(), file.into());
        }
        Ok(())
    }
}

impl Run {
    /// Takes in hand what the file's next row group has, if anything, or lets go of the file.
    async fn refill(&mut self, filter: &Filter, share: usize, progress: &Progress) -> Result<()> {
        let Some((store, file)) = &self.file else {
            return Ok(());
        };
        let reader = match &self.reader {
            Some(reader) => reader,
            None => {
                let reader = FileReader::open(store.clone(), file.clone()).await?;
                self.reader.insert(reader.into())
            }
        };
        let Some(count) = reader.group_rows(self.group) else {
            self.file = None;
            return Ok(());
        };
        let mut rows = reader.read(self.group, filter).await?;
        if self.taken == 0 {
            progress.advance(count - rows.len() as u64);
        }
        rows.drain(..self.taken);
        let mut weight = 0;
        let is_past_share = |row: &Row| {
            weight += row.weight();
            weight > share
        };
        match rows.iter().position(is_past_share).map(|at| at.max(1)) {
            Some(fits) if fits < rows.len() => {
                rows.truncate(fits);
                self.taken += fits;
            }
            _ => (self.group, self.taken) = (self.group + 1, 0),
        }
        if (rows.len() as u64) < count {
            rows.iter_mut().for_each(Row::detach);
            rows.shrink_to_fit();
        }
        self.rows = rows.into_iter();
        Ok(())
    }
}
