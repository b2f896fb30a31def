//! Feather files, Arrow streams, and the types of pandas. `samples/write.py` wrote the files.

use bitshelf_analytics::Import;

use super::{contents, gzip, some, with};
use crate::shelf::{Shelf, assert_fails};

const FEATHER: &[u8] = include_bytes!("samples/pandas.feather");
const PARQUET: &[u8] = include_bytes!("samples/pandas.parquet");
const INT96: &[u8] = include_bytes!("samples/int96.parquet");
const STREAM: &[u8] = include_bytes!("samples/stream.arrows");
const USER: &str = "00000000-0000-0000-0000-000000000001";

#[test]
fn periods_are_days_times_or_names() {
    let segments = with(|it| it.segments = ["week", "month", "quarter"].map(String::from).into());
    for file in [FEATHER, PARQUET, &gzip(FEATHER)] {
        assert_eq!(
            contents(&segments, file),
            [
                "e:2025-01-01=ada",
                "e:2025-01-02=bo",
                "month:2024-12=ada",
                "month:2025-01=bo",
                "quarter:2024Q4=ada",
                "quarter:2025Q1=bo",
                "week:2024-12-30/2025-01-05=ada",
                "week:2025-01-06/2025-01-12=bo",
            ]
        );
        let by_hour = with(|it| (it.time, it.source_zone) = (some("hour"), some("-01:00")));
        assert_eq!(contents(&by_hour, file), ["e:2025-01-02=ada,bo"]);
        let by_month = with(|it| it.time = some("month"));
        assert_fails(
            Shelf::new().import(&by_month, file),
            &["month", "longer than a day"],
        );
    }
}

#[test]
fn the_bins_of_pandas_are_segments() {
    let import = with(|it| it.segments = vec!["age".into()]);
    assert_eq!(contents(&import, FEATHER)[0], "age:10..20=ada");
}

#[test]
fn int96_times_are_in_utc_unless_a_zone_is_named() {
    for (zone, day) in [(None, "2025-01-02"), (some("Asia/Tokyo"), "2025-01-01")] {
        let shelf = Shelf::new();
        let import = with(|it| (it.source_zone, it.skip_bad_rows) = (zone, true));
        let summary = shelf.import(&import, INT96).unwrap();
        assert_eq!(shelf.contents(), [format!("e:{day}={USER}")]);
        assert_eq!(summary.bad_rows[0].value, "9999-12-31");
    }
    let shelf = Shelf::new();
    shelf.set_zone("America/Chicago");
    shelf
        .import(&with(|it| it.skip_bad_rows = true), INT96)
        .unwrap();
    assert_eq!(shelf.contents(), [format!("e:2025-01-01={USER}")]);
}

#[test]
fn a_stream_is_read_and_its_lists_are_refused_by_name() {
    assert_eq!(
        contents(&Import::default(), STREAM),
        [format!("e:2025-01-02={USER}")]
    );
    for (import, cause) in [
        (with(|it| it.segments = vec!["tags".into()]), "holds lists"),
        (with(|it| it.time = some("clock")), "without dates"),
    ] {
        assert_fails(Shelf::new().import(&import, STREAM), &[cause]);
    }
}

#[test]
fn cut_and_mangled_files_never_panic() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(5));
    let import = with(|it| it.dry_run = true);
    for file in [FEATHER, STREAM] {
        assert_fails(
            shelf.import(&import, &file[..file.len() - 20]),
            &["cannot read"],
        );
        let failures = (0..300).filter(|_| {
            let mut mangled = file.to_vec();
            mangled[rng.usize(4..file.len())] = rng.u8(..);
            shelf.import(&import, mangled).is_err()
        });
        assert!((10..300).contains(&failures.count()));
    }
}

#[test]
fn every_readable_column_can_be_kept_and_a_second_copy_adds_nothing() {
    let import = with(|it| (it.properties, it.dry_run) = (vec!["*".into()], true));
    let twice = super::zip(&[("1", STREAM), ("2", STREAM)]);
    let summary = Shelf::new().import(&import, twice).unwrap();
    assert_eq!((summary.rows, summary.repeated), (2, 1));
    assert_eq!(
        summary.samples[0].properties,
        [("clock".into(), "23:30:00".into())]
    );

    let import = Import {
        skip_bad_rows: true,
        ..import
    };
    let summary = Shelf::new().import(&import, super::zip(&[("1", INT96), ("2", INT96)]));
    assert_eq!(summary.unwrap().repeated, 1);
}
