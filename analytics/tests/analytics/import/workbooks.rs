//! Excel workbooks.

use bitshelf_analytics::{Import, Input, Setting};

use super::{assert_asks, contents, some, with, zip};
use crate::shelf::{Shelf, assert_fails};

/// A workbook of named sheets, each given as lines of cells between bars. A cell `#1.5` is a number,
/// and `@45658` a date.
pub fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let (mut listed, mut related, mut members) = (String::new(), String::new(), Vec::new());
    for (n, (name, table)) in (1..).zip(sheets) {
        listed += &format!(r#"<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>"#);
        related += &format!(
            r#"<Relationship Id="r{n}" Type="{RELATION}/worksheet" Target="worksheets/sheet{n}.xml"/>"#
        );
        let mut rows = String::new();
        for (row, line) in (1..).zip(table.lines()) {
            let cells = ('A'..).zip(line.split('|')).map(|(column, cell)| {
                let content = match cell.split_at(cell.len().min(1)) {
                    ("#", number) => format!("><v>{number}</v>"),
                    ("@", days) => format!(r#" s="1"><v>{days}</v>"#),
                    _ => format!(r#" t="inlineStr"><is><t>{cell}</t></is>"#),
                };
                format!(r#"<c r="{column}{row}"{content}</c>"#)
            });
            rows += &format!(r#"<row r="{row}">{}</row>"#, String::from_iter(cells));
        }
        let sheet = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
        members.push((format!("xl/worksheets/sheet{n}.xml"), sheet));
    }
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    let root = format!(
        r#"<Relationship Id="r" Type="{RELATION}/officeDocument" Target="xl/workbook.xml"/>"#
    );
    members.extend(
        [
            ("[Content_Types].xml", "<Types/>".to_owned()),
            (
                "_rels/.rels",
                format!("<Relationships>{root}</Relationships>"),
            ),
            (
                "xl/workbook.xml",
                format!("<workbook><sheets>{listed}</sheets></workbook>"),
            ),
            (
                "xl/_rels/workbook.xml.rels",
                format!("<Relationships>{related}</Relationships>"),
            ),
            ("xl/styles.xml", styles.to_owned()),
        ]
        .map(|(name, content)| (name.to_owned(), content)),
    );
    zip(&members)
}

const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const ORDERS: &str =
    "Orders of January\n\nCustomer ID|Date|Event\n#17850|@45658|buy\n\nbo|@45659.75|buy";

#[test]
fn the_sheet_with_the_columns_is_read_below_its_title() {
    let book = workbook(&[
        ("Notes", "Exported by\nthe shop"),
        ("Empty", ""),
        ("Orders", ORDERS),
    ]);
    assert_eq!(
        contents(&Import::default(), &book),
        ["buy:2025-01-01=17850", "buy:2025-01-02=bo"]
    );
    // Beside other times of day, a whole day is its midnight.
    assert_eq!(
        contents(
            &with(|it| it.source_zone = some("+09:00")),
            zip(&[("book.xlsx", &book)])
        ),
        ["buy:2024-12-31=17850", "buy:2025-01-02=bo"]
    );
}

#[test]
fn bad_cells_are_named_by_their_row() {
    for (row, cause) in [
        ("#1234567890123456800|@45658|buy", "rounded"),
        ("cy|#45658|buy", "day number"),
    ] {
        let book = workbook(&[("Orders", &format!("{ORDERS}\n{row}"))]);
        assert_fails(
            Shelf::new().import(&Import::default(), book),
            &["line 7", cause],
        );
    }
    let book = workbook(&[("Orders", ORDERS)]);
    assert_fails(
        Shelf::new().import(&Import::default(), &book[..book.len() - 30]),
        &["zip"],
    );
}

#[test]
fn of_several_sheets_with_rows_one_must_be_named() {
    let (shelf, folder) = (Shelf::new(), tempfile::tempdir().unwrap());
    let (path, rest) = (
        folder.path().join("book.xlsx"),
        "cy|@45660|buy\ndi|@45660|buy",
    );
    std::fs::write(&path, workbook(&[("Orders", ORDERS), ("More", rest)])).unwrap();
    let run = |import: &Import, path| import.run(&shelf.db, [Input::file(path)], |_| {});
    let plain = Import::default();
    assert_fails(
        run(&plain, path.clone()),
        &[r#""Orders", "More""#, "/Orders"],
    );
    assert_fails(run(&plain, path.join("Order")), &["no such", "Orders"]);
    assert_asks(run(&plain, path.join("More")), Setting::NoHeader, &[]);
    assert_eq!(run(&plain, path.join("Orders")).unwrap().rows, 2);
    let numbered = with(|it| {
        (it.no_header, it.user, it.time, it.event) = (true, some("1"), some("2"), Some("3".into()));
    });
    run(&numbered, path.join("More")).unwrap();
    assert_eq!(shelf.users("buy"), 4);
}

#[test]
fn a_long_sheet_is_read_to_its_end() {
    let rows = String::from_iter((0..12_000).map(|user| format!("#{user}|@45658|e\n")));
    let summary = Shelf::new().load(workbook(&[("Log", &format!("user|day|event\n{rows}"))]));
    assert_eq!((summary.rows, summary.users), (12_000, 12_000));
}
