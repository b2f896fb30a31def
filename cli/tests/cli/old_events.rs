//! Events that earlier versions stored. `fixtures/make.sh` made them, and recorded their answers.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::Shell;

const FORMATS: [&str; 2] = ["format-3", "format-4"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

/// The office is the default database. The till and the logs lie beside it.
fn unpack(format: &str) -> Shell {
    let shell = Shell::new();
    for (from, to) in [("office", "bitshelf.db"), ("till", "till")] {
        fs::create_dir(shell.path(to)).unwrap();
        for file in fs::read_dir(fixture(format).join(from))
            .unwrap()
            .map(Result::unwrap)
        {
            fs::copy(file.path(), shell.path(to).join(file.file_name())).unwrap();
        }
    }
    for log in ["january.csv", "february.csv", "till.csv"] {
        fs::copy(fixture(log), shell.path(log)).unwrap();
    }
    shell
}

fn answers(shell: &Shell) -> String {
    let questions = fs::read_to_string(fixture("questions.txt")).unwrap();
    let answer = |question| shell.ok(&format!("{question} --format csv")) + "\n";
    questions.lines().map(answer).collect()
}

/// The number of purchases in February, and their sum in thousandths.
fn february(shell: &Shell, database: &str) -> [i64; 2] {
    ["", "--sum amount"].map(|measure| {
        let question = format!(
            "--db {database} total buy {measure} --by total --from 2025-02-01 --format csv"
        );
        let total: f64 = shell
            .ok(&question)
            .rsplit(',')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        (total * if measure.is_empty() { 1.0 } else { 1000.0 }).round() as i64
    })
}

#[test]
fn every_answer_stays_through_migrating_importing_and_merging_again() {
    for format in FORMATS {
        let recorded = fs::read_to_string(fixture(format).join("answers.txt")).unwrap();
        let shell = unpack(format);
        for step in [
            "verify",
            "rollup",
            "merge till",
            "import february.csv",
            "--db till rollup",
            "merge till",
            "--db till import till.csv",
            "merge till",
            "import january.csv",
            "verify",
        ] {
            shell.ok(step);
            assert_eq!(answers(&shell), recorded, "{format}, after {step}");
        }
    }
}

#[test]
fn they_can_be_added_to_merged_and_erased() {
    for format in FORMATS {
        let shell = unpack(format);
        let [count, sum] = february(&shell, "bitshelf.db");
        shell.ok("track buy gus --at 2025-02-04T10:00Z --property country=Tuvalu --sum amount=1");
        shell.ok("--db till track buy ada --at 2025-02-04T11:00Z --sum amount=2");
        shell.ok("merge till");
        let log = "time,user,event,country,platform,amount\n2025-02-09 10:00,ada,buy,DE,web,4\n";
        shell.pipe("import -", log);
        assert_eq!(
            february(&shell, "bitshelf.db"),
            [count + 3, sum + 7000],
            "{format}"
        );

        let untouched = unpack(format);
        untouched.ok("--db headquarters merge bitshelf.db");
        assert_eq!(
            february(&untouched, "headquarters"),
            [count, sum],
            "{format}"
        );

        untouched.ok("forget ada bo cy di ed");
        let top = untouched.words("top buy --sum amount --from 2025-02-01 --format csv");
        assert_eq!(top, "user,total flo,19.330", "{format}");
        let all_time = untouched.ok("total buy --by total --from 2025-01-01 --format csv");
        let flos = ["january.csv", "february.csv", "till.csv"].map(|log| {
            fs::read_to_string(fixture(log))
                .unwrap()
                .matches("flo,buy")
                .count()
        });
        assert!(
            all_time.contains(&format!(",1,{},", flos.iter().sum::<usize>())),
            "{all_time}"
        );
    }
}
