//! What the crate's unit tests need too.

use std::io::Write;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

/// A parquet file of one column, in row groups of 300.
pub fn parquet(column: &str, rows: &[Option<&[u8]>]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message rows {{ optional binary {column} (UTF8); }}")).unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    for rows in rows.chunks(300) {
        let values: Vec<_> = rows.iter().flatten().map(|row| ByteArray::from(row.to_vec())).collect();
        let levels: Vec<_> = rows.iter().map(|row| i16::from(row.is_some())).collect();
        let mut group = file.next_row_group().unwrap();
        let mut cells = group.next_column().unwrap().unwrap();
        cells.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
        cells.close().unwrap();
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

/// Says that a test cannot run, or fails where every test must.
#[allow(clippy::explicit_write, reason = "the test harness hides `eprintln!` when a test passes")]
pub fn skip(missing: &str) {
    assert!(std::env::var_os("SCALELAB_REQUIRE_ALL").is_none(), "missing {missing}");
    writeln!(std::io::stderr(), "skipped a test of the data crate: it needs {missing}").unwrap();
}
