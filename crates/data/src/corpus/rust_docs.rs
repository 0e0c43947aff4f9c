//! The prose of the Rust toolchain's own documentation: a corpus that needs no network.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use memchr::memmem;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::progress::{Reporter, Step};
use crate::{Error, Result};

/// `core` and `alloc` are left out: they add little to `std` but lists of processor instructions.
const BOOKS: [&str; 14] = [
    "book",
    "cargo",
    "clippy",
    "edition-guide",
    "embedded-book",
    "error_codes",
    "nomicon",
    "reference",
    "rust-by-example",
    "rustc",
    "rustdoc",
    "std",
    "style-guide",
    "unstable-book",
];
/// Translations, and the page that repeats a whole book.
const SKIPPED: [&str; 5] = ["es", "ja", "ko", "zh", "print.html"];

/// What `rustc --version` prints.
pub(crate) fn toolchain() -> Result<String> {
    ask_rustc(&["--version"])
}

/// The distinct paragraphs of the documentation, one a line.
pub(crate) fn extract(reporter: &Reporter) -> Result<String> {
    let root = Path::new(&ask_rustc(&["--print", "sysroot"])?).join("share/doc/rust/html");
    let (mut seen, mut text) = (HashSet::new(), String::new());
    for book in BOOKS {
        let read = |page: &PathBuf| Ok(paragraphs(&fs::read_to_string(page).map_err(Error::io(page))?));
        let pages: Vec<_> = pages_in(&root.join(book)).par_iter().map(read).collect::<Result<_>>()?;
        for paragraph in pages.into_iter().flatten() {
            if !seen.contains(&paragraph) {
                text.extend([&paragraph, "\n"]);
                seen.insert(paragraph);
            }
        }
        reporter.report(Step::Extract, text.len() as u64, None);
    }
    if text.is_empty() {
        let advice = "the Rust documentation is not installed; `rustup component add rust-docs` adds it";
        return Err(Error::bad_file(&root, advice));
    }
    Ok(text)
}

fn ask_rustc(arguments: &[&str]) -> Result<String> {
    let problem = match Command::new("rustc").args(arguments).output() {
        Ok(output) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::BadInput(format!("the rust-docs corpus needs a Rust toolchain, but rustc failed: {problem}")))
}

/// A toolchain that lacks a book has no pages in it.
fn pages_in(book: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(book).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| !SKIPPED.iter().any(|name| entry.file_name() == *name));
    let paths = entries.flatten().map(|entry| entry.into_path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "html")).collect()
}

/// The text of each `<p>` of a page that rustdoc or mdBook wrote, which always escape a literal `<`.
fn paragraphs(page: &str) -> Vec<String> {
    let end_tag = memmem::Finder::new("</p>");
    let bodies = memmem::find_iter(page.as_bytes(), "<p>").filter_map(|start| {
        let rest = &page[start..];
        Some(&rest[..end_tag.find(rest.as_bytes())?])
    });
    bodies.map(plain_text).filter(|text| !text.is_empty() && !text.starts_with("Redirecting to")).collect()
}

fn plain_text(html: &str) -> String {
    let text: String = html.split('<').filter_map(|tagged| Some(tagged.split_once('>')?.1)).collect();
    html_escape::decode_html_entities(&text).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn paragraphs_lose_their_markup() {
        let page = "<h1>Title</h1><p>A <a href=\"x\"><code>Vec&lt;T&gt;</code></a>\n  grows.</p><pre>code</pre>\
                    <p><img src=\"y\"></p><p>Redirecting to <a>z</a>...</p><p>&amp;lt; isn&#39;t &lt;</p>";
        assert_eq!(super::paragraphs(page), ["A Vec<T> grows.", "&lt; isn't <"]);
    }
}
