//! Parquet's types.

use std::sync::Arc;

use bitshelf_analytics::Import;
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use crate::shelf::{Shelf, assert_fails};

/// Two row groups of one row. The user is null where their level is 0.
fn file(time_type: &str, user_levels: [i16; 2]) -> Vec<u8> {
    let schema = format!(
        "message log {{
            optional int64 user_id (INTEGER(64,false));
            required int64 ts ({time_type});
            required group meta {{ required binary event (STRING); }}
        }}"
    );
    let schema = Arc::new(parquet::schema::parser::parse_message_type(&schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    for (user, level) in [7, -1].into_iter().zip(user_levels) {
        let mut group = writer.next_row_group().unwrap();
        // The second column is 2025-02-17T23:30.
        for (value, levels) in [(user, Some(&[level][..])), (1_739_835_000_000, None)] {
            let mut column = group.next_column().unwrap().unwrap();
            column
                .typed::<Int64Type>()
                .write_batch(&[value], levels, None)
                .unwrap();
            column.close().unwrap();
        }
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<ByteArrayType>()
            .write_batch(&["login".into()], None, None)
            .unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn instants_are_converted_to_the_zone_and_local_times_are_not() {
    for (time_type, day) in [
        ("TIMESTAMP(MILLIS,true)", 18),
        ("TIMESTAMP(MILLIS,false)", 17),
    ] {
        let shelf = Shelf::new();
        shelf.set_zone("Europe/Paris");
        shelf
            .import(&Import::default(), file(time_type, [1, 1]))
            .unwrap();
        assert_eq!(
            shelf.contents(),
            [format!("login:2025-02-{day}=18446744073709551615,7")]
        );
    }
}

#[test]
fn a_null_user_is_a_bad_row_and_a_cut_file_an_error() {
    let (shelf, file) = (Shelf::new(), file("TIMESTAMP(MILLIS,true)", [1, 0]));
    assert_fails(
        shelf.import(&Import::default(), &file),
        &["line 2", "user_id", "missing"],
    );
    assert_fails(
        shelf.import(&Import::default(), &file[..file.len() - 9]),
        &["log: ", "Parquet"],
    );
}
