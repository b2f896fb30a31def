//! Where logs come from: files, folders, zip archives and streams.

mod content;
mod watch;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::Unreadable;
use crate::failure::invalid;

pub use content::Content;
pub(crate) use content::{Kind, Stream};
pub use watch::Watch;

/// Deeper than any real tree of partitions, and where a circle of links ends.
const DEEPEST_FOLDER: usize = 32;
const DEEPEST_ARCHIVE: usize = 3;

/// Logs to import. Their format and compression are told from their content.
///
/// ```
/// # use bitshelf_input::Input;
/// let inputs = [Input::file("exports/2025"), Input::reader("log", &b"user,day\n"[..])];
/// ```
pub struct Input<'a> {
    name: String,
    location: Location<'a>,
}

enum Location<'a> {
    Path(PathBuf),
    /// A workbook, and the name of one of its sheets.
    Sheet(PathBuf, String),
    Reader(Stream<'a>),
    Stdin,
    #[cfg(feature = "arrow")]
    Arrow(Box<dyn arrow_array::RecordBatchReader + Send + 'a>),
}

/// Reads one log, given its name.
type Visit<'a, E> = dyn FnMut(&str, Content) -> Result<(), E> + 'a;

impl<'a> Input<'a> {
    /// Its path, or the name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A file, a zip archive, or a folder with all that is below it. Folders named `name=value`
    /// give their files a column. The path `book.xlsx/Orders` names one sheet of a workbook.
    pub fn file(path: impl Into<PathBuf>) -> Input<'a> {
        let path = path.into();
        let name = path.display().to_string();
        let location = match (path.parent(), path.file_name()) {
            (Some(book), Some(sheet)) if book.is_file() => {
                Location::Sheet(book.into(), sheet.to_string_lossy().into())
            }
            _ => Location::Path(path),
        };
        Input { name, location }
    }

    /// A stream, with the name that messages give it.
    pub fn reader(name: impl Into<String>, reader: impl Read + Send + 'a) -> Input<'a> {
        Input {
            name: name.into(),
            location: Location::Reader(Box::new(reader)),
        }
    }

    /// Standard input. The import can be cancelled even while nothing arrives.
    pub fn stdin() -> Input<'a> {
        Input {
            name: "standard input".to_owned(),
            location: Location::Stdin,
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
            location: Location::Arrow(Box::new(batches)),
        }
    }
}

/// Replaces folders by their files. Also returns the size of all, unless one is a stream.
pub fn list<'a>(
    inputs: impl IntoIterator<Item = Input<'a>>,
) -> Result<(Vec<Input<'a>>, Option<u64>), Unreadable> {
    let mut sized = Vec::new();
    for input in inputs {
        let (before, name) = (sized.len(), input.name.clone());
        match &input.location {
            Location::Path(path) => list_path(path, 0, &mut sized)?,
            _ => sized.push((input, None)),
        }
        if sized.len() == before {
            return Err(Unreadable::new(name, invalid("the folder has no files")));
        }
    }
    let total = sized.iter().map(|(_, size)| *size).sum();
    Ok((sized.into_iter().map(|(input, _)| input).collect(), total))
}

/// Calls `visit` with the name and content of a file, or of each file in an archive.
pub fn each_file<E: From<Unreadable>>(
    input: Input,
    watch: &Watch,
    visit: &mut Visit<E>,
) -> Result<(), E> {
    let name = &*input.name;
    let open = || match input.location {
        Location::Sheet(path, sheet) => match Kind::of_file(name, File::open(path)?, watch)? {
            Kind::Zip(file) => Ok(Kind::Workbook((file, Some(sheet)))),
            _ => Err(io::ErrorKind::NotADirectory.into()),
        },
        Location::Path(path) if path.is_file() => Kind::of_file(name, File::open(path)?, watch),
        // Even opening a named pipe waits for its writer.
        Location::Path(path) => Kind::of_stream(name, watch.pipe(|| File::open(path)), watch),
        Location::Stdin => Kind::of_stream(name, watch.pipe(|| Ok(io::stdin())), watch),
        Location::Reader(reader) => Kind::of_stream(name, watch.counted(reader), watch),
        #[cfg(feature = "arrow")]
        Location::Arrow(batches) => Ok(Kind::Arrow(batches)),
    };
    visit_content(name, open(), 0, watch, visit)
}

fn list_path(
    path: &Path,
    depth: usize,
    found: &mut Vec<(Input, Option<u64>)>,
) -> Result<(), Unreadable> {
    let failed = |cause| Unreadable::new(path.display(), cause);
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

fn visit_content<E: From<Unreadable>>(
    name: &str,
    kind: io::Result<Kind>,
    depth: usize,
    watch: &Watch,
    visit: &mut Visit<E>,
) -> Result<(), E> {
    match kind.map_err(|cause| Unreadable::new(name, cause))? {
        Kind::Zip(file) => visit_archive(name, file, depth, watch, visit),
        kind => visit(name, Content(kind)),
    }
}

fn visit_archive<E: From<Unreadable>>(
    name: &str,
    file: File,
    depth: usize,
    watch: &Watch,
    visit: &mut Visit<E>,
) -> Result<(), E> {
    let refused = |problem: &str| Unreadable::new(name, invalid(problem));
    let damaged = |error| refused(&format!("cannot read the zip archive: {error}"));
    if depth == DEEPEST_ARCHIVE {
        return Err(refused("zip archives are nested 4 deep").into());
    }
    let mut archive = zip::ZipArchive::new(io::BufReader::new(file)).map_err(damaged)?;
    let names = archive.file_names().map(|member| member.map(String::from));
    let names = names.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
    let (mut members, mut is_document) = (Vec::new(), false);
    for (index, member) in names.into_iter().enumerate() {
        if member == "xl/workbook.xml" {
            let file = archive.into_inner().into_inner();
            return visit(name, Content(Kind::Workbook((file, None))));
        }
        is_document |= member == "[Content_Types].xml" || member == "mimetype";
        if !member.ends_with(['/', '\\']) && !member.split(['/', '\\']).any(is_bookkeeping) {
            members.push((format!("{name}/{member}"), index));
        }
    }
    if is_document {
        return Err(refused(
            "this is a document or a spreadsheet other than xlsx; save it as xlsx or CSV",
        )
        .into());
    }
    members.sort();
    for (name, index) in members {
        let member = archive.by_index(index).map_err(damaged)?;
        let size = member.compressed_size();
        let content = Kind::of_stream(&name, Box::new(member), watch);
        visit_content(&name, content, depth + 1, watch, visit)?;
        watch.add(if depth == 0 { size } else { 0 });
    }
    Ok(())
}

/// The columns that the `name=value` folders in a file's path give it, as Hive writes them.
pub fn folder_columns(path: &str) -> Vec<(String, String)> {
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
