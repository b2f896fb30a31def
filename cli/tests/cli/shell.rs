//! A scratch directory in which to run `bitshelf`.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

/// Commands are written as in a shell: words, with single quotes around those that hold spaces.
pub struct Shell(TempDir);

impl Shell {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bitshelf"));
        for (index, part) in line.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(part);
            } else {
                command.args(part.split_whitespace());
            }
        }
        command.current_dir(&self.0).env_remove("BITSHELF_DB");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let mut child = self.command(line).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // A command that fails early does not read its input.
            scope.spawn(move || drop(stdin.write_all(input)));
            child.wait_with_output().unwrap()
        })
    }

    /// The standard output, without its last line end, of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.pipe(line, "")
    }

    /// Like [`Shell::ok`], with something on standard input.
    #[track_caller]
    pub fn pipe(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        let output = self.run(line, input);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{line}: {errors}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// The standard error of a command that must succeed.
    #[track_caller]
    pub fn notes(&self, line: &str) -> String {
        let output = self.run(line, "");
        let notes = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{line}: {notes}");
        notes
    }

    /// The lines of standard output, joined by spaces.
    #[track_caller]
    pub fn words(&self, line: &str) -> String {
        self.ok(line).replace('\n', " ")
    }

    /// Asserts that a command ends with `status`, names `cause` and prints no result.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, cause: &str) {
        let output = self.run(line, "");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {errors}");
        assert!(errors.contains(cause), "{line}: {errors}");
        assert!(output.stdout.is_empty(), "{line}");
    }
}
