//! Parquet's types, encodings and damage.

use bitshelf_analytics::EventName;

use std::sync::Arc;

use bitshelf_analytics::Import;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;

use super::{contents, with};
use crate::shelf::{Shelf, assert_fails};

/// The values of one leaf, then its definition and repetition levels where it has any.
struct Leaf(Values, Vec<i16>, Vec<i16>);

enum Values {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Bytes(Vec<Vec<u8>>),
}

fn required(values: Values) -> Leaf {
    Leaf(values, Vec::new(), Vec::new())
}

fn texts(texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Values {
    Values::Bytes(
        texts
            .into_iter()
            .map(|text| text.as_ref().to_vec())
            .collect(),
    )
}

fn file(fields: &str, properties: WriterProperties, groups: Vec<Vec<Leaf>>) -> Vec<u8> {
    let schema =
        parquet::schema::parser::parse_message_type(&format!("message log {{ {fields} }}"));
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), Arc::new(properties))
            .unwrap();
    for leaves in groups {
        let mut group = writer.next_row_group().unwrap();
        for Leaf(values, levels, repeats) in leaves {
            let [levels, repeats] =
                [&levels, &repeats].map(|it| Some(&it[..]).filter(|it| !it.is_empty()));
            let mut column = group.next_column().unwrap().unwrap();
            let arrays = |values: Vec<Vec<u8>>| values.into_iter().map(ByteArray::from);
            match (column.untyped(), values) {
                (ColumnWriter::Int64ColumnWriter(out), Values::Integers(values)) => {
                    out.write_batch(&values, levels, repeats)
                }
                (ColumnWriter::DoubleColumnWriter(out), Values::Floats(values)) => {
                    out.write_batch(&values, levels, repeats)
                }
                (ColumnWriter::ByteArrayColumnWriter(out), Values::Bytes(values)) => {
                    out.write_batch(&Vec::from_iter(arrays(values)), levels, repeats)
                }
                (ColumnWriter::FixedLenByteArrayColumnWriter(out), Values::Bytes(values)) => out
                    .write_batch(
                        &Vec::from_iter(arrays(values).map(Into::into)),
                        levels,
                        repeats,
                    ),
                _ => panic!("the values do not suit the column"),
            }
            .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

/// Two row groups of one row. The user is null where their level is 0.
fn two_rows(time_type: &str, user_levels: [i16; 2]) -> Vec<u8> {
    let fields = format!(
        "optional int64 user_id (INTEGER(64,false)); required int64 ts ({time_type});
         required group meta {{ required binary event (STRING); }}"
    );
    let group = |(user, level)| {
        // This is 2025-02-17T23:30.
        let time = required(Values::Integers(vec![1_739_835_000_000]));
        vec![
            Leaf(Values::Integers(vec![user]), vec![level], vec![]),
            time,
            required(texts(["login"])),
        ]
    };
    file(
        &fields,
        WriterProperties::new(),
        [7, -1].into_iter().zip(user_levels).map(group).collect(),
    )
}

/// A file of these users, all on 2025-01-02.
fn users(field: &str, rows: usize, ids: Values) -> Vec<u8> {
    let times = required(Values::Integers(vec![1_735_787_000; rows]));
    let fields = format!("required {field}; required int64 ts; required binary event (STRING);");
    file(
        &fields,
        WriterProperties::new(),
        vec![vec![required(ids), times, required(texts(vec!["e"; rows]))]],
    )
}

#[test]
fn instants_are_converted_to_the_zone_and_local_times_are_not() {
    for (time_type, day) in [
        ("TIMESTAMP(MILLIS,true)", 18),
        ("TIMESTAMP(MILLIS,false)", 17),
    ] {
        let shelf = Shelf::new();
        shelf.set_zone("Europe/Paris");
        shelf.load(two_rows(time_type, [1, 1]));
        assert_eq!(
            shelf.contents(),
            [format!("login:2025-02-{day}=18446744073709551615,7")]
        );
    }
}

#[test]
fn a_null_user_is_a_bad_row_and_a_cut_file_an_error() {
    let (shelf, file) = (Shelf::new(), two_rows("TIMESTAMP(MILLIS,true)", [1, 0]));
    assert_fails(
        shelf.import(&Import::default(), &file),
        &["line 2", "user_id", "missing"],
    );
    assert_fails(
        shelf.import(&Import::default(), &file[..file.len() - 9]),
        &["log: ", "Parquet"],
    );
}

#[test]
fn binary_and_decimal_ids_are_not_trimmed() {
    let ids = |width: usize, scale: i128| {
        let id = |id: i128| [[0; 16], (id * scale).to_be_bytes()].concat()[32 - width..].to_vec();
        Values::Bytes([9, 10, 12, 13, 32].map(id).into())
    };
    for (field, width) in [("fixed_len_byte_array(8) user", 8), ("binary user", 1)] {
        assert_eq!(Shelf::new().load(users(field, 5, ids(width, 1))).users, 5);
    }
    for (field, ids) in [
        ("fixed_len_byte_array(32) user (DECIMAL(76,0))", ids(32, 1)),
        (
            "fixed_len_byte_array(16) user (DECIMAL(38,9))",
            ids(16, 1_000_000_000),
        ),
        (
            "int64 user (DECIMAL(18,2))",
            Values::Integers(vec![900, 1000, 1200, 1300, 3200]),
        ),
        ("double user", Values::Floats(vec![9., 10., 12., 13., 32.])),
    ] {
        assert_eq!(
            contents(&Import::default(), users(field, 5, ids)),
            ["e:2025-01-02=10,12,13,32,9"]
        );
    }
    let fractions = users(
        "int64 user (DECIMAL(18,3))",
        3,
        Values::Integers(vec![1500, -20, 0]),
    );
    assert_eq!(
        contents(&Import::default(), fractions),
        ["e:2025-01-02=-0.02,0,1.5"]
    );
    for (float, cause) in [(9.1e15, "rounded"), (f64::NAN, "missing")] {
        let file = users("double user", 1, Values::Floats(vec![float]));
        assert_fails(Shelf::new().import(&Import::default(), file), &[cause]);
    }
}

#[test]
fn a_binary_id_that_was_stored_trimmed_keeps_its_history() {
    let shelf = Shelf::new();
    shelf
        .db
        .transaction(|tx| {
            tx.set_ids(
                "e:2025-01-01",
                &[&b"\x81\x92\xa3\xb4\xc5\xd6\xe7"[..], &[0xff; 8]],
            )
        })
        .unwrap();
    shelf.load(users(
        "fixed_len_byte_array(8) user",
        1,
        texts([b"\x81\x92\xa3\xb4\xc5\xd6\xe7\t"]),
    ));
    assert_eq!(shelf.users("e"), 2);
}

#[test]
fn every_encoding_and_compression_reads_as_the_csv_does() {
    let mut rng = fastrand::Rng::with_seed(31);
    let row = |_| {
        (
            format!("u{}", rng.u32(..3000)),
            rng.i64(0..9) * 86_400 + 1_735_787_000,
            rng.usize(..4),
        )
    };
    let rows: Vec<_> = (0..20_000).map(row).collect();
    let plans = ["", "free", "pro", "a name of more than fifteen bytes"];
    let csv = rows
        .iter()
        .map(|(user, time, plan)| format!("{user},{time},{}\n", plans[*plan]));
    let import = with(|it| {
        (it.event, it.segments) = (Some(EventName::Fixed("e".into())), vec!["plan".into()])
    });
    let expected = contents(
        &import,
        "user,ts,plan\n".to_owned() + &csv.collect::<String>(),
    );

    let plain = || WriterProperties::builder().set_dictionary_enabled(false);
    for properties in [
        WriterProperties::builder().set_compression(Compression::BROTLI(Default::default())),
        WriterProperties::builder().set_writer_version(WriterVersion::PARQUET_2_0),
        WriterProperties::builder()
            .set_dictionary_page_size_limit(12_000)
            .set_data_page_row_count_limit(500),
        plain().set_compression(Compression::SNAPPY),
        plain().set_column_encoding("user".into(), Encoding::DELTA_BYTE_ARRAY),
    ] {
        let groups = rows.chunks(9000).map(|rows| {
            let known = rows.iter().filter(|row| row.2 > 0).map(|row| plans[row.2]);
            vec![
                required(texts(rows.iter().map(|row| &row.0))),
                required(Values::Integers(rows.iter().map(|row| row.1).collect())),
                Leaf(
                    texts(known),
                    rows.iter().map(|row| (row.2 > 0).into()).collect(),
                    vec![],
                ),
            ]
        });
        let fields =
            "required binary user (STRING); required int64 ts; optional binary plan (STRING);";
        assert!(contents(&import, file(fields, properties.build(), groups.collect())) == expected);
    }
}

#[test]
fn ga4_keeps_its_parameters_in_a_list() {
    let fields = "required binary event_name (STRING); required int64 event_timestamp;
        required binary user_pseudo_id (STRING);
        repeated group event_params { required binary key (STRING);
            required group value { optional binary string_value (STRING); optional int64 int_value; } }";
    let repeats = || vec![0, 1, 0, 0];
    let leaves = vec![
        required(texts(["e"; 3])),
        required(Values::Integers(vec![1_735_787_000_000_000; 3])),
        required(texts(["a", "b", "c"])),
        Leaf(
            texts(["seats", "plan", "plan"]),
            vec![1, 1, 0, 1],
            repeats(),
        ),
        Leaf(texts(["pro", "free"]), vec![1, 2, 0, 2], repeats()),
        Leaf(Values::Integers(vec![5]), vec![2, 1, 0, 1], repeats()),
    ];
    let import = with(|it| it.segments = vec!["plan".into(), "event_params.seats".into()]);
    assert_eq!(
        contents(&import, file(fields, WriterProperties::new(), vec![leaves]))[1..],
        [
            "event_params.seats:5=anonymous:a",
            "plan:free=anonymous:c",
            "plan:pro=anonymous:a"
        ]
    );
}

#[test]
fn a_flipped_bit_fails_the_page_checksum() {
    // The Rust writer makes no checksums. pyarrow wrote this, with `write_page_checksum`.
    let file = include_bytes!("samples/checksums.parquet");
    assert_eq!(contents(&Import::default(), file), ["e:2025-01-02=ada,bo"]);
    let mut damaged = file.to_vec();
    damaged[file.windows(3).position(|bytes| bytes == b"ada").unwrap()] ^= 2;
    assert_fails(
        Shelf::new().import(&Import::default(), damaged),
        &["checksum"],
    );
}

#[test]
fn mangled_files_never_panic() {
    let (shelf, mut rng) = (Shelf::new(), fastrand::Rng::with_seed(32));
    let file = users("binary user (STRING)", 3, texts(["a", "b", "a"]));
    let failures = (0..400).filter(|_| {
        let mut mangled = file.clone();
        mangled[rng.usize(4..file.len())] = rng.u8(..);
        shelf.import(&Import::default(), mangled).is_err()
    });
    assert!((50..400).contains(&failures.count()));
}

#[test]
fn texts_are_read_across_pages_whether_coded_spelled_out_or_null() {
    let mut rng = fastrand::Rng::with_seed(2);
    let rows = Vec::from_iter((0..20_000).map(|row| {
        let plan = (row % 3000 > 900 && rng.u8(..4) > 0).then(|| "p".repeat(rng.usize(1..60)));
        (format!("user-{}", rng.u32(..=row)), plan)
    }));
    let line = |(user, plan): &(String, Option<String>)| {
        format!("{user},1735787000,{}\n", plan.as_deref().unwrap_or(""))
    };
    let import = with(|it| {
        (it.event, it.segments) = (Some(EventName::Fixed("e".into())), vec!["plan".into()])
    });
    let expected = contents(
        &import,
        "user,ts,plan\n".to_owned() + &String::from_iter(rows.iter().map(line)),
    );
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for dictionary_bytes in [0, 300, 1 << 20] {
            let properties = WriterProperties::builder()
                .set_writer_version(version)
                .set_encoding(Encoding::PLAIN)
                .set_dictionary_enabled(dictionary_bytes > 0)
                .set_dictionary_page_size_limit(dictionary_bytes)
                .set_write_batch_size(100)
                .set_data_page_row_count_limit(700);
            let levels = rows.iter().map(|(_, plan)| plan.is_some().into()).collect();
            let leaves = vec![
                required(texts(rows.iter().map(|(user, _)| user))),
                required(Values::Integers(vec![1_735_787_000; rows.len()])),
                Leaf(
                    texts(rows.iter().filter_map(|(_, plan)| plan.as_ref())),
                    levels,
                    vec![],
                ),
            ];
            let fields =
                "required binary user (STRING); required int64 ts; optional binary plan (STRING);";
            assert!(contents(&import, file(fields, properties.build(), vec![leaves])) == expected);
        }
    }
}
