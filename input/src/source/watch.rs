//! Follows the reading of inputs: counts their bytes, and stops it when the import is cancelled.

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use super::Stream;

const PIPE_BYTES: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_millis(50);

/// Counts the bytes that are read, and stops the reading when it is cancelled.
pub struct Watch {
    is_cancelled: Box<dyn Fn() -> bool + Send + Sync>,
    bytes: AtomicU64,
}

struct ReadWith<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadWith<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

impl Watch {
    /// Once `is_cancelled` returns true, reading a stream fails.
    pub fn new(is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Watch {
        Watch {
            is_cancelled: Box::new(is_cancelled),
            bytes: AtomicU64::new(0),
        }
    }

    fn check(&self) -> io::Result<()> {
        match (self.is_cancelled)() {
            true => Err(io::Error::other("the reading was cancelled")),
            false => Ok(()),
        }
    }

    pub(crate) fn add(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    /// The bytes read from all inputs so far, as they lie in the files.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn counted<'a>(&'a self, mut stream: Stream<'a>) -> Stream<'a> {
        Box::new(ReadWith(move |buffer: &mut [u8]| {
            stream.read(buffer).inspect(|&read| self.add(read as u64))
        }))
    }

    pub(crate) fn cancellable<'a>(&'a self, mut stream: Stream<'a>) -> Stream<'a> {
        Box::new(ReadWith(move |buffer: &mut [u8]| {
            self.check()?;
            stream.read(buffer)
        }))
    }

    /// A read from a silent pipe cannot be interrupted, so it is left to a thread that a cancelled
    /// import can walk away from.
    pub(crate) fn pipe<R: Read>(
        &self,
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
    ) -> Stream<'_> {
        let (sender, blocks) = sync_channel(4);
        std::thread::spawn(move || {
            let pump = open().and_then(|mut pipe| {
                let mut buffer = vec![0; PIPE_BYTES];
                loop {
                    let read = match pipe.read(&mut buffer) {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        read => read?,
                    };
                    if read == 0 || sender.send(Ok(buffer[..read].to_vec())).is_err() {
                        return Ok(());
                    }
                }
            });
            // Nobody may be left to hear of it.
            let _ = pump.map_err(|error| sender.send(Err(error)));
        });
        let mut block = Cursor::new(Vec::new());
        self.counted(Box::new(ReadWith(move |buffer: &mut [u8]| {
            while block.position() == block.get_ref().len() as u64 {
                match blocks.recv_timeout(PATIENCE) {
                    Ok(next) => block = Cursor::new(next?),
                    Err(RecvTimeoutError::Timeout) => self.check()?,
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            block.read(buffer)
        })))
    }
}
