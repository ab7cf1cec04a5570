use std::io::Write;

use serde_json::json;

use super::*;

fn note_columns() -> Columns {
    let fields = json!({"text": "string", "n": {"type": "integer", "default": 0}});
    Columns::of_input(Some(crate::Types::new(fields).unwrap().schema()))
}

/// Each row as JSON, or as the text of its fault.
fn read(name: &str, bytes: impl AsRef<[u8]>, columns: &Columns) -> Result<Json> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let file = Rows::file(folder.path().join(name))?;
    let show = |row: Row| row.fields.map_or_else(|why| json!(format!("line {}: {why}", row.line)), |it| json!(it));
    file.rows(columns)?.map(|row| row.map(show)).collect()
}

fn two_notes() -> Json {
    json!([{"text": "é, b", "n": 1}, {"text": "007", "n": 2}])
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    for saved in [
        "text,n\n\"é, b\",1\n007,2\n",
        "\u{feff}text,n\r\n\"é, b\",1\r\n007,2",
        "text,n\r\"é, b\",1\r007,2\r",
        "Text ;N;other\né, b;1;x\n;;\n  \n007;2;y\n;;\n",
        "text\tn\né, b\t1\n007\t2\n",
        "sep=;\ntext;n\né, b;1\n007;2\n",
        "Notes, 2026\n\nBy:,someone\nn,text,\n1,\"é, b\",\n2,007,\n",
        ",text,n\n0, \"é, b\" , 1\n1, 007 , 2\n",
        "\"text\";\"n\"\n\"é, b\";\"1\"\n\"007\";\"2\"",
    ] {
        assert_eq!(read("rows.CSV", saved, &note_columns()).unwrap(), two_notes(), "{saved:?}");
    }
}

#[test]
fn json_reads_the_same_however_it_was_saved() {
    let [a, b] = [&two_notes()[0], &two_notes()[1]].map(Json::clone);
    let lines = format!("{a}\n{b}\n");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    zipped.write_all(lines.as_bytes()).unwrap();
    for saved in [
        format!("\u{feff}{a}\r\n  \r\n{b}").into_bytes(),
        format!("{a:#}\n{b:#}").into_bytes(),
        format!("{:#}", two_notes()).into_bytes(),
        two_notes().to_string().into_bytes(),
        format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        zipped.finish().unwrap(),
    ] {
        assert_eq!(read("rows", &saved, &Columns::default()).unwrap(), two_notes(), "{saved:?}");
    }
}

#[test]
fn quotes_keep_spaces_and_line_breaks_and_an_empty_cell_leaves_the_default() {
    let rows = read("a.csv", "text,n\n\" a\n\"\"b\"\" \",\n\"Hi\" she said,1\n,2\n", &note_columns()).unwrap();
    assert_eq!(rows, json!([{"text": " a\n\"b\" "}, {"text": "\"Hi\" she said", "n": 1}, {"text": "", "n": 2}]));
}

#[test]
fn a_bad_row_names_its_line_and_spoils_no_other() {
    let rows = read("a.jsonl", "{\"text\": \n\n3\n{\"text\": \"ok\"}\n", &note_columns()).unwrap();
    assert!(rows[0].as_str().unwrap().starts_with("line 1: this is not JSON"), "{rows}");
    assert_eq!(rows[1], "line 3: a row is a JSON object, and this is of type integer");
    assert_eq!(rows[2], json!({"text": "ok"}));

    let rows = read("a.csv", b"text,n\r\n\"a\r\nb\",1,2\r\ncaf\xe9,1\r\nok,1\r\n", &note_columns()).unwrap();
    assert!(rows[0].as_str().unwrap().starts_with("line 2: the header has no name for column 3"), "{rows}");
    assert_eq!(rows[1], format!("line 4: {NOT_UTF8}"));
    assert_eq!(rows[2], json!({"text": "ok", "n": 1}));
}

#[test]
fn a_point_that_may_part_thousands_is_not_guessed_at() {
    let rows = read("a.csv", "text;n\na;1.200\n1.200;0.125\n", &note_columns()).unwrap();
    assert!(rows[0].as_str().unwrap().ends_with("write 1200 or 1.2000"), "{rows}");
    assert_eq!(rows[1], json!({"text": "1.200", "n": 0.125}));
}

#[test]
fn a_file_whose_rows_cannot_be_told_apart_is_refused_with_the_cause() {
    for (name, saved, cause) in [
        ("a.csv", "text,n\nok,1\n\"open,2\nnext,3\n", "the quote that opens on line 3"),
        ("a.csv", "text,n\n\"open,2\n\"a, b\",3\n", "the quote that opens on line 2"),
        ("a.csv", "txt;n\na;1\n", "no column is named `text`; the first line has `txt`, `n`"),
        ("a.csv", "text,Text\na,b\n", "two columns are named `text`"),
        ("a.json", "[\n{\"text\": \"a\"},\n{\"text\":\n oops}]", "line 4: this is not JSON"),
        ("a.xlsx", "PK", "save the rows as CSV"),
    ] {
        let refusal = read(name, saved, &note_columns()).unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
}

#[test]
fn a_row_that_holds_a_columns_name_is_not_taken_for_the_header() {
    let refusal = read("rows.csv", "id,type,body\n1,text,hello\n2,image,cat\n", &note_columns()).unwrap_err();
    assert!(refusal.message().contains("line 1 looks like the header, but line 2"), "{refusal}");
}

#[test]
fn a_decimal_comma_between_semicolons_is_read_where_a_number_is_wanted() {
    let columns =
        Columns::of_input(Some(crate::Types::new(json!({"text": "string", "n": "number"})).unwrap().schema()));
    let rows = read("rows.csv", "text;n\n1,5;12,5\na;-1.234,50\nb;1.2,3\n", &columns).unwrap();
    assert_eq!(rows, json!([{"text": "1,5", "n": 12.5}, {"text": "a", "n": -1234.5}, {"text": "b", "n": "1.2,3"}]));
}
