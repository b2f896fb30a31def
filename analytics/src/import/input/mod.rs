//! Where logs come from: files, folders, zip archives and streams.

mod content;
mod watch;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::fault::Failure;
use crate::Result;

pub(super) use content::{Content, Stream};
pub(super) use watch::Watch;

/// Deeper than any real tree of partitions, and where a circle of links ends.
const DEEPEST_FOLDER: usize = 32;
const DEEPEST_ARCHIVE: usize = 3;

/// Logs to import. Their format and compression are told from their content.
pub struct Input<'a> {
    name: String,
    source: Source<'a>,
}

enum Source<'a> {
    Path(PathBuf),
    Reader(Stream<'a>),
    Stdin,
    #[cfg(feature = "arrow")]
    Arrow(Box<dyn arrow_array::RecordBatchReader + Send + 'a>),
}

/// Reads one log, given its name.
pub(super) type Visit<'a> = dyn FnMut(&str, Content) -> Result<(), Failure> + 'a;

impl<'a> Input<'a> {
    /// A file, a zip archive, or a folder with all that is below it. Folders named `name=value`
    /// give their files a column.
    pub fn file(path: impl Into<PathBuf>) -> Input<'a> {
        let path = path.into();
        Input {
            name: path.display().to_string(),
            source: Source::Path(path),
        }
    }

    /// A stream, with the name that messages give it.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'a) -> Input<'a> {
        Input {
            name: name.into(),
            source: Source::Reader(Box::new(reader)),
        }
    }

    /// Standard input. The import can be cancelled even while nothing arrives.
    pub fn stdin() -> Input<'a> {
        Input {
            name: "standard input".to_owned(),
            source: Source::Stdin,
        }
    }

    /// Arrow record batches, such as those of a DataFrame, with the name that messages give them.
    #[cfg(feature = "arrow")]
    pub fn arrow(
        name: impl Into<String>,
        batches: impl arrow_array::RecordBatchReader + Send + 'a,
    ) -> Input<'a> {
        Input {
            name: name.into(),
            source: Source::Arrow(Box::new(batches)),
        }
    }

    /// Replaces folders by their files. Also returns the size of all, unless one is a stream.
    pub(super) fn list(
        inputs: impl IntoIterator<Item = Input<'a>>,
    ) -> Result<(Vec<Input<'a>>, Option<u64>)> {
        let mut sized = Vec::new();
        for input in inputs {
            let (before, name) = (sized.len(), input.name.clone());
            match &input.source {
                Source::Path(path) => list_path(path, 0, &mut sized)?,
                _ => sized.push((input, None)),
            }
            if sized.len() == before {
                return Err(Failure::unreadable("the folder has no files").in_file(&name));
            }
        }
        let total = sized.iter().map(|(_, size)| *size).sum();
        Ok((sized.into_iter().map(|(input, _)| input).collect(), total))
    }

    /// Calls `visit` with this log, or with each one in this archive.
    pub(super) fn read(self, watch: &Watch, visit: &mut Visit) -> Result<()> {
        let open = || match self.source {
            Source::Path(path) if path.is_file() => Content::of_file(File::open(path)?, watch),
            // Even opening a named pipe waits for its writer.
            Source::Path(path) => Content::of_stream(watch.pipe(|| File::open(path)), watch),
            Source::Stdin => Content::of_stream(watch.pipe(|| Ok(io::stdin())), watch),
            Source::Reader(reader) => Content::of_stream(watch.counted(reader), watch),
            #[cfg(feature = "arrow")]
            Source::Arrow(batches) => Ok(Content::Arrow(batches)),
        };
        read_content(&self.name, open(), 0, watch, visit)
    }
}

fn list_path(path: &Path, depth: usize, found: &mut Vec<(Input, Option<u64>)>) -> Result<()> {
    let failed = |cause| Failure::Read(cause).in_file(&path.display().to_string());
    let metadata = path.metadata().map_err(failed)?;
    if !metadata.is_dir() {
        found.push((
            Input::file(path),
            metadata.is_file().then_some(metadata.len()),
        ));
        return Ok(());
    }
    if depth == DEEPEST_FOLDER {
        return Err(failed(io::Error::other("folders are nested 32 deep")));
    }
    let names = fs::read_dir(path).and_then(|entries| {
        let names = entries.map(|entry| Ok(entry?.file_name()));
        names.collect::<io::Result<Vec<_>>>()
    });
    let mut names = names.map_err(failed)?;
    names.retain(|name| !is_bookkeeping(&name.to_string_lossy()));
    names.sort();
    (names.iter()).try_for_each(|name| list_path(&path.join(name), depth + 1, found))
}

/// Such as Spark's `_SUCCESS` and `.crc` files, and what macOS and Windows leave in a folder.
fn is_bookkeeping(name: &str) -> bool {
    (name.starts_with(['.', '_']) && !name.contains('=') && name != "." && name != "..")
        || ["Thumbs.db", "desktop.ini"].contains(&name)
}

fn read_content(
    name: &str,
    content: Result<Content, Failure>,
    depth: usize,
    watch: &Watch,
    visit: &mut Visit,
) -> Result<()> {
    let read = content.and_then(|content| match content {
        Content::Zip(file) => read_archive(name, file, depth, watch, visit),
        content => visit(name, content),
    });
    // A cancelled stream fails in whatever way its decoder chooses.
    watch.check()?;
    read.map_err(|failure| failure.in_file(name))
}

fn read_archive(
    name: &str,
    file: File,
    depth: usize,
    watch: &Watch,
    visit: &mut Visit,
) -> Result<(), Failure> {
    let damaged = |error| Failure::unreadable(format!("cannot read the zip archive: {error}"));
    if depth == DEEPEST_ARCHIVE {
        return Err(Failure::unreadable("zip archives are nested 4 deep"));
    }
    let mut archive = zip::ZipArchive::new(io::BufReader::new(file)).map_err(damaged)?;
    let mut members = Vec::new();
    for (index, member) in archive.file_names().enumerate() {
        let member = member.map_err(damaged)?;
        if member == "[Content_Types].xml" || member == "mimetype" {
            return Err(Failure::unreadable("this is a spreadsheet; save it as CSV"));
        }
        if !member.ends_with(['/', '\\']) && !member.split(['/', '\\']).any(is_bookkeeping) {
            members.push((format!("{name}/{member}"), index));
        }
    }
    members.sort();
    for (name, index) in members {
        let member = archive.by_index(index).map_err(damaged)?;
        let size = member.compressed_size();
        let content = Content::of_stream(Box::new(member), watch);
        read_content(&name, content, depth + 1, watch, visit)?;
        watch.add(if depth == 0 { size } else { 0 });
    }
    Ok(())
}

/// The columns that the `name=value` folders in a file's path give it, as Hive writes them.
pub(super) fn folder_columns(path: &str) -> Vec<(String, String)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let folders = path.rsplit(['/', '\\']).skip(1);
    let mut columns: Vec<(String, String)> = Vec::new();
    for (name, value) in folders.filter_map(|folder| folder.split_once('=')) {
        let value = Some(value).filter(|&value| value != "__HIVE_DEFAULT_PARTITION__");
        // Of two folders with one name, the nearer counts.
        if columns.iter().all(|(nearer, _)| *nearer != decode(name)) {
            columns.push((decode(name).into(), decode(value.unwrap_or("")).into()));
        }
    }
    columns
}
